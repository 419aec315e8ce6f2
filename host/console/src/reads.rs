//! The paths that only show the job.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Context;
use axum::extract::{Path, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{StatusCode, Uri};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use dofn_engine::figures::Status;
use dofn_model::pipeline::suggest;

use crate::Audience::Live;
use crate::routes::{Failure, Served};
use crate::{page, prometheus};

type Job = State<Arc<Served>>;
type Reply = Result<Response, Failure>;

/// They show nothing of the job but whether it runs, so they need no token.
pub(crate) const OPEN: [&str; 3] = ["/", "/healthz", "/readyz"];

pub(crate) fn router() -> Router<Arc<Served>> {
    Router::new()
        .route("/", get(async || Reply::Ok(Html(page::render(None)?).into_response())))
        .route("/healthz", get(async |job: Job| probe(&job, |status| status != Status::Failed)))
        .route("/readyz", get(async |job: Job| probe(&job, |status| status == Status::Running)))
        .route("/metrics", get(metrics))
        .route("/api/job", get(figures))
        .route("/api/graph", get(graph))
        .route("/api/execution", get(async |job: Job| Json(job.views.handle.execution())))
        .route("/api/steps/{step}", get(step))
        .route("/api/traces", get(async |job: Job| Json(job.views.traces(Live))))
        .route("/api/traces/{id}", get(trace))
}

fn probe(job: &Job, passes: fn(Status) -> bool) -> (StatusCode, Json<Status>) {
    let status = job.views.handle.figures().status;
    (if passes(status) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, Json(status))
}

async fn figures(job: Job, uri: Uri) -> Response {
    if uri.query() == Some("page") {
        job.last_viewed.send_replace(Some(Instant::now()));
    }
    Json(job.views.job(Live)).into_response()
}

async fn metrics(job: Job) -> Reply {
    Ok(([(CONTENT_TYPE, prometheus::CONTENT_TYPE)], prometheus::render(job.views.handle.metrics())?).into_response())
}

async fn graph(job: Job) -> Reply {
    let laid_out = tokio::task::spawn_blocking(move || job.views.graph().map(|graph| Json(graph).into_response()));
    Ok(laid_out.await.context("the job has ended")??)
}

async fn step(job: Job, Path(name): Path<String>) -> Reply {
    let figures = job.views.handle.figures();
    let steps = || figures.steps.iter().chain(&figures.composites);
    let missing = || format!("the job has no step `{name:.200}`; {}", suggest(&name, steps().map(|step| &*step.name)));
    let step = steps().find(|step| step.name == name).ok_or_else(|| Failure(StatusCode::NOT_FOUND, missing()))?;
    Ok(Json(job.views.step(step, Live)).into_response())
}

async fn trace(job: Job, Path(id): Path<String>) -> Reply {
    let Some(id) = u128::from_str_radix(&id, 16).ok().filter(|_| id.len() == 32) else {
        return Err(Failure(StatusCode::BAD_REQUEST, "a trace id is 32 hexadecimal digits".into()));
    };
    let missing = "the job does not have this trace: it was not sampled, or has made room for others";
    Ok(Json(job.views.trace(id).ok_or_else(|| Failure(StatusCode::NOT_FOUND, missing.into()))?).into_response())
}

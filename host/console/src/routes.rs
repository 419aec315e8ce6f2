//! The router, and the paths that change the job.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::multipart::MultipartError;
use axum::extract::{DefaultBodyLimit, Multipart, Path, Request, State};
use axum::http::header::{CACHE_CONTROL, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS, X_FRAME_OPTIONS};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use dofn_engine::{Change, DeployError, Deployer, Event};
use dofn_sandbox::MAX_FILE_SIZE;
use tokio::sync::watch;

use crate::api::{Options, Problem, Rollback, Versions};
use crate::guard::{Guard, MAX_OPTIONS, MAX_UPLOAD, too_large};
use crate::{Views, reads};

pub(crate) struct Served {
    pub views: Arc<Views>,
    pub deployer: Deployer,
    pub guard: Guard,
    /// When a page last asked for the job's figures.
    pub last_viewed: watch::Sender<Option<Instant>>,
}

pub(crate) struct Failure(pub StatusCode, pub String);

type Reply<T> = Result<Json<T>, Failure>;

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let challenge = (self.0 == StatusCode::UNAUTHORIZED).then_some([(WWW_AUTHENTICATE, "Bearer")]);
        (self.0, challenge, Json(Problem { error: self.1 })).into_response()
    }
}

impl From<DeployError> for Failure {
    fn from(error: DeployError) -> Self {
        let is_missing = matches!(error, DeployError::NoSuchStep(_));
        Self(if is_missing { StatusCode::NOT_FOUND } else { StatusCode::CONFLICT }, error.to_string())
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}"))
    }
}

impl From<MultipartError> for Failure {
    fn from(error: MultipartError) -> Self {
        if error.status() == StatusCode::PAYLOAD_TOO_LARGE {
            too_large()
        } else {
            Self(error.status(), error.body_text())
        }
    }
}

pub(crate) fn router(served: Arc<Served>) -> Router {
    reads::router()
        .route("/api/steps/{step}/versions", get(versions))
        .route("/api/steps/{step}/deploy", post(deploy))
        .route("/api/steps/{step}/promote", post(|served, step| change(served, step, Deployer::promote)))
        .route("/api/steps/{step}/rollback", post(roll_back))
        .fallback(async || Failure(StatusCode::NOT_FOUND, "there is no such path; start at /api/job".into()))
        .layer(DefaultBodyLimit::max(MAX_UPLOAD))
        .layer(middleware::from_fn_with_state(served.clone(), admit))
        .with_state(served)
}

async fn admit(State(served): State<Arc<Served>>, request: Request, next: Next) -> Response {
    let mut response = match served.guard.admit(request.method(), request.uri().path(), request.headers()) {
        Ok(()) => next.run(request).await,
        Err(failure) => failure.into_response(),
    };
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response.headers_mut().insert(X_FRAME_OPTIONS, HeaderValue::from_static("DENY"));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

async fn versions(State(served): State<Arc<Served>>, Path(step): Path<String>) -> Reply<Versions> {
    Ok(Json(served.deployer.history(&step)?.into()))
}

async fn deploy(served: State<Arc<Served>>, step: Path<String>, mut parts: Multipart) -> Reply<Event> {
    let wrong = |problem: String| Failure(StatusCode::BAD_REQUEST, problem);
    let (mut wasm, mut options) = (None, None);
    while let Some(mut part) = parts.next_field().await? {
        let (bytes, limit) = match part.name() {
            Some("plugin") if wasm.is_none() => (wasm.insert(Vec::new()), MAX_FILE_SIZE),
            Some("options") if options.is_none() => (options.insert(Vec::new()), MAX_OPTIONS),
            _ => return Err(wrong("the parts of a deploy are one `plugin` and one `options`".into())),
        };
        while let Some(chunk) = part.chunk().await? {
            (bytes.len() + chunk.len() <= limit).then(|| bytes.extend_from_slice(&chunk)).ok_or_else(too_large)?;
        }
    }
    let options = options.map_or(Ok(Options::default()), |json| serde_json::from_slice(&json));
    let Options { params, canary, check_only } = options.map_err(|error| wrong(format!("in `options`: {error}")))?;
    change(served, step, move |deployer, step| deployer.deploy(step, Change { wasm, params, canary, check_only })).await
}

async fn roll_back(served: State<Arc<Served>>, step: Path<String>, body: Option<Json<Rollback>>) -> Reply<Event> {
    change(served, step, move |deployer, step| deployer.roll_back(step, body.map(|body| body.from))).await
}

async fn change(
    State(served): State<Arc<Served>>,
    Path(step): Path<String>,
    make: impl FnOnce(&Deployer, &str) -> Result<Event, DeployError> + Send + 'static,
) -> Reply<Event> {
    let made = tokio::task::spawn_blocking(move || make(&served.deployer, &step)).await;
    Ok(Json(made.map_err(|error| Failure(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))??))
}

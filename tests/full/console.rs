//! Sets up jobs and reports for the scripts in `tests/browser`, which drive their pages in Chromium.

use dofn_tests::*;

use crate::server::{Reply, Server};

#[track_caller]
fn browse(project: &Project, script: &str, url: &str) -> Run {
    let script = root().join("tests/browser").join(script);
    let node = project.command("node").args(&[script.to_str().unwrap(), url]).patience(5 * PATIENCE);
    node.env("SCREENSHOTS", concat!(env!("CARGO_TARGET_TMPDIR"), "/screenshots"))
}

#[test]
fn a_live_console_shows_its_job_and_works_by_keyboard() {
    let (project, server) =
        (Project::new(), Server::start(|seen| Reply::echo(seen).after(20 + seen.body.len() as u64 % 7 * 5)));
    drop(["join-side-input", "enrich", "investigate"].map(plugin));
    let payment = |at: u64| {
        let amount = if at % 900 == 70 { json!("n/a") } else { json!(at * 37 % 900) };
        let (id, account, ts) = (format!("tx-{at}"), format!("acct-{}", at * at % 499), 1_790_000_000_000 + at * 100);
        json!({"id": id, "account": account, "amount": amount, "country": "US", "merchant": "cafe", "ts": ts})
            .to_string()
    };
    let run = project.yaml(include_str!("../browser/fraud.yaml")).env("DOFN", root()).env("SERVER", &server.origin);
    let mut job = project.serve(run.patience(5 * PATIENCE));
    job.process.flood((0..).map(payment));
    job.await_api("job", |job| job["seconds"].as_f64() > Some(6.0) && job["findings"][0]["step"] == "Verify");
    browse(&project, "live.js", &format!("http://{}/", job.address)).succeeds();
}

#[test]
fn a_report_of_200_steps_opens_offline_and_its_texts_stay_text() {
    let (project, markup) = (Project::new(), "</script><img src=x onerror=alert(1)> & %2F?#");
    project.write_lines("in", &[markup, "!error private", "3"]);
    let hostile = do_fn("misbehave").named(markup).with("params", json!({"chatty": true})).catching();
    let copies = (1..=197).map(|at| step("Flatten", &format!("Copy {at}")).catching());
    let run = project.chain([read_text("in"), hostile].into_iter().chain(copies).chain([write_text("out")]));
    run.otel("otel.traces.sampler=always_on").args(&["--report", "report.html", "--app-name", markup]).succeeds();
    browse(&project, "report.js", &format!("file://{}", project.path("report.html").display()))
        .env("MARKUP", markup)
        .succeeds();
}

#[test]
fn beyond_loopback_the_page_asks_for_the_token() {
    let (project, token) = (Project::new(), "a-token-for-the-browser");
    let run =
        project.chain([read_text("-"), write_text("-")]).env("DOFN_TOKEN", token).args(&["--console", "0.0.0.0:0"]);
    let job = run.patience(5 * PATIENCE).spawn();
    job.await_that("a console", || job.stderr().contains("0.0.0.0:") && job.stderr().ends_with('\n'));
    let url = job.stderr().split_once("Console: ").unwrap().1.trim().replace("0.0.0.0", "127.0.0.1");
    browse(&project, "token.js", &url).env("DOFN_TOKEN", token).succeeds();
}

#[test]
fn an_open_page_shows_how_its_job_ended() {
    let project = Project::new();
    let (_pipe, run) = (project.pipe("in"), project.chain([read_text("in"), do_fn("misbehave"), write_text("-")]));
    let job = project.serve(run.patience(5 * PATIENCE));
    browse(&project, "end.js", &format!("http://{}/", job.address)).succeeds();
    job.process.wait().exited(1);
}

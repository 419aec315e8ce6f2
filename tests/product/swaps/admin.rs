//! Who may call the admin API, and how commands find a job.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use dofn_tests::*;

const TOKEN: &str = "a-token-for-the-tests";

/// The status of the reply to a request, of which only the headers and `body` are sent.
fn status(job: &Live<'_>, request: &str, headers: &[&str], body: &str) -> u16 {
    let mut stream = TcpStream::connect(&job.address).unwrap();
    let own_host = (!headers.iter().any(|header| header.starts_with("Host"))).then(|| format!("Host: {}", job.address));
    let headers: String =
        headers.iter().copied().chain(own_host.as_deref()).map(|line| format!("{line}\r\n")).collect();
    stream.write_all(format!("{request} HTTP/1.1\r\n{headers}\r\n{body}").as_bytes()).unwrap();
    BufReader::new(stream).lines().next().unwrap().unwrap()[9..12].parse().unwrap()
}

fn pipeline(project: &Project) -> Run {
    project.chain([read_text("-"), project.first_version("v=1"), write_text("-")])
}

#[test]
fn the_api_turns_away_strangers_other_sites_and_large_uploads() {
    let project = Project::new();
    let mut job = project.serve(pipeline(&project).env("DOFN_TOKEN", TOKEN).args(&["--console-host", "proxy.example"]));
    assert!(job.address.starts_with("127.0.0.1:"));
    let (token, own_origin) = (&*format!("Authorization: Bearer {TOKEN}"), &*format!("Origin: http://{}", job.address));
    let (read, change) = ("GET /api/steps/Step/versions", "POST /api/steps/Step/rollback");
    let cases: [(&str, &[&str], u16); 14] = [
        (read, &[], 200),
        (read, &["Host: localhost:9000"], 200),
        (read, &["Host: proxy.example", "Origin: https://proxy.example"], 200),
        (read, &["Host: rebound.example"], 403),
        (read, &["Host: localhost.rebound.example"], 403),
        (read, &["Origin: http://localhost:3000"], 403),
        (change, &[], 401),
        (change, &["Authorization: Bearer "], 401),
        (change, &[&token[..token.len() - 1]], 401),
        (change, &[token, "Origin: null"], 403),
        (change, &[token, own_origin], 409),
        ("POST /api/steps/Step/deploy", &["Content-Length: 100"], 401),
        ("POST /api/steps/Step/deploy", &[token, "Content-Length: 600000000"], 413),
        ("POST /api/steps/In/rollback", &[token], 404),
    ];
    for (request, headers, expected) in cases {
        assert_eq!(status(&job, request, headers, ""), expected, "{request} {headers:?}");
    }
    let deploy = |name: &str, part: &str| {
        let body = format!("--b\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{part}\r\n--b--\r\n");
        let headers =
            [token, "Content-Type: multipart/form-data; boundary=b", &format!("Content-Length: {}", body.len())];
        status(&job, "POST /api/steps/Step/deploy", &headers, &body)
    };
    assert_eq!(deploy("options", &" ".repeat((1 << 20) + 1)), 413);
    assert_eq!(deploy("options", r#"{"parmas": {}}"#), 400);
    assert_eq!(deploy("option", "{}"), 400);
    assert_eq!(deploy("options", r#"{"params": {"a": 1}, "canary": {"share": 7}}"#), 409);
    job.deploy("v=2").env("DOFN_TOKEN", "another-token-entirely").exits(2).says("the token is wrong");
    assert_eq!(deploy("options", r#"{"params": {"a": 1}}"#), 200);
    assert_eq!(job.exchange(&["x"]), [r#"1{"a":1} x"#]);
    job.finish().says_times(TOKEN, 0);
    pipeline(&project).env("DOFN_TOKEN", "short").args(&["--console", "0"]).exits(2).says("at least 16 characters");
}

#[test]
fn a_users_commands_find_their_one_job_and_its_token() {
    let (project, cache) = (Project::new(), Project::new());
    let (tickets, own) = (cache.path("consoles"), |run: Run| run.env("DOFN_CACHE_DIR", cache.path("")));
    let deploy = || own(project.chameleon("next.wasm", "v=2").dofn(&["deploy", "Step", "next.wasm"]));
    deploy().exits(2).says("you have no job with a console");
    let (mut first, second) = (project.serve(own(pipeline(&project))), project.serve(own(pipeline(&project))));
    deploy().exits(2).says("several jobs are running").says(&first.address).says(&second.address);
    // Another user has another cache.
    first.deploy("v=2").exits(1).says("this needs the job's token");
    let modes = tickets.read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(modes.collect::<Vec<_>>(), [0o600; 2]);

    second.process.kill();
    deploy().succeeds();
    assert_eq!(first.exchange(&["x"]), ["2 x"]);
    let taken = own(pipeline(&project)).args(&["--console", &first.address]);
    taken.exits(2).says(&format!("cannot listen on {}", first.address));
    first.finish();
    assert_eq!(tickets.read_dir().unwrap().count(), 0);
}

#[test]
fn a_deploy_to_several_processes_changes_all_of_them_or_none() {
    let (projects, closed) = ([Project::new(), Project::new()], ClosedPort::default());
    let steps =
        [projects[0].first_version("v=1").with("allow", json!({"env": ["PATH"]})), projects[1].first_version("v=1")];
    let mut jobs: Vec<Live<'_>> = projects.iter().zip(steps).map(|(project, step)| project.live(step)).collect();
    let second = jobs[1].address.clone();
    jobs[0].deploy("v=2 need=env:PATH").args(&["--console", &second]).exits(1).says(&format!("{second} refused"));
    jobs[0].deploy("v=2").args(&["--console", &closed.address().to_string()]).exits(2).says("no reply from");
    assert_eq!(jobs[0].figures("status"), json!(["serving"]));

    jobs[0].deploy("v=2").args(&["--console", &format!("{second},{second}")]).succeeds().says_times("deployed #2", 2);
    jobs.iter_mut().for_each(|job| assert_eq!(job.exchange(&["x"]), ["2 x"]));
    // Where one process still has a canary, a rollback is of that alone.
    jobs[1].deploy("v=3").args(&["--canary", "100%"]).succeeds();
    jobs[0].command("rollback").args(&["--console", &second]).succeeds();
    jobs.iter_mut().for_each(|job| assert_eq!(job.exchange(&["x"]), ["2 x"]));
    jobs[0].command("rollback").args(&["--console", &second]).succeeds();
    jobs.iter_mut().for_each(|job| assert_eq!(job.exchange(&["x"]), ["1 x"]));
}

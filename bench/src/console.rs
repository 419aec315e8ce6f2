//! What an open console costs the score job.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use xtask::{output, root};

use crate::Options;
use crate::digest::Digest;
use crate::dofn::{Runner, Sampling};
use crate::measure::{Cost, Trial};
use crate::report::Target::Under;
use crate::report::{PERCENT, Report};
use crate::scratch::Scratch;
use crate::transactions::Input;

/// All that the pages ask for, and a scrape, twice as often as a page asks for its own part.
const PATHS: [&str; 5] = ["/api/job", "/api/steps/Score", "/api/execution", "/api/traces", "/metrics"];
const REFRESH: Duration = Duration::from_secs(1);
const LONGER: u64 = 10;

pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    let scratch = Scratch::create()?;
    let (dofn, input) = (Runner::new(options, &scratch)?, Input::generate(scratch.path("in-0"), options.records / 2)?);
    output(dofn.command(&["build"]).arg(root().join("plugins/investigate")))?;
    let checked = |is_open| {
        let file = scratch.fresh_output()?.join("scores.jsonl");
        let cost = score(&dofn, &input.path, input.records(), &file, is_open)?;
        Digest::of_files([file])?.check_in_order(&input.scored).map(|()| cost)
    };
    let trials: [Trial; 2] = [("No console", &|| checked(false)), ("An open console", &|| checked(true))];
    let costs = report.compare(input.records(), std::slice::from_ref(&input.path), &trials)?;
    let [without, with] = [costs[0], costs[1]];
    report.figure("Throughput lost", 100.0 * (1.0 - without.wall_seconds / with.wall_seconds), PERCENT, Under(2.0));
    report.figure("CPU added", 100.0 * (with.cpu_seconds / without.cpu_seconds - 1.0), PERCENT, Under(2.0));

    (1..LONGER).try_for_each(|link| std::fs::hard_link(&input.path, scratch.path(&format!("in-{link}"))))?;
    let long = score(&dofn, &scratch.path("in-*"), LONGER * input.records(), Path::new("/dev/null"), true)?;
    report.note(format!("At {LONGER} times the input, the peak was {:.0} MB.", long.peak_megabytes));
    report.figure(
        "Growth of memory in a job ten times as long",
        100.0 * (long.peak_megabytes / with.peak_megabytes - 1.0),
        PERCENT,
        Under(10.0),
    );
    Ok(())
}

fn score(dofn: &Runner<'_>, input: &Path, records: u64, output: &Path, is_open: bool) -> Result<Cost> {
    let steps = [
        json!({"type": "ReadFromJson", "name": "In", "config": {"path": input}}),
        json!({"type": "DoFn", "name": "Score", "input": "In", "config": {"plugin": root().join("plugins/investigate")}}),
        json!({"type": "WriteToJson", "input": "Score", "config": {"path": output}}),
    ];
    let (mut job, address) =
        (dofn.run(&dofn.pipeline("console", &steps)?), TcpListener::bind("127.0.0.1:0")?.local_addr()?);
    job.args(is_open.then(|| format!("--console={address}")));
    let (running, ended) = mpsc::channel::<()>();
    let viewer = is_open.then(|| std::thread::spawn(move || view(address, &ended)));
    let cost = dofn.measure(dofn.exporting(&mut job, Sampling::Default))?;
    drop(running);
    let replies = viewer.map(|viewer| viewer.join().unwrap_or(0));
    let due = (cost.wall_seconds / REFRESH.as_secs_f64() / 2.0) as usize * PATHS.len();
    ensure!(replies.is_none_or(|replies| replies >= due), "the console gave {replies:?} replies of {due}");
    dofn.check_spans(records, Sampling::Default, 4..=4).map(|()| cost)
}

/// Counts the good replies.
fn view(address: SocketAddr, ended: &mpsc::Receiver<()>) -> usize {
    let get = |path: &&str| -> std::io::Result<bool> {
        let (mut stream, mut reply) = (TcpStream::connect(address)?, Vec::new());
        write!(stream, "GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n")?;
        stream.read_to_end(&mut reply).map(|_| reply.starts_with(b"HTTP/1.0 200"))
    };
    let refreshes =
        std::iter::from_fn(|| (ended.recv_timeout(REFRESH) == Err(RecvTimeoutError::Timeout)).then_some(()));
    refreshes.map(|()| PATHS.iter().filter(|path| get(path).unwrap_or(false)).count()).sum()
}

//! Random graphs over misbehaving elements, with swaps, slow sinks and kills, checked against a model that only moves
//! lists of lines and counts the spans on their ways.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::thread::{self, sleep};
use std::time::Duration;

use dofn_tests::*;
use fastrand::Rng;

const SEEDS: u64 = 120;
const MOST_STEPS: usize = 9;
/// Flattening a stream with itself doubles it, so the model has to stop somewhere.
const MOST_ELEMENTS: usize = 100_000;
const TRICKS: [&str; 6] = ["error", "panic", "abort", "recurse", "emit-then panic", "leak 100000000"];

/// What a step emits.
#[derive(Clone)]
struct Stream {
    name: String,
    /// Each with the path of spans that it has come by.
    lines: Vec<(String, String)>,
    is_ordered: bool,
}

#[derive(Default)]
struct Model {
    steps: Vec<Step>,
    streams: Vec<Stream>,
    /// Each as the step and the value.
    rejects: Vec<String>,
    /// How many lie at each path.
    spans: BTreeMap<String, usize>,
    plugins: Vec<String>,
}

impl Model {
    fn pass(&mut self, lines: &mut [(String, String)], span: &str) {
        for (_, path) in lines {
            *path = if path.is_empty() { span.into() } else { format!("{path} > {span}") };
            *self.spans.entry(path.clone()).or_default() += 1;
        }
    }

    fn add_source(&mut self, project: &Project, random: &mut Rng) {
        let name = format!("S{}", self.steps.len());
        let count = [0, 1, 50, 5_000, 30_000][random.usize(..5)];
        let mut lines: Vec<String> = (0..count).map(|id| format!("{name}-{id:0$}", random.usize(..60))).collect();
        for _ in 0..count.min(25) {
            let (at, trick) = (random.usize(..count), TRICKS[random.usize(..TRICKS.len())]);
            lines[at] = format!("@S{} {trick} {name}-{at}", random.usize(..MOST_STEPS));
        }
        project.write_lines(&name, &lines);
        self.steps.push(read_text(&name).named(&name));
        let mut lines = Vec::from_iter(lines.into_iter().map(|line| (line, String::new())));
        self.pass(&mut lines, &format!("Read {name}"));
        self.streams.push(Stream { name, lines, is_ordered: true });
    }

    fn add_transform(&mut self, random: &mut Rng) {
        let name = format!("S{}", self.steps.len());
        // The latest stream half of the time, so that chains grow long.
        let mut pick = || {
            let first = if random.bool() { self.streams.len() - 1 } else { 0 };
            self.streams[random.usize(first..self.streams.len())].clone()
        };
        let (mut stream, other) = (pick(), pick());
        let mut inputs = vec![std::mem::replace(&mut stream.name, name.clone())];
        let step = match random.u8(..6) {
            0 if stream.lines.len() + other.lines.len() <= MOST_ELEMENTS => {
                inputs.push(other.name);
                stream.lines.extend(other.lines);
                stream.is_ordered = false;
                step("Flatten", &name)
            }
            1 | 2 => {
                stream.is_ordered = false;
                self.pass(&mut stream.lines, &format!("Redistribute {name}"));
                step("Redistribute", &name)
            }
            _ => {
                let address = format!("@{name} ");
                self.pass(&mut stream.lines, &format!("ProcessElement {name}"));
                let mut failing = Vec::from_iter(stream.lines.extract_if(.., |(line, _)| line.starts_with(&address)));
                self.pass(&mut failing, "Write Rejects");
                self.rejects.extend(failing.iter().map(|(line, _)| format!("{name} {line}")));
                self.plugins.push(name.clone());
                let step = do_fn("misbehave").named(&name).with("params", json!({"name": name}));
                let step = step.with("concurrency", (random.u8(..4) == 0).then(|| random.usize(1..20)));
                step.with("limits", json!({"memory": "64MiB"})).catching()
            }
        };
        self.steps.push(step.reads(&inputs));
        self.streams.push(stream);
    }
}

/// Deploys the same code with other params, again and again, until the job has ended. Counts the swaps.
fn swap_throughout(project: &Project, run: Run, plugins: &[String], random: &mut Rng) -> usize {
    let (job, mut swaps) = (project.serve_on(run), 0);
    while let Some(step) = random.choice(plugins).filter(|_| !job.process.has_ended()) {
        let params = json!({"name": step, "start_bundle": format!(" {}", random.u64(..))}).to_string();
        let deploy = project.dofn(&["deploy", step, "--console", &job.address, "--params", &params]);
        swaps += usize::from(deploy.finish().status == 0);
    }
    job.process.wait().exited(0);
    swaps
}

/// Kills the job later and later, until a run gets to its end. Counts the runs that resumed.
fn kill_until_done(run: impl Fn() -> Run, random: &mut Rng) -> usize {
    let mut resumed = 0;
    for longest in (1..).map(|attempt| 30 + 8 * attempt) {
        let job = run().args(&["--state", "state", "--checkpoint-interval", "10ms"]).spawn();
        sleep(Duration::from_millis(random.u64(..longest)));
        resumed += usize::from(resumed_after(&job.stderr()) > Some(0));
        if job.has_ended() {
            job.wait().exited(0);
            break;
        }
        job.kill();
    }
    resumed
}

/// Moves what is written to a pipe, with pauses, to a file of the same name.
fn drain_slowly(pipe: std::path::PathBuf) -> thread::JoinHandle<()> {
    rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::RWXU).unwrap();
    thread::spawn(move || {
        let (mut reader, mut all) = (std::fs::File::open(&pipe).unwrap(), Vec::new());
        while reader.by_ref().take(50_000).read_to_end(&mut all).unwrap() > 0 {
            sleep(Duration::from_millis(10));
        }
        std::fs::remove_file(&pipe).and_then(|()| std::fs::write(&pipe, all)).unwrap();
    })
}

#[test]
fn random_graphs_lose_repeat_and_reorder_nothing() {
    let (mut performed, mut swaps, mut resumes) = (BTreeSet::new(), 0, 0);
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let (project, mut random, mut model) = (Project::new(), Rng::with_seed(seed), Model::default());
        (0..random.usize(1..=2)).for_each(|_| model.add_source(&project, &mut random));
        (model.steps.len()..random.usize(3..=MOST_STEPS)).for_each(|_| model.add_transform(&mut random));
        let last = model.streams.len() - 1;
        let mut written: Vec<Stream> =
            (0..=last).filter(|&at| at == last || random.bool()).map(|at| model.streams[at].clone()).collect();
        let file = |stream: &Stream| format!("{}-out", stream.name);
        written.iter_mut().for_each(|stream| model.pass(&mut stream.lines, &format!("Write {}-out", stream.name)));
        let sinks = written.iter().map(|stream| write_text(&file(stream)).named(&file(stream)).reads(&[&stream.name]));
        let (steps, workers) = (Vec::from_iter(model.steps.iter().cloned().chain(sinks)), random.usize(1..=8));
        let sampler = format!("otel.traces.sampler.arg={}", [0.0, 0.01, 1.0, 1.0][random.usize(..4)]);
        let run = || project.graph(steps.clone()).workers(workers).otel(&sampler);
        if seed % 3 == 0 {
            resumes += kill_until_done(run, &mut random);
        } else {
            let (receiver, slow) =
                (Receiver::start(), random.bool().then(|| drain_slowly(project.path(&file(&written[0])))));
            swaps += swap_throughout(&project, run().exporting_to(&receiver), &model.plugins, &mut random);
            slow.into_iter().for_each(|drain| drain.join().unwrap());
            if sampler.ends_with("=1") {
                assert_tree(
                    &receiver.take(),
                    &Vec::from_iter(model.spans.iter().map(|(path, &count)| (&**path, count))),
                );
            }
        }

        for stream in written {
            let (output, lines) =
                (project.read(&file(&stream)), Vec::from_iter(stream.lines.iter().map(|(line, _)| line)));
            if stream.is_ordered {
                assert_lines(&output, &lines);
            } else {
                assert!(sorted(output.lines()) == sorted(lines), "{} differs", stream.name);
            }
        }
        let rejects = if project.path("rejects.jsonl").exists() { project.rejects() } else { Vec::new() };
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let rejects = sorted(rejects.iter().map(|it| format!("{} {}", text(&it["error"]["step"]), text(&it["value"]))));
        assert_eq!(rejects, sorted(model.rejects));
        performed.extend(rejects.iter().map(|reject| reject.split(' ').nth(2).unwrap().to_owned()));
    }
    assert!(swaps > 50 && resumes > 20, "only {swaps} swaps and {resumes} resumes fell within a job");
    assert_eq!(performed.len(), TRICKS.len(), "only these tricks were performed: {performed:?}");
}

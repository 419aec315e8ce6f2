//! Seeded mutations of good inputs, for each parser that is ours. They are not guided by coverage.

use dofn_model::pipeline::Pipeline;
use dofn_model::{Bundle, Picker, TraceContext, envelope, time, units};
use dofn_tests::*;
use fastrand::Rng;

const SPICE: &[&[u8]] = &[
    b"\"",
    b"\\",
    b"\\ud800",
    b"{",
    b"}",
    b"[",
    b"]",
    b",",
    b":",
    b";",
    b"=",
    b"-",
    b".",
    b"/",
    b"\n",
    b"\r",
    b"\t",
    b" ",
    b"\0",
    b"\xff",
    "é".as_bytes(),
    "\u{feff}".as_bytes(),
    b"null",
    b"0",
    b"1e999",
    b"9223372036854775807",
    b"99999999999999999999",
    b"&a ",
    b"*a",
    b"${",
    b"%",
];

fn mutate(seed: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut bytes = seed.to_vec();
    for _ in 0..random.usize(1..4) {
        let start = random.usize(..=bytes.len());
        let (end, from) = (bytes.len().min(start + random.usize(..4) * random.usize(..4)), random.usize(..seed.len()));
        let piece = match random.u8(..5) {
            0 => Vec::new(),
            1 => vec![random.u8(..)],
            2 => seed[from..seed.len().min(from + random.usize(..40))].to_vec(),
            _ => SPICE[random.usize(..SPICE.len())].repeat([1, 1, 1, 2, 300][random.usize(..5)]),
        };
        bytes.splice(start..end, piece);
    }
    bytes
}

/// `read` says whether it took the input. Some must be taken and some refused, or the mutations would prove little.
#[track_caller]
fn fuzz(seeds: &[impl AsRef<[u8]>], rounds: u64, read: impl Fn(&[u8]) -> bool) {
    let is_taken = |&round: &u64| {
        let mut random = Rng::with_seed(round);
        let input = mutate(seeds[random.usize(..seeds.len())].as_ref(), &mut random);
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| read(&input)));
        result.unwrap_or_else(|_| panic!("round {round}: {:.3000}", input.escape_ascii().to_string()))
    };
    let taken = (0..rounds).filter(is_taken).count() as u64;
    assert!(0 < taken && taken < rounds, "{taken} of {rounds} were taken");
}

fn examples() -> Vec<String> {
    let files = root().join("examples").read_dir().unwrap().map(|entry| entry.unwrap().path());
    sorted(
        files
            .filter(|file| file.extension().is_some_and(|it| it == "yaml"))
            .map(|file| std::fs::read_to_string(file).unwrap()),
    )
}

/// Whether a command succeeded. It must end by itself, with one of its statuses.
fn survives(run: Run) -> bool {
    let outcome = run.finish();
    assert!((0..=2).contains(&outcome.status) && !outcome.stderr.contains("panicked"), "{}", outcome.stderr);
    outcome.status == 0
}

#[test]
fn pipelines() {
    fuzz(&examples(), 100_000, |text| Pipeline::parse(&String::from_utf8_lossy(text), &|_| Some("1".into())).is_ok());
    let (project, source) = (Project::new(), step("Create", "In").with("elements", json!([{"k": 1, "ts": 5}])));
    let windows = json!({"type": "sliding", "size": "10s", "period": 5, "offset": "1s", "trigger": {"early": {"count": 2, "delay": "1s"}}});
    let total = combine(json!({"ts": "mean"})).windowed(windows);
    let limited = do_fn("passthrough")
        .with("limits", json!({"memory": "64MiB", "timeout": 3}))
        .with("rate_limit", 5)
        .with("retries", 1);
    project.chain([source.with("timestamp_field", "ts"), total, limited, step("LogForTesting", "Log")]).succeeds();
    let compact = serde_json::from_str::<Value>(&project.read("pipeline.yaml")).unwrap().to_string();
    fuzz(&[compact], 3_000, |text| survives(project.write("changed.yaml", text).dofn(&["run", "changed.yaml"])));
}

#[test]
fn an_envelope_that_is_taken_is_written_and_read_back_the_same() {
    let seeds = [
        r#"{"key":"a","value":{"n":[1.5,"é"]},"timestamp":"2026-09-21T14:13:20Z","headers":[["a","1"],["a",null]]}"#,
        r#"{"value_base64":"/w==","key_base64":"AA==","timestamp":5,"window":{"start":0,"end":9},"pane":{"timing":"late","index":2}}"#,
        r#"{"value":"x","headers":{"a":"b"},"error":{"step":"S","message":"m","trace_id":"1"}}"#,
    ];
    let round_trip = |text: &[u8]| {
        let (mut bundle, mut out) = (Bundle::default(), Vec::new());
        envelope::decode(text, 1, &mut bundle).ok().map(|()| envelope::encode(&bundle.get(0), &mut out)).map(|()| out)
    };
    fuzz(&seeds, 500_000, |text| {
        round_trip(text).inspect(|once| assert_eq!(round_trip(once).as_ref(), Some(once))).is_some()
    });
}

#[test]
fn fields_times_units_and_contexts() {
    let mut picker = Picker::default();
    ["a", "b.c", "é"].iter().for_each(|name| _ = picker.add(name));
    fuzz(&[r#"{"a":"\u0041","x":[{"a":1}],"B":{"c":-1.5e3},"É":null}"#], 500_000, |text| {
        picker.pick(text, &mut Vec::new()).is_ok()
    });
    fuzz(&["2026-09-21T14:13:20.5+02:00", "1790000000000.25", "1m 30s", "256MiB"], 500_000, |text| {
        let text = String::from_utf8_lossy(text);
        let shown = time::parse(&text).map(|at| assert_eq!(time::parse(&time::display(at).to_string()), Ok(at)));
        shown.is_ok() | units::parse_duration(&text).is_ok() | units::parse_size(&text).is_ok()
    });
    fuzz(&["00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01|a=1, b@c=2"], 500_000, |text| {
        let headers = [&b"traceparent"[..], b"tracestate"].into_iter().zip(text.split(|&byte| byte == b'|').map(Some));
        TraceContext::extract(headers).inspect(|context| assert_eq!(context.traceparent().len(), 55)).is_some()
    });
}

#[test]
fn csv_files_numbers_and_components() {
    let project = Project::new();
    let seeds = ["Title\n\nk;n\r\n\"a;\"\"b\";1,5\r\nc;2\r\n", "sep=,\nk,n\na,1e3\n\"b\nc\",-0.25\n"];
    let steps = [
        step("ReadFromCsv", "In").with("path", "in").catching(),
        combine(json!({"n": "mean"})).catching(),
        write_json("-"),
    ];
    fuzz(&seeds, 3_000, |text| survives(project.write("in", text).chain(steps.clone())));

    let (wasm, cache) = (std::fs::read(plugin("shout")).unwrap(), project.path("cache"));
    fuzz(&[wasm], 300, |bytes| {
        let run = project.write("changed.wasm", bytes).dofn(&["run", "--plugin", "changed.wasm"]);
        survives(run.env("DOFN_CACHE_DIR", &cache).stdin("1\n"))
    });
}

#[test]
fn whatever_a_guest_hands_the_host() {
    (1..30).for_each(|seed| crate::fuzzing::fuzz_the_host(seed, 1_500));
}

//! A guest that calls the host at random. `test slow` runs it for longer.

use dofn_tests::*;

/// Asserts that the host survives it, with some elements passed and some failed.
pub fn fuzz_the_host(seed: usize, elements: usize) {
    let (project, receiver) = (Project::new(), Receiver::start());
    let element = |at: usize| json!({"key": (at % 50).to_string(), "value": format!("{seed}-{at}"), "timestamp": at});
    project.write_lines("in", &Vec::from_iter((0..elements).map(element)));
    let fuzzer = do_fn("fuzzer").catching().with("concurrency", (seed % 3 == 2).then_some(4));
    let run = project.graph([
        read_envelopes("in"),
        fuzzer.reads(&["In"]),
        write_envelopes("out").reads(&["Step", "Step.other"]),
    ]);
    let run = run.workers(1 + seed % 2).exporting_to(&receiver).otel("otel.traces.sampler.arg=0.5");
    let outcome = run.args(&["--report", "report.json", "--state", "state"]).finish();
    let ending = &outcome.stderr[outcome.stderr.floor_char_boundary(outcome.stderr.len().saturating_sub(2_000))..];
    assert!(outcome.status == 0 && !outcome.stderr.contains("panicked"), "seed {seed}: {ending}");
    let counts = ["out", "rejects.jsonl"].map(|file| project.read(file).lines().count());
    assert!(counts.iter().all(|&count| count > elements / 20) && !receiver.take().is_empty(), "{counts:?}");
}

#[test]
fn random_calls_and_damaged_outputs_cost_only_elements() {
    fuzz_the_host(0, 300);
}

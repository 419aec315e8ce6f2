//! What Step info and the explorer show of jobs whose counts and costs are known.

use dofn_tests::*;

use super::{item, reported, trickster};

#[track_caller]
fn assert_within(figure: &Value, range: std::ops::Range<f64>) {
    assert!(range.contains(&figure.as_f64().unwrap()), "{figure} is not in {range:?}");
}

#[test]
fn fused_steps_get_their_own_times_and_a_composite_the_sum() {
    let project = Project::new();
    let phases = json!({"name": "A", "setup": "sleep 150", "teardown": "sleep 100"});
    let inner = [trickster("A").with("params", phases), trickster("B"), trickster("C")].map(Value::from);
    let both = Step::from(json!({"type": "chain", "name": "Inner", "transforms": inner}));
    project.write_lines("in", &[["@A sleep 20"; 20], ["@B sleep 60"; 20]].concat());
    let run = project.chain([read_text("in"), both, step("Redistribute", "Spread"), write_text("out")]);
    let (job, time) = (reported(&project, run).1["job"].take(), |step: &Value| step["wall_time"].clone());
    let [a, b, c] = ["Inner/A", "Inner/B", "Inner/C"].map(|name| time(item(&job["steps"], name)));
    // A busy machine only adds time, but a step that was charged its neighbours' would have 1.2 s or more.
    assert_within(&a["processing"], 0.4..1.1);
    assert_within(&a["start_up"], 0.3..1.2);
    assert_within(&a["finish"], 0.1..1.0);
    assert_within(&b["processing"], 1.2..2.0);
    assert_within(&c["processing"], 0.0..0.35);
    let (inner, spread) = (item(&job["composites"], "Inner"), item(&job["steps"], "Spread"));
    let sum: f64 = [a, b, c].iter().map(|time| time["total"].as_f64().unwrap()).sum();
    assert_within(&time(inner)["total"], sum - 1e-6..sum + 1e-6);
    assert_eq!(
        [&inner["inputs"], &inner["outputs"], &spread["stages"]],
        [&json!(["In"]), &json!(["Inner/C"]), &json!([1, 2])]
    );
    assert_eq!((time(spread)["processing"] == 0.0, time(spread)["shuffle"] == 0.0), (true, false));
    assert_within(&item(&job["steps"], "Inner/C")["max_operation_latency"]["elements"], 0.06..2.0);
    assert_eq!(job["stages"][0]["steps"], json!(["In", "Inner/A", "Inner/B", "Inner/C", "Spread"]));
}

#[test]
fn collections_are_counted_exactly_and_their_charts_add_up() {
    let (project, lines) = (Project::new(), numbered_with(50_000, &[(7, "!error"), (8, "!error")]));
    let report = reported(&project, project.through(do_fn("misbehave").catching(), &lines)).1;
    let bytes: usize = lines.iter().map(String::len).sum();
    for (name, elements, bytes) in [("In", 50_000, bytes), ("Step", 49_998, bytes - 12), ("Step.errors", 2, 12)] {
        let collection = item(&report["job"]["collections"], name);
        assert_eq!([&collection["elements"], &collection["bytes"]], [elements, bytes], "{name}");
        let numbers =
            |key| serde_json::from_value::<Vec<f64>>(report["steps"]["Step"]["throughput"][name][key].clone()).unwrap();
        let area = numbers("seconds")
            .windows(2)
            .zip(numbers("elements_per_second"))
            .map(|(at, rate)| (at[1] - at[0]) * rate)
            .sum::<f64>();
        assert_within(&json!(area / elements as f64), 0.99..1.01);
    }
    assert_eq!(report["job"]["status"], "succeeded");
}

#[test]
fn a_running_job_shows_its_watermarks_windows_and_keys() {
    let project = Project::new();
    let source = read_events("-").with("max_disorder", "10s");
    let count = combine(json!({"n": {"fn": "count"}})).with("drop_late", true);
    let mut job = project.serve(project.chain([source, window_into(sliding("5m", "30s")), count, write_json("-")]));
    job.send(&Vec::from_iter((0..=1_000).map(|at| json!({"k": at % 40, "ts": at * 100}))));
    let shown = job.await_api("job", |job| item(&job["steps"], "Out")["system_watermark"] == "1970-01-01T00:01:30Z");
    let group = item(&shown["steps"], "Group");
    assert_eq!([&group["data_watermark"], &group["data_lag_seconds"]], [&json!("1970-01-01T00:01:30Z"), &json!(10.0)]);
    assert_within(&group["key_parallelism"], 37.0..43.0);
    let windowing = json!({
        "function": "sliding", "size_seconds": 300.0, "period_seconds": 30.0, "start_offset_seconds": 0.0, "gap_seconds": null,
        "allowed_lateness_seconds": 0.0, "accumulation_mode": "discarding", "write_amplification": 10.0,
    });
    assert_eq!(group["windowing"], windowing);
    assert_eq!([job.get("/healthz").0, job.get("/readyz").0, job.get("/api/steps/Grop").0], [200, 200, 404]);
    assert!(job.get("/metrics").1.contains("\ndofn_step_data_lag_seconds{dofn_step=\"Group\"} 10\n"));
    job.finish();
}

#[test]
fn an_element_that_is_not_done_holds_the_system_watermark_and_not_the_data_watermark() {
    let project = Project::new();
    let slow = trickster("Slow").with("params", json!({"name": "Slow", "setup": "sleep 500"}));
    let mut job = project.serve(project.chain([read_envelopes("-").with("max_disorder", "0s"), slow, write_text("-")]));
    assert_eq!([job.get("/healthz").0, job.get("/readyz").0], [200, 503]);
    job.exchange(&[json!({"value": "first", "timestamp": 1_000})]);
    job.await_api("job", |job| job["steps"][1]["system_watermark"] == "1970-01-01T00:00:01Z");
    job.send(&[json!({"value": "!sleep 20000", "timestamp": 2_000})]);
    job.await_api("job", |job| job["steps"][1]["elements_in"] == 2);
    job.send(&[json!({"value": "third", "timestamp": 3_000})]);
    let shown = job.await_api("job", |job| job["findings"][0]["status"] == "stuck");
    let [source, slow] = [&shown["steps"][0], &shown["steps"][1]];
    assert_eq!(
        [&slow["system_watermark"], &source["data_watermark"]],
        ["1970-01-01T00:00:01Z", "1970-01-01T00:00:03Z"]
    );
    assert_within(&slow["system_lag_seconds"], 5.0..20.0);
    assert_within(&slow["max_operation_latency"]["elements"], 5.0..20.0);
    assert_eq!(shown["findings"].as_array().unwrap().len(), 1);
    assert_eq!([&shown["findings"][0]["step"], &shown["findings"][0]["cause"]], ["Slow", "slow_plugin_code"]);
}

#[test]
fn the_slow_and_the_failed_outlast_a_flood_of_traces() {
    let project = Project::new();
    let step = do_fn("misbehave").with("params", json!({"chatty": true})).catching();
    let run = project.chain([read_text("-"), step, write_text("-")]).otel("otel.traces.sampler=always_on");
    let mut job = project.serve(run.args(&["--log-level", "warn"]));
    job.send(&numbered_with(20_000, &[(500, "!sleep 900"), (600, "!error <b>")]));
    job.receive(19_999);
    let details = job.await_api("steps/Step", |_| true);
    assert_eq!([&details["failures"][0]["value"], &details["failures"][0]["message"]], ["!error <b>", "told to fail"]);
    assert!((1..=100).contains(&details["logs"].as_array().unwrap().len()));
    assert_eq!(details["versions"]["versions"][0]["metrics"]["seen"], json!({"counter": 20_000}));

    let trace = |id: &Value| job.await_api(&format!("traces/{}", id.as_str().unwrap()), |_| true);
    let slow = trace(&details["slowest_traces"][0]["id"]);
    let spans = slow["spans"].as_array().unwrap().iter().map(|span| format!("{} {}", span["name"], span["role"]));
    assert_eq!(
        Vec::from_iter(spans)[..3],
        [r#""Read In" "runner""#, r#""ProcessElement Step" "runner""#, r#""Chat" "plugin""#]
    );
    assert_within(&slow["spans"][1]["seconds"], 0.9..5.0);
    assert_eq!(trace(&details["failures"][0]["trace_id"])["status"], "error");
    assert!(job.await_api("traces", |_| true).as_array().unwrap().len() < 300);
    assert_eq!([job.get("/api/traces/12").0, job.get(&format!("/api/traces/{:032}", 1)).0], [400, 404]);
    job.finish();
}

//! Runs the Python tests in `tests/portable` on one of Beam's runners, and checks the spans that come of them.

use std::collections::HashMap;
use std::sync::LazyLock;

use dofn_tests::*;

use crate::collector::Collector;

static PLUGINS: LazyLock<Value> = LazyLock::new(|| {
    let own = ["enrich", "investigate", "passthrough", "stateful", "top", "views"].map(|name| (name, plugin(name)));
    let conforming =
        ["elements", "groups", "keyed"].map(|name| (name, plugin(&format!("../tests/conformance/rust/{name}"))));
    own.into_iter().chain(conforming).collect()
});

pub fn interpreter() -> String {
    std::env::var("DOFN_BEAM_PYTHON").expect("DOFN_BEAM_PYTHON; run `cargo xtask test full`")
}

/// The pipeline options that choose a runner. With none, it is Python's own.
pub struct Runner(pub String);

impl Runner {
    pub fn python(&self, project: &Project, module: &str) -> Run {
        let path = std::env::join_paths(["beam/python", "tests/portable"].map(|folder| root().join(folder))).unwrap();
        let python = project.command(interpreter()).args(&["-B", "-m", "unittest", module]).patience(BUILD_PATIENCE);
        (python.env("PYTHONPATH", path).env("DOFN_BIN", dofn_binary()))
            .env("PLUGINS", PLUGINS.to_string())
            .env("BEAM_OPTIONS", &self.0)
    }

    pub fn passes(&self, module: &str, tests: usize) {
        self.python(&Project::new(), module).succeeds().says(&format!("Ran {tests} test"));
    }

    /// Gives the number of cases.
    pub fn conforms(&self, variables: &[(&str, &str)]) -> usize {
        let (project, receiver) = (Project::new(), Receiver::start());
        let python = self.python(&project, "conformance").with(|it| it.envs(variables.iter().copied()));
        exporting(python, &receiver.endpoint(), "1").succeeds();
        let (report, spans) = (json_lines(&project.read("conformance.json")).remove(0), receiver.take());
        let cases = report.as_array().unwrap();
        for case in cases {
            let is_own = |span: &&Span| {
                let step = span.attributes["dofn.step"].as_str().unwrap();
                step.starts_with(case["step"].as_str().unwrap()) && span.attributes["dofn.plugin.name"].is_string()
            };
            let own: HashMap<&str, &Span> = spans.iter().filter(is_own).map(|span| (&*span.span_id, span)).collect();
            assert_eq!(trees(&own, None), in_order(&case["spans"]), "in {}", case["step"]);
            for pair in case["emitted_in"].as_array().unwrap() {
                let found = pair[1].as_str().and_then(|id| own.get(id)).map(|span| short_name(span));
                assert_eq!(found, pair[0].as_str(), "in {}", case["step"]);
            }
        }
        cases.len()
    }

    /// In a real Collector, and with half the elements sampled, since the second plugin must not sample again.
    pub fn keeps_traces_across_its_shuffle(&self) {
        let (project, collector) = (Project::new(), Collector::start());
        exporting(self.python(&project, "shuffle"), &format!("http://{}", collector.address("http/protobuf")), "0.5")
            .succeeds();
        let spans = collector.stop();
        assert_one_trace_for_each(&spans, 140..=260);
        let process = |step: &str| {
            let own = spans.iter().filter(|span| span.attributes["dofn.step"] == step);
            let mut ids = sorted(own.map(|span| span.resource["process.pid"].as_str().unwrap()));
            ids.dedup();
            ids
        };
        let (first, second) = (process("Score"), process("Copy"));
        assert!(first.len() == 1 && second.len() == 1 && first != second, "{first:?} and {second:?}");
    }
}

pub fn exporting(run: Run, endpoint: &str, share: &str) -> Run {
    let run = run.env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint).env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf");
    run.env("OTEL_TRACES_SAMPLER", "parentbased_traceidratio").env("OTEL_TRACES_SAMPLER_ARG", share)
}

/// Of `investigate` as `Score`, the shuffle `Spread`, and `passthrough` as `Copy`.
pub fn assert_one_trace_for_each(spans: &[Span], sampled: std::ops::RangeInclusive<usize>) {
    let path = [
        "Read Score",
        "ProcessElement Score",
        "InvestigateTransactionDoFn:Analyze",
        "Redistribute Spread",
        "ProcessElement Copy",
    ];
    let (paths, count) = ([1, 2, 3, 4, 5].map(|length| path[..length].join(" > ")), spans.len() / path.len());
    assert!(sampled.contains(&count), "{count} traces");
    assert_tree(spans, &paths.each_ref().map(|path| (&**path, count)));
}

fn short_name(span: &Span) -> &str {
    span.name.strip_suffix(span.attributes["dofn.step"].as_str().unwrap()).map_or(&span.name, str::trim_end)
}

/// The spans under `parent`, in the shape that `dofn test --print` gives them.
fn trees(all: &HashMap<&str, &Span>, parent: Option<&str>) -> Value {
    let tree = |span: &&Span| {
        let mut attributes = span.attributes.as_object().unwrap().clone();
        attributes.retain(|name, _| !name.starts_with("dofn."));
        let events = span.events.iter().map(|(name, attributes)| json!({"name": name, "attributes": attributes}));
        let links = span
            .links
            .iter()
            .map(|(ids, attributes)| json!({"trace_id": ids[..32], "span_id": ids[33..], "attributes": attributes}));
        json!({
            "name": short_name(span),
            "scope": span.scope.split(' ').next().filter(|scope| *scope != "dofn"),
            "kind": (["", "", "server", "client", "producer", "consumer"][span.kind as usize]),
            "attributes": attributes,
            "status": (["", "ok", "error"][span.status.0 as usize]),
            "message": span.status.1,
            "events": Value::from_iter(events),
            "links": Value::from_iter(links),
            "children": trees(all, Some(&span.span_id)),
        })
    };
    let children = all.values().filter(|span| Some(&*span.parent_id).filter(|id| all.contains_key(id)) == parent);
    in_order(&children.map(tree).collect())
}

/// Without empty fields, and with each span's siblings in an order that does not depend on time.
fn in_order(trees: &Value) -> Value {
    let mut trees = trees.as_array().unwrap().clone();
    for tree in &mut trees {
        tree.get_mut("children").into_iter().for_each(|children| *children = in_order(children));
        let nothing = [json!(null), json!(""), json!([]), json!({})];
        tree.as_object_mut().unwrap().retain(|_, value| !nothing.contains(value));
        tree.sort_all_objects();
    }
    trees.sort_by_cached_key(Value::to_string);
    trees.into()
}

//! Makes random calls of the host and returns randomly damaged outputs, seeded by its elements.

wit_bindgen::generate!({ path: "../../../wit", world: "full-plugin" });

use dofn::plugin::tracing::{self, Kind, SpanContext, Status, Value};
use dofn::plugin::{active, grpc, http, logging, metrics, packed_state, profiling, sql, state, timers};
use exports::dofn::plugin::bundle::{self, Column, Elements, Failure, HeaderColumn, Outputs};
use exports::dofn::plugin::{bundle_timers, combiner, lifecycle};

const NEEDS: [&str; 6] = ["value", "bag", "map", "event-timer", "processing-timer", "element-id"];

struct Fuzzer(fastrand::Rng);

impl Fuzzer {
    /// Mostly small, and else near the edge of some type.
    fn number(&mut self) -> u64 {
        let edge = 1_u64 << [7, 8, 16, 31, 32, 62, 63][self.0.usize(..7)];
        if self.0.u8(..5) > 0 { self.0.u64(..4) } else { [edge - 1, edge, u64::MAX, !edge][self.0.usize(..4)] }
    }

    fn index(&mut self) -> u32 {
        self.number() as u32
    }

    /// Mostly one that takes the call.
    fn slot(&mut self, fitting: u32) -> u32 {
        if self.0.u8(..10) > 0 { fitting } else { self.index() }
    }

    fn real(&mut self) -> f64 {
        [f64::NAN, f64::INFINITY, f64::MIN, f64::MAX, 5e-324, -0.0, 1.5][self.0.usize(..7)]
    }

    fn text(&mut self) -> String {
        let pieces = ["", "a", "é😀", "\0\r\n\x1b", "dofn.step", "0123456789abcdef", "k=v,", "\"\\", "traceparent"];
        pieces[self.0.usize(..pieces.len())].repeat([1, 1, 1, 2, 3, 70, 20_000][self.0.usize(..7)])
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> T) -> Vec<T> {
        (0..[0, 1, 1, 2, 5][self.0.usize(..5)]).map(|_| item(self)).collect()
    }

    fn bytes(&mut self) -> Vec<u8> {
        if self.0.bool() { self.text().into() } else { self.list(|own| own.number() as u8) }
    }

    fn attributes(&mut self) -> Vec<(String, Value)> {
        self.list(|own| {
            let values = [Value::Text(own.text()), Value::Real(own.real()), Value::Texts(own.list(Self::text))];
            (own.text(), own.0.choice(values).unwrap())
        })
    }

    fn column(&mut self) -> Column {
        let data = self.bytes();
        let ends = if self.0.bool() { vec![data.len() as u32] } else { self.list(Self::index) };
        Column { data, ends, nulls: vec![self.0.u8(..2); self.0.usize(..2)] }
    }

    fn call(&mut self) {
        let (index, text, bytes) = (self.index(), self.text(), self.bytes());
        match self.0.u8(..31) {
            0 => _ = tracing::get_tracer(&text, Some(&self.text())),
            1..=3 => _ = tracing::start_span(index, &text, Kind::Client, &self.attributes()),
            4 => _ = tracing::start_child(index, self.index(), &text, Kind::Server, &self.attributes()),
            5 => tracing::end_span(index),
            6 => tracing::set_current(index),
            7 => tracing::rename_span(index, &text),
            8 => tracing::set_attributes(index, &self.attributes()),
            9 => tracing::add_event(index, &text, &self.attributes()),
            10 => {
                let (trace_id, span_id) = (["f".repeat(32), text][self.0.usize(..2)].clone(), self.text());
                let target = SpanContext { trace_id, span_id, sampled: true, trace_state: self.text() };
                tracing::add_link(index, &target, &self.attributes());
            }
            11 => tracing::record_exception(index, &text, &self.text(), &self.text()),
            12 => tracing::set_status(index, &Status::Error(text)),
            13 => _ = tracing::get_context(index),
            14 => logging::log(logging::Level::Info, &text),
            15 => metrics::count(&text, self.number()),
            16 => metrics::gauge(&text, self.real()),
            17 => metrics::histogram(&text, &self.list(Self::real)),
            18 => {
                if self.0.bool() {
                    profiling::push(&text)
                } else {
                    profiling::pop()
                }
            }
            19 => state::set(self.slot(0), &bytes),
            20 => state::append(self.slot(1), &bytes),
            21 => state::put(self.slot(2), &bytes, self.0.bool().then_some(text.as_bytes())),
            22 => _ = state::read(self.0.u32(1..3), self.number()),
            23 => _ = (state::get(self.slot(0)), state::lookup(self.slot(2), &bytes), state::element_id()),
            24 => {
                if self.0.bool() {
                    state::clear(self.0.u32(..5))
                } else {
                    state::undo()
                }
            }
            25 => _ = timers::set(self.0.u32(3..5), self.number() as i64),
            26 => _ = packed_state::load(self.slot(0)),
            27 => {
                let Column { data, ends, nulls } = self.column();
                packed_state::store(self.slot(0), &self.list(Self::index), &packed_state::Column { data, ends, nulls });
            }
            // It has no grants, so these go no further than the host's checks.
            28 => _ = http::send(&text, &self.text(), &[(self.text(), self.bytes())], &bytes),
            29 => {
                let metadata = vec![(self.text(), self.text())];
                let _ = sql::Connection::open(&text);
                let _ = grpc::unary(&grpc::Request { origin: text, method: self.text(), metadata, message: bytes });
            }
            _ => {
                if self.0.bool() {
                    active::enter(index)
                } else {
                    active::exit()
                }
            }
        }
    }

    fn damage(&mut self, out: &mut Outputs) {
        match self.0.u8(..10) {
            0 => out.values = self.column(),
            1 => out.json = true,
            2 => out.parents.iter_mut().for_each(|parent| *parent = self.index()),
            3 => out.tags = self.list(|own| own.number() as u8),
            4 => (out.overrides, out.keys) = (vec![self.number() as u8], self.column()),
            5 => (out.overrides, out.timestamps) = (vec![2], self.list(|own| own.number() as i64)),
            6 => {
                (out.overrides, out.headers) =
                    (vec![4], HeaderColumn { ends: vec![self.index()], names: self.column(), values: self.column() })
            }
            7 => out.spans = self.list(|own| (own.index(), own.index())),
            8 => out.failures = self.list(|own| Failure { index: own.index(), message: own.text() }),
            _ => out.values.nulls = self.bytes(),
        }
    }
}

fn copy(values: Column) -> Outputs {
    let column = || Column { data: Vec::new(), ends: Vec::new(), nulls: Vec::new() };
    let (parents, headers) =
        ((0..values.ends.len() as u32).collect(), HeaderColumn { ends: Vec::new(), names: column(), values: column() });
    let (json, tags, overrides, timestamps, spans, failures) = Default::default();
    Outputs { values, json, parents, tags, overrides, keys: column(), timestamps, headers, spans, failures }
}

fn run(Elements { values, keys, timestamps, .. }: Elements) -> Outputs {
    let seed = values
        .data
        .iter()
        .chain(&keys.data)
        .fold(timestamps.len() as u64, |seed, &byte| seed.wrapping_mul(131) ^ u64::from(byte));
    let (mut fuzzer, mut out) = (Fuzzer(fastrand::Rng::with_seed(seed)), copy(values));
    for row in 0..out.parents.len() as u32 {
        active::enter(row);
        (0..fuzzer.0.u8(..8)).for_each(|_| fuzzer.call());
        active::exit();
    }
    (0..fuzzer.0.u8(..3)).for_each(|_| fuzzer.damage(&mut out));
    out
}

impl lifecycle::Guest for Fuzzer {
    fn describe() -> lifecycle::Description {
        let need = |kind: &str| lifecycle::Need { kind: kind.into(), name: kind.into(), detail: String::new() };
        let (name, version, outputs) = ("fuzzer".into(), "0.1.0".into(), vec!["other".into()]);
        lifecycle::Description {
            name,
            version,
            input: String::new(),
            outputs,
            needs: NEEDS.map(need).into(),
            state_version: 0,
        }
    }

    fn setup(_: String) -> Result<(), String> {
        Ok(())
    }

    fn teardown() {}
}

impl bundle::Guest for Fuzzer {
    fn start_bundle() -> Result<(), String> {
        Ok(())
    }

    fn process(input: Elements) -> Outputs {
        run(input)
    }

    fn finish_bundle() -> Result<Outputs, String> {
        Ok(copy(Column { data: Vec::new(), ends: Vec::new(), nulls: Vec::new() }))
    }
}

impl bundle_timers::Guest for Fuzzer {
    fn on_timers(fired: Elements) -> Outputs {
        run(fired)
    }
}

impl combiner::Guest for Fuzzer {
    fn add(input: Elements) -> Outputs {
        run(input)
    }

    fn merge(lists: Elements) -> Outputs {
        run(lists)
    }

    fn extract(lists: Elements) -> Outputs {
        run(lists)
    }
}

export!(Fuzzer);

use dofn_model::{Failure, HeaderColumn, Pane, Timing, Window};
use dofn_telemetry::{Settings, Tracing};
use prost::Message;

use super::*;
use crate::coders::element_schema;
use crate::proto::{self, FunctionSpec};
use crate::stage::sink::Sink;

/// Of interval windows, and of the element row as it is (`row`), with its length (`prefixed`) or with its key (`pair`).
fn frame(version: &str, value: &str) -> Frame {
    let coder = |(id, name, parts): (&str, &str, &[&str])| {
        let spec = FunctionSpec::new(&format!("beam:coder:{name}"), &element_schema());
        let component_coder_ids = parts.iter().map(|&part| part.into()).collect();
        (id.into(), proto::Coder { spec, component_coder_ids }.encode_to_vec())
    };
    let all: [(_, _, &[&str]); 6] = [
        ("row", "row:v1", &[]),
        ("bytes", "bytes:v1", &[]),
        ("window", "interval_window:v1", &[]),
        ("prefixed", "length_prefix:v1", &["row"]),
        ("pair", "kv:v1", &["bytes", "prefixed"]),
        ("frame", &*format!("windowed_value:{version}"), &[value, "window"]),
    ];
    Frame::find(&all.map(coder).into(), "frame").unwrap()
}

fn context(random: &mut fastrand::Rng) -> TraceContext {
    let state = random.bool().then(|| "a=1".into());
    TraceContext { trace_id: random.u128(1..), span_id: random.u64(1..), flags: random.u8(..2), remote: true, state }
}

fn random_bundle(random: &mut fastrand::Rng) -> Bundle {
    let mut bundle = Bundle::default();
    for _ in 0..random.usize(1..6) {
        let mut bytes = || random.choice([None, Some(&b""[..]), Some(b"\xff\0"), Some(&[7; 200])]).unwrap();
        let (value, key, mut headers) = (bytes(), bytes(), HeaderColumn::default());
        headers.put(0, [bytes(), bytes()].into_iter().take(random.usize(..3)).map(|value| (&b"name"[..], value)));
        let (time, index) = (random.i64(-1 << 40..1 << 40) * 1_000, random.u32(..3));
        let (timing, line) = random.choice([(Timing::Early, 0), (Timing::OnTime, 0), (Timing::Late, 2)]).unwrap();
        bundle.push(Element {
            value,
            key,
            timestamp: random.bool().then_some(time),
            headers: headers.get(0),
            window: Window { start: time, end: time + 5_000 },
            pane: Pane { timing, index, last: random.bool() },
            line,
            context: random.bool().then(|| context(random)).as_ref(),
            failure: random.bool().then_some(&Failure::default()),
            ..Element::default()
        });
    }
    bundle
}

fn encode(frame: &Frame, bundle: &Bundle) -> Vec<u8> {
    let mut sink = Sink::new(frame.clone(), false).unwrap();
    sink.write(bundle, |_| unreachable!()).unwrap();
    sink.take()
}

/// With a sampler that takes all that it is asked about.
fn decode(frame: &Frame, bytes: &[u8]) -> Result<Bundle> {
    let settings = Settings::resolve_with("", &["otel.traces.sampler=parentbased_always_on".into()], &[], |_| None)?;
    let (mut recorder, mut all) = (Recorder::new(&Tracing::new(settings.sampler, None)), Bundle::default());
    Source::new(frame.clone()).decode(bytes, |batch| {
        all.append(&Entrance::new(None).admit(batch, &mut recorder));
        Ok(())
    })?;
    Ok(all)
}

#[test]
fn an_element_crosses_a_runner_unchanged_and_is_not_sampled_again() {
    let mut random = fastrand::Rng::with_seed(1);
    for frame in ["v1", "v2"].iter().flat_map(|version| ["row", "prefixed", "pair"].map(|value| frame(version, value)))
    {
        for _ in 0..200 {
            let bundle = random_bundle(&mut random);
            let sent: Vec<_> = bundle.iter().map(|element| Element { failure: None, ..element }).collect();
            assert_eq!(Vec::from_iter(decode(&frame, &encode(&frame, &bundle)).unwrap().iter()), sent);
        }
    }
}

#[test]
fn damaged_data_is_refused_or_read_but_never_panics() {
    let (mut random, frame, mut refused) = (fastrand::Rng::with_seed(2), frame("v2", "pair"), 0);
    for _ in 0..5_000 {
        let mut bytes = encode(&frame, &random_bundle(&mut random));
        let at = random.usize(..bytes.len());
        if random.bool() {
            bytes.truncate(at)
        } else {
            bytes[at] = random.u8(..)
        }
        refused += usize::from(decode(&frame, &bytes).is_err());
    }
    assert!((2_000..4_900).contains(&refused), "{refused}");
}

#[test]
fn metadata_is_written_only_for_a_runner_that_takes_it_and_is_a_parent_for_what_no_plugin_has_had() {
    let (mut bundle, mut stamp) = (Bundle::default(), Stamp::default());
    let parent = TraceContext { flags: 1, ..context(&mut fastrand::Rng::with_seed(3)) };
    bundle.push(Element { context: Some(&parent), window: Window { start: 0, end: 1_000 }, ..Element::default() });
    for (version, expected) in [("v1", None), ("v2", Some(parent.traceparent()))] {
        let frame = frame(version, "row");
        frame.read(&mut Reader(&encode(&frame, &bundle)), &mut stamp).unwrap();
        assert_eq!(stamp.metadata.clone().map(|metadata| metadata.traceparent), expected);
    }
    let (frame, mut bytes) = (frame("v2", "bytes"), Vec::new());
    frame.write(&stamp, &mut bytes);
    bytes.extend(b"\x01x");
    let read = decode(&frame, &bytes).unwrap().contexts.get(0).cloned().unwrap();
    assert!(read.trace_id == parent.trace_id && read.span_id != parent.span_id && read.is_sampled());
}

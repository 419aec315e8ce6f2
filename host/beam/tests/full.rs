//! Our coders against the examples in Beam's `standard_coders.yaml`, from its Python package.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use dofn_beam::coders::{Coder, Frame, PaneInfo, Reader, Stamp, Timer, WindowCoder, Writer};
use dofn_beam::proto::{self, FunctionSpec, Map};
use dofn_model::{Timing, Window};
use prost::Message;
use serde_json::{Value, json};

const AS_JSON: &str = "
import importlib.util, json, pathlib, yaml
package = pathlib.Path(importlib.util.find_spec('apache_beam').origin).parent
text = (package / 'portability/api/standard_coders.yaml').read_text(encoding='utf-8')
print(json.dumps([case for case in yaml.safe_load_all(text) if case]))";

/// The file spells each byte as a character.
fn bytes(text: &str) -> Vec<u8> {
    text.chars().map(|character| u8::try_from(character).unwrap()).collect()
}

fn add(coder: &Value, all: &mut Map<Vec<u8>>) -> String {
    let component_coder_ids = coder["components"].as_array().into_iter().flatten().map(|it| add(it, all)).collect();
    let (urn, payload) = (coder["urn"].as_str().unwrap().into(), bytes(coder["payload"].as_str().unwrap_or_default()));
    let (spec, id) = (Some(FunctionSpec { urn, payload: payload.into() }), all.len().to_string());
    all.insert(id.clone(), proto::Coder { spec, component_coder_ids }.encode_to_vec());
    id
}

/// Whether our JSON is the value that the file spells in its own way.
fn agrees(ours: &Value, theirs: &Value) -> bool {
    match (ours, theirs) {
        (Value::String(ours), Value::String(theirs)) => {
            ours == theirs || BASE64_STANDARD.decode(ours).is_ok_and(|ours| ours == bytes(theirs))
        }
        (Value::Number(ours), Value::String(theirs)) => {
            ours.as_f64().map(f64::to_bits) == theirs.parse().ok().map(f64::to_bits)
        }
        // It gives an instant's bytes as one number.
        (Value::Number(ours), Value::Number(theirs)) if theirs.as_i64().is_some_and(|it| it < i64::MIN / 2) => {
            ours.as_i64().map(|millis| millis ^ i64::MIN) == theirs.as_i64()
        }
        (Value::Null, Value::String(window)) => window.is_empty() || window == "global",
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(ours, theirs)| agrees(ours, theirs))
        }
        (Value::Object(fields), Value::Object(others)) => {
            let own = |name: &str| match name {
                "span" => json!(ours["end"].as_i64().unwrap() - ours["start"].as_i64().unwrap()),
                "shardId" => ours["shard"].clone(),
                name => ours[name].clone(),
            };
            fields.len() == others.len() && others.iter().all(|(name, theirs)| agrees(&own(name), theirs))
        }
        _ => ours == theirs,
    }
}

fn windows(all: &[Window]) -> Value {
    let show = |window: &Window| json!({"start": window.start / 1_000, "end": window.end / 1_000});
    all.iter().map(|window| if *window == Window::GLOBAL { Value::Null } else { show(window) }).collect()
}

fn pane(PaneInfo { pane, on_time_index }: PaneInfo) -> Value {
    let (is_last, timing) = (pane.last || pane.timing == Timing::Unknown, json!(pane.timing));
    let timing = timing.as_str().unwrap().to_uppercase();
    json!({"is_first": pane.index == 0, "is_last": is_last, "timing": timing, "index": pane.index, "on_time_index": on_time_index})
}

/// Reads an example and, if workers write such values, writes it again.
fn round_trip(name: &str, all: &Map<Vec<u8>>, id: &str, reader: &mut Reader<'_>, nested: bool) -> (Value, Vec<u8>) {
    let (whole, mut written) = (reader.0, Vec::new());
    if name.ends_with("windowed_value:v1") {
        let (frame, mut stamp) = (Frame::find(all, id).unwrap(), Stamp::default());
        frame.read(reader, &mut stamp).unwrap();
        let value = frame.value.json(reader, nested).unwrap();
        frame.write(&stamp, &mut written);
        written.varint(value.as_i64().unwrap());
        let windows = windows(&stamp.windows);
        return (
            json!({"value": value, "timestamp": stamp.millis, "pane": pane(stamp.pane), "windows": windows}),
            written,
        );
    } else if name == "timer:v1" {
        let timer = Timer::read(reader, WindowCoder::Global).unwrap();
        timer.write(WindowCoder::Global, &mut written);
        let [key, tag] = [&timer.key, &timer.tag].map(|text| str::from_utf8(text).unwrap());
        let (windows, is_cleared) = (windows(&timer.windows), timer.firing.is_none());
        let mut value = json!({"userKey": key, "dynamicTimerTag": tag, "windows": windows, "clearBit": is_cleared});
        if let Some(firing) = timer.firing {
            (value["fireTimestamp"], value["holdTimestamp"]) = (firing.at.into(), firing.hold.into());
            value["pane"] = pane(PaneInfo::default());
        }
        return (value, written);
    }
    let value = Coder::find(all, id).unwrap().json(reader, nested).unwrap();
    match name {
        "varint:v1" => written.varint(value.as_i64().unwrap()),
        "string_utf8:v1" if nested => written.bytes(value.as_str().unwrap().as_bytes()),
        _ => written = whole.into(),
    }
    (value, written)
}

#[test]
fn every_coder_that_a_worker_declares_passes_beams_examples() {
    let python = std::env::var("DOFN_BEAM_PYTHON").expect("DOFN_BEAM_PYTHON; run `cargo xtask test full`");
    let cases = Command::new(python).args(["-c", AS_JSON]).output().unwrap();
    let (mut passed, mut left_out) = (0, Vec::new());
    for case in serde_json::from_slice::<Vec<Value>>(&cases.stdout).unwrap() {
        let (name, mut all) = (case["coder"]["urn"].as_str().unwrap().trim_start_matches("beam:coder:"), Map::new());
        if !dofn_beam::coders::KNOWN.contains(&name) {
            left_out.push(name.to_owned());
            continue;
        }
        let id = add(&case["coder"], &mut all);
        for nested in case["nested"].as_bool().map_or(vec![false, true], |only| vec![only]) {
            for (encoded, expected) in case["examples"].as_object().unwrap() {
                let encoded = bytes(encoded);
                let mut reader = Reader(&encoded);
                let (value, written) = round_trip(name, &all, &id, &mut reader, nested);
                assert!(agrees(&value, expected) && reader.0.is_empty(), "{name} read {value} for {expected}");
                assert_eq!(written, encoded, "{name} wrote {expected}");
                passed += 1;
            }
        }
    }
    left_out.dedup();
    assert_eq!(left_out, ["state_backed_iterable:v1", "custom_window:v1"]);
    assert!(passed > 150, "only {passed} examples were found");
}

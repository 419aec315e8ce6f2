//! The JSON Schema of a pipeline file, from the types that read its settings.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

use super::nesting::{GROUP_KEYS, ROOT_KEYS, STEP_KEYS};
use super::{ErrorHandling, Options};
use crate::Windowing;

/// How a setting that is read with [`Node::items`](super::Node::items) looks.
#[derive(JsonSchema)]
#[schemars(untagged, description = "")]
#[expect(missing_docs)]
pub enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

/// That of a type, as leniently as a file is read into it.
pub fn of<T: JsonSchema>() -> Value {
    let settings =
        SchemaSettings::draft07().with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    settings.with_transform(RecursiveTransform(relax)).into_generator().into_root_schema_for::<T>().into()
}

fn relax(schema: &mut Schema) {
    ["default", "format", "title"].into_iter().for_each(|key| drop(schema.remove(key)));
    if let Some(Value::Array(words)) = schema.get_mut("enum") {
        words.extend(Vec::from_iter(words.iter().filter_map(|word| Some(word.as_str()?.to_uppercase().into()))));
    }
    let Some(Value::Array(mut kinds)) =
        schema.get("type").map(|own| if own.is_array() { own.clone() } else { json!([own]) })
    else {
        return;
    };
    if kinds.contains(&json!("string")) {
        kinds.extend([json!("number"), json!("boolean")]);
    } else if ["integer", "number", "boolean"].iter().any(|kind| kinds.contains(&json!(kind))) {
        // A variable, whose value has its own type.
        kinds.push(json!("string"));
        schema.insert("pattern".into(), json!(r"\$\{"));
    }
    schema.insert("type".into(), kinds.into());
}

/// That of a whole file. Each `type` of transform comes with the schemas of the parts of its `config`.
pub fn pipeline<'a>(types: impl Iterator<Item = (&'a str, Vec<Value>)>) -> Value {
    let (names, transform) = (of::<OneOrMany<String>>(), json!({"$ref": "#/definitions/transform"}));
    let inputs = json!({"anyOf": [names, {"type": "object", "additionalProperties": names}]});
    let transforms = json!({"if": {"type": "array"}, "then": {"items": transform}, "else": transform});
    let object = |keys: &[&str], kind: Value, config: &Value| {
        let property = |key: &&str| match *key {
            "type" => kind.clone(),
            "name" => of::<String>(),
            "input" | "output" => inputs.clone(),
            "windowing" => json!({"$ref": "#/definitions/windowing"}),
            "config" => config.clone(),
            _ => transforms.clone(),
        };
        let properties = Map::from_iter(keys.iter().map(|key| (key.to_string(), property(key))));
        json!({"type": "object", "properties": properties, "additionalProperties": false})
    };
    let group = |keys| object(keys, json!({"enum": ["chain", "composite"]}), &Value::Null);
    let when = |kind: Value, then| json!({"if": {"properties": {"type": kind}, "required": ["type"]}, "then": then});

    let (mut kinds, mut cases) = (vec!["chain", "composite"], Vec::new());
    for (kind, parts) in types {
        let (mut properties, mut required) =
            (json!({"error_handling": {"$ref": "#/definitions/error_handling"}}), Vec::new());
        for part in &parts {
            part["properties"].as_object().into_iter().flatten().for_each(|(key, own)| properties[key] = own.clone());
            required.extend(part["required"].as_array().into_iter().flatten());
        }
        let config = json!({"properties": properties, "required": required, "additionalProperties": false});
        kinds.push(kind);
        cases.push(when(json!({"const": kind}), object(STEP_KEYS, json!({}), &config)));
    }
    cases.push(json!({"if": {"required": ["transforms"]}, "then": group(GROUP_KEYS), "else": {"required": ["type"]}}));
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A dofn pipeline",
        "type": "object",
        "properties": {"pipeline": group(ROOT_KEYS), "options": of::<Options>()},
        "required": ["pipeline"],
        "additionalProperties": false,
        "definitions": {
            "transform": {"type": "object", "properties": {"type": {"enum": kinds}}, "allOf": cases},
            "windowing": of::<Windowing>(),
            "error_handling": of::<ErrorHandling>(),
        },
    })
}

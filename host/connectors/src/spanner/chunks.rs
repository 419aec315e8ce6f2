//! Puts together the values that Spanner splits over several messages, and makes JSON of them.

use anyhow::{Context, Result, bail, ensure};
use prost_types::Value;
use prost_types::value::Kind;
use serde_json::Value as Json;

use super::api::{PartialResultSet, Type, TypeCode};

/// A row of one column.
#[derive(Default)]
pub(super) struct Rows {
    kind: Option<Type>,
    unfinished: Option<Value>,
}

impl Rows {
    /// The rows that this part completes.
    pub(super) fn add(&mut self, mut part: PartialResultSet) -> Result<Vec<Json>> {
        let column = part.metadata.and_then(|metadata| metadata.row_type?.fields.pop()?.r#type);
        self.kind = self.kind.take().or(column);
        if part.values.is_empty() {
            return Ok(Vec::new());
        }
        let kind = self.kind.as_ref().context("the reply has values but no type")?;
        ensure!(
            kind.code() == TypeCode::Array,
            "only the change streams of a GoogleSQL database can be read, in the partition mode IMMUTABLE_KEY_RANGE"
        );
        if let Some(mut first) = self.unfinished.take() {
            merge(&mut first, std::mem::take(&mut part.values[0]))?;
            part.values[0] = first;
        }
        self.unfinished = part.chunked_value.then(|| part.values.pop()).flatten();
        Ok(part.values.into_iter().map(|value| to_json(value, Some(kind))).collect())
    }

    pub(super) fn is_whole(&self) -> bool {
        self.unfinished.is_none()
    }
}

/// Strings are joined. So are lists, and then the items where they meet too, if both are strings or lists.
fn merge(first: &mut Value, rest: Value) -> Result<()> {
    match (&mut first.kind, rest.kind) {
        (Some(Kind::StringValue(first)), Some(Kind::StringValue(rest))) => *first += &rest,
        (Some(Kind::ListValue(first)), Some(Kind::ListValue(rest))) => {
            let mut rest = rest.values.into_iter().peekable();
            if let Some(last) = first.values.last_mut() {
                let goes_on = |next: &Value| {
                    matches!(
                        (&last.kind, &next.kind),
                        (Some(Kind::StringValue(_)), Some(Kind::StringValue(_)))
                            | (Some(Kind::ListValue(_)), Some(Kind::ListValue(_)))
                    )
                };
                rest.next_if(goes_on).map(|next| merge(last, next)).transpose()?;
            }
            first.values.extend(rest);
        }
        _ => bail!("the parts of a value do not fit together"),
    }
    Ok(())
}

/// A struct becomes an object. Integers, times and JSON stay the strings that they come as.
fn to_json(value: Value, kind: Option<&Type>) -> Json {
    match (value.kind, kind.and_then(|kind| kind.struct_type.as_ref())) {
        (Some(Kind::ListValue(list)), Some(shape)) => shape
            .fields
            .iter()
            .zip(list.values)
            .map(|(field, value)| (&field.name, to_json(value, field.r#type.as_ref())))
            .collect(),
        (Some(Kind::ListValue(list)), None) => list
            .values
            .into_iter()
            .map(|item| to_json(item, kind.and_then(|kind| kind.array_element_type.as_deref())))
            .collect(),
        (Some(Kind::StringValue(text)), _) => text.into(),
        (Some(Kind::BoolValue(flag)), _) => flag.into(),
        (Some(Kind::NumberValue(number)), _) => number.into(),
        _ => Json::Null,
    }
}

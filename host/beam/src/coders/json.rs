//! Any value as JSON, which is how a plugin sees what is neither bytes nor text.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use dofn_model::Window;
use serde_json::{Map, Number, Value, json};

use super::{Coder, Reader, millis};

/// Writing a number in decimal takes time in the square of its length.
const MAX_DECIMAL: usize = 1_024;

fn real(number: f64) -> Value {
    let word = || number.to_string().replace("inf", "Infinity").into();
    Number::from_f64(number).map_or_else(word, Value::Number)
}

impl Coder {
    /// Reads one value, which is `nested` unless it ends with the data.
    ///
    /// Bytes become base64, an instant milliseconds, and a decimal or a float that JSON lacks a string.
    pub fn json(&self, reader: &mut Reader<'_>, nested: bool) -> Result<Value> {
        Ok(match self {
            Self::Bytes => BASE64_STANDARD.encode(reader.bytes(nested)?).into(),
            Self::Text => str::from_utf8(reader.bytes(nested)?).context("a string is not UTF-8")?.into(),
            Self::Bool => reader.flag()?.into(),
            Self::Byte => i8::from_be_bytes(reader.array()?).into(),
            Self::Int16 => i16::from_be_bytes(reader.array()?).into(),
            Self::Int32 => (reader.varint()? as i32).into(),
            Self::Int64 => reader.varint()?.into(),
            // By way of its shortest spelling, or 0.1 would gain digits.
            Self::Float => real(f32::from_be_bytes(reader.array()?).to_string().parse()?),
            Self::Double => real(f64::from_be_bytes(reader.array()?)),
            Self::Instant => reader.instant()?.into(),
            Self::Decimal => {
                let (scale, digits) = (reader.varint()? as i32, reader.bytes(true)?);
                let size = digits.len().max(scale.unsigned_abs() as usize);
                ensure!(size <= MAX_DECIMAL, "a decimal has more than {MAX_DECIMAL} bytes or places");
                BigDecimal::new(BigInt::from_signed_bytes_be(digits), scale.into()).to_plain_string().into()
            }
            Self::Window(coder) => match coder.read(reader)? {
                Window::GLOBAL => Value::Null,
                Window { start, end } => json!({"start": millis(start), "end": millis(end)}),
            },
            Self::Pair(key, value) => json!({"key": key.json(reader, true)?, "value": value.json(reader, nested)?}),
            Self::Sharded(key) => json!({"shard": Self::Bytes.json(reader, true)?, "key": key.json(reader, true)?}),
            Self::List(item) => {
                let mut items = Vec::new();
                reader.each(|reader| item.json(reader, true).map(|item| items.push(item)))?;
                items.into()
            }
            Self::Map(key, value) => {
                let mut entries = Map::new();
                reader.each(|reader| {
                    let key = key.json(reader, true)?;
                    entries.insert(key.as_str().map_or_else(|| key.to_string(), Into::into), value.json(reader, true)?);
                    Ok(())
                })?;
                entries.into()
            }
            Self::Nullable(value) if reader.flag()? => value.json(reader, nested)?,
            Self::Nullable(_) => Value::Null,
            Self::Prefixed(value) => value.json(&mut Reader(reader.bytes(true)?), false)?,
            Self::Row(row) => {
                let mut values = vec![Value::Null; row.fields.len()];
                row.each(reader, |at, coder, reader| coder.json(reader, true).map(|value| values[at] = value))?;
                row.fields.iter().map(|(name, _)| name).zip(values).collect()
            }
        })
    }
}

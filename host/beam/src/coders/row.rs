//! Rows: a count of fields, a bit for each that is null, and the others in turn.

use anyhow::{Context, Result, bail, ensure};

use super::element::Part;
use super::{Coder, Reader};
use crate::proto::{self, FieldType, Schema};

/// The coder of rows with one schema.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// In the order in which they are encoded.
    pub(super) fields: Vec<(String, Coder)>,
    /// What each field is, if this is the element row or some of its fields.
    pub(super) parts: Option<Vec<Part>>,
}

impl Row {
    /// The coder for a schema.
    pub fn of(schema: &Schema) -> Result<Self> {
        let mut fields: Vec<_> = schema.fields.iter().collect();
        if schema.encoding_positions_set {
            fields.sort_by_key(|field| field.encoding_position);
        }
        let coder = |field: &proto::Field| {
            let coder =
                coder_of(field.field_type.as_ref()).with_context(|| format!("in the field `{}`", field.name))?;
            Ok((field.name.clone(), coder))
        };
        let fields: Vec<_> = fields.into_iter().map(coder).collect::<Result<_>>()?;
        Ok(Self { parts: Part::all_of(&fields), fields })
    }

    /// Has `field` read each field that is not null, given its position and its coder.
    #[inline]
    pub(super) fn each<'a>(
        &self,
        reader: &mut Reader<'a>,
        mut field: impl FnMut(usize, &Coder, &mut Reader<'a>) -> Result<()>,
    ) -> Result<()> {
        // A row from before a field was added has fewer.
        let (count, nulls) = (reader.varint()? as usize, reader.bytes(true)?);
        ensure!(count <= self.fields.len(), "a row has {count} fields, and its schema {}", self.fields.len());
        for (at, (_, coder)) in self.fields[..count].iter().enumerate() {
            if nulls.get(at / 8).is_none_or(|bits| bits >> (at % 8) & 1 == 0) {
                field(at, coder, reader)?;
            }
        }
        Ok(())
    }
}

/// In a list or a map, each item that may be null has a flag of its own.
fn item_coder(item: &Option<Box<FieldType>>) -> Result<Box<Coder>> {
    let coder = coder_of(item.as_deref())?.into();
    Ok(if item.as_ref().is_some_and(|item| item.nullable) { Coder::Nullable(coder).into() } else { coder })
}

/// The decoder of protocol buffers has bounded the depth.
fn coder_of(field_type: Option<&FieldType>) -> Result<Coder> {
    Ok(match field_type.context("it has no type")? {
        FieldType { array_type: Some(list), .. } | FieldType { iterable_type: Some(list), .. } => {
            Coder::List(item_coder(&list.element_type)?)
        }
        FieldType { map_type: Some(map), .. } => Coder::Map(item_coder(&map.key_type)?, item_coder(&map.value_type)?),
        FieldType { row_type: Some(row), .. } => Coder::Row(Row::of(row.schema.as_ref().context("it has no schema")?)?),
        FieldType { logical_type: Some(logical), .. } => match logical.urn.as_str() {
            "beam:logical_type:millis_instant:v1" => Coder::Instant,
            "beam:logical_type:decimal:v1" => Coder::Decimal,
            // Its bytes are a pickle.
            "beam:logical:pythonsdk_any:v1" => bail!("its type is `Any`, which only Python can read"),
            _ => coder_of(logical.representation.as_deref())?,
        },
        FieldType { atomic_type, .. } => match *atomic_type {
            proto::BYTE => Coder::Byte,
            proto::INT16 => Coder::Int16,
            proto::INT32 => Coder::Int32,
            proto::INT64 => Coder::Int64,
            proto::FLOAT => Coder::Float,
            proto::DOUBLE => Coder::Double,
            proto::STRING => Coder::Text,
            proto::BOOLEAN => Coder::Bool,
            proto::BYTES => Coder::Bytes,
            other => bail!("dofn does not know the type {other}"),
        },
    })
}

//! The built-in functions of `Combine`.

use std::cmp::Ordering;

use dofn_model::json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::number::Number;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Function {
    Count,
    Sum,
    Min,
    Max,
    Mean,
    MinBy,
    MaxBy,
}

/// A function's accumulator.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) enum Total {
    /// Of no elements, or only nulls.
    #[default]
    Empty,
    Count(u64),
    Number(Number),
    Text(Box<str>),
    Mean(Number, u64),
    /// A whole value, and the field by which it ranks.
    Ranked(Box<(Total, Vec<u8>)>),
}

impl Total {
    /// Orders two fields. Strings sort after numbers.
    #[inline]
    fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Number(own), Self::Number(other)) => own.compare(other),
            (Self::Text(own), Self::Text(other)) => own.cmp(other),
            (Self::Text(_), _) => Ordering::Greater,
            _ => Ordering::Less,
        }
    }
}

impl Function {
    /// The total of one element, from its field's JSON. A count has no field. The error ends a sentence about the field.
    #[inline]
    pub(super) fn lift(self, field: &str) -> Result<Total, &'static str> {
        match self {
            _ if field == "null" => Ok(Total::Empty),
            Self::Min | Self::Max | Self::MinBy | Self::MaxBy if field.starts_with('"') => {
                json::unquote(field).ok().flatten().map(|text| Total::Text(text.into())).ok_or("is not valid text")
            }
            Self::Mean => Number::parse(field).map(|number| Total::Mean(number, 1)),
            _ => Number::parse(field).map(Total::Number),
        }
    }

    /// Adds an element's `value`, whose field has been lifted.
    #[inline]
    pub(super) fn add(self, total: &mut Total, field: &Total, value: &[u8]) {
        match (self, &*total, field) {
            (_, _, Total::Empty) => {}
            // Ties go by the bytes, so that the result does not depend on the order.
            (_, Total::Ranked(own), _) if !self.prefers(field.compare(&own.0).then_with(|| value.cmp(&own.1))) => {}
            (Self::MinBy | Self::MaxBy, ..) => *total = Total::Ranked(Box::new((field.clone(), value.to_vec()))),
            _ => self.merge(total, field),
        }
    }

    #[inline]
    pub(super) fn merge(self, total: &mut Total, other: &Total) {
        match (&mut *total, other) {
            (_, Total::Empty) => {}
            (Total::Count(count), Total::Count(more)) => *count += more,
            (Total::Number(sum), Total::Number(more)) if self == Self::Sum => sum.add(more),
            (Total::Mean(sum, count), Total::Mean(more, more_count)) => {
                *count += more_count;
                sum.add(more);
            }
            (_, Total::Ranked(other)) => self.add(total, &other.0, &other.1),
            (Total::Empty, _) => total.clone_from(other),
            (own, _) if self.prefers(other.compare(own)) => total.clone_from(other),
            _ => {}
        }
    }

    /// Whether a value that compares so with the one that it has takes its place.
    #[inline]
    fn prefers(self, order: Ordering) -> bool {
        order == if matches!(self, Self::Min | Self::MinBy) { Ordering::Less } else { Ordering::Greater }
    }

    pub(super) fn write(self, total: &Total, out: &mut Vec<u8>) {
        match total {
            Total::Empty if matches!(self, Self::Count | Self::Sum) => Number::ZERO.write(out),
            Total::Empty => out.extend_from_slice(b"null"),
            Total::Count(count) => json::write(out, count),
            Total::Number(number) => number.write(out),
            Total::Text(text) => json::write(out, text),
            Total::Mean(sum, count) => sum.write_quotient(*count, out),
            Total::Ranked(ranked) => _ = json::embed(out, &ranked.1),
        }
    }
}

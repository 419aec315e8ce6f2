//! Kafka, against Apache Kafka's broker, with its Java client at the other ends.

mod broker;
mod faults;
mod groups;
mod records;

use std::ops::Range;

use dofn_tests::*;

pub use self::broker::Kafka;

/// The numbers in a range, as text, in the order of [`sorted`].
fn all(numbers: Range<usize>) -> Vec<String> {
    sorted(numbers.map(|number| number.to_string()))
}

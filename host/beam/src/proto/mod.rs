//! The fields that we use of Beam's protocol buffers, under Beam's names.
//!
//! The cases of a `oneof` are plain optional fields, and messages of one shape share a type: both are the same on the wire.

#![expect(missing_docs)]

use std::collections::BTreeMap;

pub type Map<T> = BTreeMap<String, T>;

macro_rules! messages {
    ($($(#[$doc:meta])* $name:ident { $($tag:tt $field:ident: $type:ty [$($kind:tt)*],)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, PartialEq, prost::Message)]
        pub struct $name {
            $(#[prost($($kind)*, tag = $tag)] pub $field: $type,)*
        }
    )*};
}

mod execution;
mod pipeline;
mod schema;

pub use execution::*;
pub use pipeline::*;
pub use schema::*;

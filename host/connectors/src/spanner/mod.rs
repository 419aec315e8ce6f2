//! Spanner's change streams.
//!
//! Each of a stream's partitions is a query, on a task of its own. They all report to the source's thread, which alone knows
//! how far each has come, and starts a partition only when all its parents have ended.

mod chunks;
mod progress;
mod query;
mod records;
mod source;

use dofn_engine::Registry;
use googleapis_tonic_google_spanner_v1::google::spanner::v1 as api;

pub(crate) fn register(registry: &mut Registry) {
    registry.source("ReadFromSpannerChangeStream", source::ChangeStream::new).takes::<source::Config>();
}

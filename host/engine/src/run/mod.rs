//! The threads of a running job, and the queues between them.
//!
//! Each stage takes its work from an inlet. Whichever worker is free takes the next unit of work from it, and pushes
//! that through all the stage's steps before it takes another. A keyed stage has an inlet for each partition of its
//! keys, and one worker for each of those. A worker runs each stage as a task of its own, so a stage that waits on a
//! full queue never blocks the stage that empties it.
//!
//! `lanes` restore the order of the units at each sink and each later inlet. The oldest unit of an inlet can always go
//! on, and no inlet waits for one lane in particular, so every queue can be bounded without a deadlock.

mod control;
mod coordinator;
mod feed;
mod frontier;
mod graph;
mod in_flight;
mod inlet;
mod lanes;
mod outlet;
mod pace;
mod relay;
mod root;
mod seen;
mod shuffle;
mod sink;
mod source_clock;
mod threads;
mod worker;
mod writer;

pub use control::{ClosedPipe, Ending, JobError};
pub(crate) use control::{Control, Halt, Phase};
pub use feed::{Batch, Feed};
pub(crate) use in_flight::InFlight;
pub(crate) use lanes::Payload;
pub(crate) use outlet::Outlet;
pub(crate) use source_clock::SourceClock;
pub(crate) use threads::{Shared, run};

//! What a source or a sink implements.
//!
//! Each has a thread of its own for what must happen in order, and leaves decoding and encoding to the workers.

use std::path::Path;

use anyhow::Result;
use dofn_model::{Bundle, Element};
use dofn_telemetry::Span;
use serde_json::Value;

use crate::{Feed, Link};

/// Something outside the job that a step reads or writes.
#[derive(Clone, Debug)]
pub struct Resource {
    /// The same for every name of one thing.
    pub identity: String,
    /// What to call it in a message.
    pub name: String,
    /// Whether several steps can read it, or several write it, with none getting in another's way.
    pub shareable: bool,
}

/// Where elements come from.
pub trait Source: Send + Sync {
    /// How many parts of the input have an order and a watermark of their own.
    fn partitions(&self) -> usize {
        1
    }

    /// Whether a partition is all there when the job starts, and gives the same records each time that it is read.
    fn is_bounded(&self, partition: usize) -> bool;

    /// Whether its elements can have event times.
    fn has_event_time(&self) -> bool;

    /// Whether it fails what is not JSON, unless its [`Foresight`](crate::Foresight) says that later steps will.
    fn reads_json(&self) -> bool {
        false
    }

    /// The total of what `read` will pass to [`Feed::advance`], if that is known.
    fn size(&self) -> Option<u64> {
        None
    }

    /// What it reads.
    fn resources(&self) -> Vec<Resource> {
        Vec::new()
    }

    /// How its elements can be had again after a crash.
    fn replay(&self) -> Replay {
        Replay::FromStart
    }

    /// Whether it sets its own watermark, with [`Feed::reach`].
    fn sets_watermark(&self) -> bool {
        false
    }

    /// Connects, before anything is read or written. A wrong address or credential should fail here.
    fn open(&self, _opening: Opening<'_>) -> Result<()> {
        Ok(())
    }

    /// Sends a partition to `feed` in order, until it ends or the feed stops.
    fn read(&self, partition: usize, feed: &Feed<'_>) -> Result<()>;

    /// What a checkpoint keeps, to tell later whether the records sent so far are still the same.
    fn mark(&self) -> Value;

    /// Fails, and says why, if the input has changed since it gave `mark`.
    fn resume(&self, mark: &Value) -> Result<()>;

    /// All that came of the records sent before the last [`Source::mark`] is durable. An error ends the job.
    fn acknowledge(&self) -> Result<()> {
        Ok(())
    }

    /// Called after its last acknowledgement, whether or not it was opened.
    fn close(&self) {}
}

/// How a source's elements can be had again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replay {
    /// A bounded partition is read from its start, and an endless one is gone.
    FromStart,
    /// It goes on from its mark.
    FromMark,
    /// It goes on from what it has acknowledged, so a job takes barriers for it even without checkpoints.
    Acknowledged,
}

/// What a source or a sink is opened with.
pub struct Opening<'a> {
    /// Its way to see and to tell the job.
    pub link: Link,
    /// Whether the job ends by itself. Its output should then stay hidden until it is committed.
    pub bounded: bool,
    /// Of a source: whether a step keeps state from it, which would be wrong if another process had some of its elements.
    pub feeds_state: bool,
    /// Whether some source will let go of its elements, so that all output has to be durable first.
    pub acknowledges: bool,
    /// The names of the job's sources.
    pub sources: &'a [&'a str],
    /// None unless the job has checkpoints.
    pub resumption: Option<Resumption<'a>>,
}

/// A run of records as elements. One that could not be read is still in the bundle, with its original bytes.
#[derive(Debug, Default)]
pub struct Decoded {
    /// The elements.
    pub bundle: Bundle,
    /// The rows that could not be read, in order, with the reasons.
    pub failures: Vec<(usize, String)>,
}

/// Where elements go.
pub trait Sink: Send + Sync {
    /// What it writes, unless that is something that no step could also read.
    fn resource(&self) -> Option<Resource> {
        None
    }

    /// Whether it writes to the process's standard output.
    fn is_standard_output(&self) -> bool {
        false
    }

    /// Whether what it writes includes the trace context.
    fn writes_context(&self) -> bool;

    /// Appends the rows from `first` on to `out`. It stops at a row that it cannot write, and gives the reason.
    fn encode(&self, bundle: &Bundle, first: usize, out: &mut Vec<u8>) -> Result<(), (usize, String)>;

    /// Adds what its conventions ask for to a sampled element's span.
    fn describe(&self, _element: &Element<'_>, _span: &mut Span) {}

    /// Opens it, after every source.
    fn open(&self, opening: Opening<'_>) -> Result<Box<dyn Writer>>;

    /// Fails, and says why, if the output is no longer as a [`Mark`] left it. It changes nothing.
    fn check(&self, _place: &Value, _finished: bool) -> Result<()> {
        Ok(())
    }

    /// Makes visible what a finished job prepared, unless that is done.
    fn conclude(&self, _place: &Value) -> Result<()> {
        Ok(())
    }

    /// Removes what is not committed, because the process is about to exit without waiting for the writer.
    fn discard(&self) {}
}

/// How a step opens in a job with checkpoints, where a sink's uncommitted output must outlive the process.
#[derive(Clone, Copy, Debug)]
pub struct Resumption<'a> {
    /// The same in each run of this job, and different in others.
    pub job: u64,
    /// The folder of the checkpoints, with no links in its path.
    pub folder: &'a Path,
    /// The step's mark, if the checkpoint has one.
    pub place: Option<&'a Value>,
    /// Whether what was written after the checkpoint will come again, and so has to be removed.
    pub rewinds: bool,
}

/// How far a sink had written at a checkpoint.
pub struct Mark {
    /// What the checkpoint keeps.
    pub place: Value,
    /// Makes it durable, while the writer goes on.
    pub sync: Deferred,
    /// Makes it visible, once the checkpoint and every other sink are durable. The job waits for this.
    pub publish: Option<Deferred>,
}

/// Something that is done on another thread.
pub type Deferred = Box<dyn FnOnce() -> Result<()> + Send>;

/// An open sink. One that is dropped uncommitted leaves what was there before as it was.
pub trait Writer: Send {
    /// Writes encoded elements. Fail with [`ClosedPipe`](crate::ClosedPipe) if the reader has gone.
    fn write(&mut self, bytes: &[u8]) -> Result<()>;

    /// Called at each barrier. None if all that it has written is as durable as it will be, and cannot be taken back.
    fn mark(&mut self) -> Result<Option<Mark>>;

    /// Makes everything durable. Every sink of a job is prepared before any is committed.
    fn prepare(&mut self) -> Result<()>;

    /// The name of the output, if nothing of it is visible until it is committed.
    fn pending(&self) -> Option<String> {
        None
    }

    /// Makes everything visible.
    fn commit(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

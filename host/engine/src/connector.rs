//! What a source or a sink implements.
//!
//! Each has a thread of its own for what must happen in order, and leaves decoding and encoding to the workers.

use anyhow::Result;
use dofn_model::Bundle;
use serde_json::Value;

use crate::Feed;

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

    /// Sends a partition to `feed` in order, until it ends or the feed stops.
    fn read(&self, partition: usize, feed: &Feed<'_>) -> Result<()>;

    /// What a checkpoint keeps, to tell later whether the records sent so far are still the same.
    fn mark(&self) -> Value;

    /// Fails, and says why, if the input has changed since it gave `mark`.
    fn resume(&self, mark: &Value) -> Result<()>;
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
    fn resource(&self) -> Option<Resource>;

    /// Whether it writes to the process's standard output.
    fn is_standard_output(&self) -> bool {
        false
    }

    /// Whether what it writes includes the trace context.
    fn writes_context(&self) -> bool;

    /// Appends the rows from `first` on to `out`. It stops at a row that it cannot write, and gives the reason.
    fn encode(&self, bundle: &Bundle, first: usize, out: &mut Vec<u8>) -> Result<(), (usize, String)>;

    /// Opens it. A bounded job's output should stay hidden until it is committed.
    fn open(&self, bounded: bool, resumption: Option<Resumption<'_>>) -> Result<Box<dyn Writer>>;

    /// Fails, and says why, if the output is no longer as a [`Mark`] left it. It changes nothing.
    fn check(&self, place: &Value, finished: bool) -> Result<()>;

    /// Makes visible what a finished job prepared, unless that is done.
    fn conclude(&self, place: &Value) -> Result<()>;

    /// Removes what is not committed, because the process is about to exit without waiting for the writer.
    fn discard(&self) {}
}

/// How a sink opens in a job with checkpoints, where its uncommitted output must outlive the process.
#[derive(Clone, Copy, Debug)]
pub struct Resumption<'a> {
    /// The same in each run of this job, and different in others.
    pub job: u64,
    /// From the checkpoint's [`Mark`], if it has one for this sink.
    pub place: Option<&'a Value>,
    /// Whether what was written after the checkpoint will come again, and so has to be removed.
    pub rewinds: bool,
}

/// How far a sink had written at a checkpoint.
pub struct Mark {
    /// What the checkpoint keeps.
    pub place: Value,
    /// Makes it durable, while the writer goes on.
    pub sync: Box<dyn FnOnce() -> Result<()> + Send>,
}

/// An open sink. One that is dropped uncommitted leaves what was there before as it was.
pub trait Writer: Send {
    /// Writes encoded elements. Fail with [`ClosedPipe`](crate::ClosedPipe) if the reader has gone.
    fn write(&mut self, bytes: &[u8]) -> Result<()>;

    /// Called at each checkpoint. None if what it writes cannot be taken back.
    fn mark(&mut self) -> Result<Option<Mark>>;

    /// Makes everything durable. Every sink of a job is prepared before any is committed.
    fn prepare(&mut self) -> Result<()>;

    /// The name of the output, if nothing of it is visible until it is committed.
    fn pending(&self) -> Option<String>;

    /// Makes everything visible.
    fn commit(self: Box<Self>) -> Result<()>;
}

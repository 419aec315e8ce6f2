//! The ways in which a call into a guest goes wrong as a whole, as opposed to an error that it returns for an element.

use std::time::Duration;

use dofn_model::units::show_size;
use dofn_telemetry::Reason;
use wasmtime::{FrameInfo, Trap, WasmBacktrace};
use wasmtime_wasi::I32Exit;

/// The longest message or backtrace that is kept.
const MAX_MESSAGE: usize = 16 << 10;

/// A limit that was passed. Only a bundle of one can be blamed for it.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum OverLimit {
    #[error("{0}")]
    Memory(dofn_calls::OutOfMemory),
    #[error("the plugin ran past its time limit of {0:?} (`limits.timeout`)")]
    Time(Duration),
    #[error("the plugin's outputs for one element pass the output size limit of {} (`limits.output_size`)", show_size(*.0))]
    Output(usize),
    #[error("the plugin emitted an element over the element size limit of {} (`limits.element_size`)", show_size(*.0))]
    Element(usize),
    #[error("the plugin's changes to state for one element pass the output size limit of {} (`limits.output_size`)", show_size(*.0))]
    State(usize),
    #[error("the plugin stored an item over the element size limit of {} (`limits.element_size`)", show_size(*.0))]
    Item(usize),
}

/// The host could not serve a call. That is no element's fault, and ends the job.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub(crate) struct HostFailure(pub anyhow::Error);

/// A guest's own report that it cannot go on.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Abort {
    pub row: Option<usize>,
    pub message: String,
}

/// The guest broke the contract in `wit/`.
#[derive(Debug, thiserror::Error)]
#[error("the plugin broke the contract: {0}")]
pub(crate) struct Breach(pub String);

/// Why an instance can no longer be used.
#[derive(Debug)]
pub(crate) struct Fault {
    pub reason: Reason,
    /// The row that is known to be at fault.
    pub culprit: Option<usize>,
    /// Whether earlier elements may have caused it, by leaking memory.
    pub may_be_inherited: bool,
    pub is_timeout: bool,
}

impl Fault {
    /// `active` is the row that was being processed, if the host knows that for sure.
    pub(crate) fn new(error: &wasmtime::Error, active: Option<usize>) -> Self {
        let limit = error.downcast_ref::<OverLimit>();
        let message = match error.downcast_ref::<Trap>() {
            Some(Trap::StackOverflow) => "the plugin overflowed its stack".into(),
            // A stack in linear memory overflows by running off the start of it.
            Some(Trap::MemoryOutOfBounds) => {
                "the plugin trapped: out of bounds memory access, as from a stack overflow or a bad pointer".into()
            }
            Some(trap) => format!("the plugin trapped: {}", trap.to_string().trim_start_matches("wasm trap: ")),
            None if error.is::<I32Exit>() => "the plugin called exit".into(),
            None => error.root_cause().to_string(),
        };
        let named = error.downcast_ref::<Abort>().and_then(|abort| abort.row);
        let Reason { message, backtrace } = reason(message);
        Self {
            reason: Reason { message, backtrace: backtrace.or_else(|| error.downcast_ref().map(render)) },
            culprit: named.or(active).filter(|_| limit.is_none()),
            may_be_inherited: matches!(limit, Some(OverLimit::Memory(_))),
            is_timeout: matches!(limit, Some(OverLimit::Time(_))),
        }
    }
}

/// Parts a guest's message from the stack trace that it may have added.
pub(crate) fn reason(said: String) -> Reason {
    match said.split_once('\0') {
        Some((message, stack)) => Reason { message: shorten(message.into()), backtrace: Some(shorten(stack.into())) },
        None => shorten(said).into(),
    }
}

/// Bounds a guest's message.
pub(crate) fn shorten(message: String) -> String {
    truncate(message, MAX_MESSAGE)
}

/// Cuts text to at most `limit` bytes, marks the cut, and frees the rest.
pub(crate) fn truncate(text: String, limit: usize) -> String {
    if text.len() <= limit {
        text
    } else {
        format!("{}…", &text[..text.floor_char_boundary(limit - '…'.len_utf8())])
    }
}

pub(crate) fn frame_name(frame: &FrameInfo) -> String {
    match frame.func_name() {
        Some(name) => format!("{:#}", rustc_demangle::demangle(name)),
        None => format!("function {}", frame.func_index()),
    }
}

fn render(backtrace: &WasmBacktrace) -> String {
    let names: Vec<String> = backtrace.frames().iter().map(frame_name).collect();
    // The frames from the start of a Rust panic to its hook are the same every time.
    let first = names.iter().rposition(|name| name.starts_with("core::panicking::")).map_or(0, |last| last + 1);
    shorten(names[first..].iter().enumerate().map(|(depth, name)| format!("{depth:>3}: {name}\n")).collect())
}

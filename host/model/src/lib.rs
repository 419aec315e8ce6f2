//! Elements, bundles and the pipeline description. Nothing here does I/O or knows of Wasm.

#![cfg_attr(not(test), warn(unused_crate_dependencies))]

mod bundle;
mod column;
mod element;
pub mod envelope;
pub mod json;
mod picked;
mod picker;
pub mod pipeline;
mod sizer;
mod sparse;
pub mod time;
pub mod trace;
pub mod units;
mod windowing;

pub use bundle::Bundle;
pub use column::{BytesColumn, HeaderColumn, Headers};
pub use element::{Element, Failure, Origin, Pane, Timing, Window};
pub use picked::Picked;
pub use picker::Picker;
pub use sizer::Sizer;
pub use sparse::Sparse;
pub use trace::TraceContext;
pub use windowing::{Firing, Trigger, WindowFn, Windowing};

//! Loads plugins and runs them within limits.
//!
//! A [`Sandbox`] loads a [`Plugin`], and a [`PluginStep`] is that plugin as one step uses it. The step's [`Switch`] says
//! which versions are at work. Each worker has a [`Seat`] there, which turns bundles into outputs and rejections however
//! the guest behaves. The workers of a step that calls out share a [`Pool`] instead.

#![cfg_attr(not(test), warn(unused_crate_dependencies))]

mod attempt;
mod bindings;
mod call;
mod cursor;
mod fault;
mod guest;
mod instance;
mod interfaces;
mod limits;
mod needs;
mod outputs;
mod plugin;
mod pool;
mod processed;
mod profile;
mod runner;
mod sandbox;
mod split;
mod step;
mod switch;
mod track;
mod version;

pub use call::Entry;
pub use cursor::Cursor;
pub use dofn_calls::{Allow, Grants, Policy};
pub use interfaces::state::SharedBackend;
pub use limits::Limits;
pub use needs::{Access, Backend, Kind, Need, Page};
pub use plugin::{Description, Form, MAX_FILE_SIZE, Plugin, digest_of};
pub use pool::{Finished, Pool, Task};
pub use processed::Processed;
pub use profile::Profile;
pub use sandbox::{Conditions, Sandbox};
pub use step::{PluginStep, StepSettings, Wiring};
pub use switch::{Lineup, Seat, Switch, Trial};
pub use version::Version;

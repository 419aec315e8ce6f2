//! Makes a plugin's HTTP, gRPC and SQL calls, within its step's grants.
//!
//! A step has one [`Grants`], which holds its secrets and its pools of connections. Each instance of its plugin has a
//! [`Caller`], which begins a [`Call`] under the current span. Every protocol shares that call's span and retries.

#![cfg_attr(not(test), warn(unused_crate_dependencies))]

mod call;
mod connect;
mod error;
mod excuses;
mod grants;
mod grpc;
mod http;
mod memory;
mod retry;
mod sql;

pub use call::{Call, Caller};
pub use error::{Cause, Error};
pub use excuses::Excuses;
pub use grants::{Allow, Grants};
pub use grpc::{GrpcRequest, Replies};
pub use memory::{Account, Budget, Held, OutOfMemory};
pub use retry::Policy;
pub use sql::{Rows, Value};

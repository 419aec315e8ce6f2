//! Runs a plugin's test cases.
//!
//! A [`Case`] becomes a small pipeline, which runs on the real engine with one worker, every element sampled, and a
//! clock that only the case moves. What came of it is JSON in the shape of the case's `expect`.

#![cfg_attr(not(test), warn(unused_crate_dependencies))]

mod case;
mod compare;
mod ends;
mod run;
mod spans;

pub use case::{Case, find_cases, read_text};
pub use run::{Harness, Verdict};

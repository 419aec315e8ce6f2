//! The tests that take long, which `cargo xtask test slow` runs.

mod clusters;
#[path = "../full/collector.rs"]
mod collector;
mod crashes;
#[cfg(target_os = "linux")]
mod languages;
#[cfg(target_os = "linux")]
mod memory;
#[expect(dead_code)]
#[path = "../full/service.rs"]
mod service;
mod soak;
#[cfg(target_os = "linux")]
mod spilling;

//! The tests that take long, which `cargo xtask test slow` runs.

#[expect(dead_code)]
#[path = "../full/kafka/broker.rs"]
mod broker;
mod clusters;
#[path = "../full/collector.rs"]
mod collector;
mod crashes;
#[cfg(target_os = "linux")]
mod endurance;
#[path = "../full/fuzzing.rs"]
mod fuzzing;
#[cfg(target_os = "linux")]
mod languages;
#[cfg(target_os = "linux")]
mod memory;
mod parsers;
#[path = "../full/service.rs"]
mod service;
mod simulation;
#[cfg(target_os = "linux")]
mod spilling;

//! Sources and sinks. Each folder but `broker`, which is what the others share, is one connector with a line in [`registry`].

#[cfg(feature = "brokers")]
mod broker;
mod file;
#[cfg(feature = "brokers")]
mod kafka;
#[cfg(feature = "brokers")]
mod pubsub;
#[cfg(feature = "brokers")]
mod spanner;

use dofn_engine::Registry;

/// The engine's own transforms and every connector.
pub fn registry() -> Registry {
    let mut registry = Registry::default();
    file::register(&mut registry);
    #[cfg(feature = "brokers")]
    [kafka::register, pubsub::register, spanner::register].iter().for_each(|register| register(&mut registry));
    registry
}

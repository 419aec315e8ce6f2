//! What a guest may use.

use std::time::Duration;

use dofn_calls::Held;
use dofn_model::units;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use wasmtime::ResourceLimiterAsync;

use crate::fault::OverLimit;

/// Offsets are 32 bits wide, and one call's outputs must fit with room to spare.
const MAX_SIZE: usize = 1 << 30;
const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);
const MIN_LIFECYCLE_TIMEOUT: Duration = Duration::from_secs(10);

/// A step's `limits`.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The memory of one instance.
    #[serde(deserialize_with = "units::size")]
    #[schemars(with = "Option<String>")]
    pub memory: usize,
    /// The time for one element.
    #[serde(deserialize_with = "units::duration")]
    #[schemars(with = "Option<String>")]
    pub timeout: Duration,
    /// The value, key and headers of one element, in or out.
    #[serde(deserialize_with = "units::size")]
    #[schemars(with = "Option<String>")]
    pub element_size: usize,
    /// All the outputs of one element.
    #[serde(deserialize_with = "units::size")]
    #[schemars(with = "Option<String>")]
    pub output_size: usize,
    /// The reply to one call, or one message of a stream.
    #[serde(deserialize_with = "units::size")]
    #[schemars(with = "Option<String>")]
    pub reply_size: usize,
    #[serde(deserialize_with = "some_size")]
    #[schemars(with = "Option<String>")]
    step_memory: Option<usize>,
    #[serde(deserialize_with = "some_duration")]
    #[schemars(with = "Option<String>")]
    call_timeout: Option<Duration>,
}

fn some_size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<usize>, D::Error> {
    units::size(deserializer).map(Some)
}

fn some_duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    units::duration(deserializer).map(Some)
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: 256 << 20,
            timeout: Duration::from_secs(30),
            element_size: 16 << 20,
            output_size: 64 << 20,
            reply_size: 16 << 20,
            step_memory: None,
            call_timeout: None,
        }
    }
}

impl Limits {
    /// Says which limit is set higher than the host can honour.
    pub fn check(&self) -> Result<(), String> {
        if self.element_size.max(self.output_size).max(self.reply_size) > MAX_SIZE {
            Err(format!("`element_size`, `output_size` and `reply_size` can be at most {}", units::show_size(MAX_SIZE)))
        } else if self.timeout > MAX_TIMEOUT {
            Err("`timeout` can be at most a year".into())
        } else if self.call_timeout() > self.timeout {
            Err("`call_timeout` can be at most `timeout`, which is for the whole element; raise that too".into())
        } else if self.step_memory() < self.memory {
            Err("`step_memory` must be at least `memory`, which is for one instance".into())
        } else {
            Ok(())
        }
    }

    /// The memory of all the instances in a step's pool.
    pub fn step_memory(&self) -> usize {
        self.step_memory.unwrap_or(self.memory.max(1 << 30))
    }

    /// The time for one attempt of a call. By default it leaves the plugin time to handle the error.
    pub fn call_timeout(&self) -> Duration {
        self.call_timeout.unwrap_or(self.timeout / 3 * 2)
    }

    /// The time for setup or teardown, which a tight limit on elements should not cut short.
    pub(crate) fn lifecycle_timeout(&self) -> Duration {
        self.timeout.max(MIN_LIFECYCLE_TIMEOUT)
    }
}

/// Counts all of an instance's memories and tables against one limit.
///
/// Growing past it traps, because a guest that is merely refused tends to fail with a message that hides the cause.
pub(crate) struct MemoryLimiter {
    held: Held,
    limit: usize,
}

impl MemoryLimiter {
    pub(crate) fn new(held: Held, limit: usize) -> Self {
        Self { held, limit }
    }

    async fn grow(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
        unit: usize,
    ) -> wasmtime::Result<bool> {
        let bytes = (desired - current).saturating_mul(unit);
        if bytes <= self.limit && maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        self.held.grow(bytes).await.map_err(OverLimit::Memory)?;
        Ok(true)
    }
}

#[async_trait::async_trait]
impl ResourceLimiterAsync for MemoryLimiter {
    async fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, 1).await
    }

    async fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, size_of::<usize>()).await
    }

    fn instances(&self) -> usize {
        1_000
    }

    fn memories(&self) -> usize {
        16
    }
}

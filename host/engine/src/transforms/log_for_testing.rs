//! `LogForTesting`: logs each element's value, and passes the element on.

use anyhow::Result;
use async_trait::async_trait;
use dofn_model::pipeline::Error;
use dofn_model::{Bundle, Element};
use dofn_telemetry::{Channel, Level, LogLine, Logs};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Operator, Start, Transform};
use crate::Setup;
use crate::run::{Halt, Outlet};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Config {
    level: Option<String>,
    prefix: String,
}

#[derive(Clone)]
pub(super) struct LogForTesting {
    level: Level,
    prefix: String,
}

impl LogForTesting {
    pub(super) fn new(setup: &Setup<'_>) -> Result<Self, Error> {
        let Config { level, prefix } = setup.config.read()?;
        let level = level.map_or(Ok(Level::Info), |level| level.parse());
        Ok(Self { level: level.map_err(|cause| setup.config.error_in("level", cause))?, prefix })
    }
}

#[async_trait(?Send)]
impl Transform for LogForTesting {
    async fn start(&self, start: &Start<'_>) -> Result<Box<dyn Operator>> {
        Ok(Box::new(Logger { config: self.clone(), logs: start.logs.clone() }))
    }
}

struct Logger {
    config: LogForTesting,
    logs: Logs,
}

#[async_trait(?Send)]
impl Operator for Logger {
    async fn process(&mut self, input: &Bundle, out: &mut Outlet<'_>) -> Result<(), Halt> {
        let LogForTesting { level, prefix } = &self.config;
        if *level >= self.logs.threshold {
            let line = |element: Element<'_>| LogLine {
                step: out.step().name.clone(),
                plugin: None,
                channel: Channel::Log(*level),
                trace_id: element.context.map(|context| context.trace_id),
                message: format!("{prefix}{}\n", element.value.map_or("(tombstone)".into(), String::from_utf8_lossy)),
            };
            (self.logs.write)(&input.iter().map(line).collect::<Vec<_>>());
        }
        out.emit(0, input).await
    }
}

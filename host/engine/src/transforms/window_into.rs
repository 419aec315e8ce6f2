//! `WindowInto`: puts each element in the windows of its event time.

use anyhow::Result;
use async_trait::async_trait;
use dofn_model::pipeline::Error;
use dofn_model::{Bundle, Window, WindowFn, Windowing};
use dofn_telemetry::StepSpan;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Operator, Start, Transform};
use crate::Setup;
use crate::plan::Collection;
use crate::run::{Halt, Outlet};

/// About the most bytes of copies to make at once, where each element is in many windows.
const MAX_BYTES: usize = 1 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct WindowInto {
    windowing: Windowing,
}

impl WindowInto {
    pub(super) fn new(setup: &Setup<'_>) -> Result<Self, Error> {
        let step: Self = setup.config.read()?;
        match setup.input.untimed.as_ref().filter(|_| !step.windowing.is_global()) {
            Some(cause) => Err(Error::new(0, format!("windows need an event time, and {cause}"))),
            None => Ok(step),
        }
    }
}

#[async_trait(?Send)]
impl Transform for WindowInto {
    fn output(&self, input: Collection) -> Collection {
        Collection { windowing: Some(self.windowing), ..input }
    }

    async fn start(&self, start: &Start<'_>) -> Result<Box<dyn Operator>> {
        let mut readers = start.plan.readers_of(start.step);
        Ok(Box::new(Assigner {
            function: self.windowing.function,
            is_left_to_readers: readers.all(|reader| reader.role.keyed().is_some_and(|keyed| keyed.assigns_windows())),
            span: StepSpan::new("ProcessElement", &start.step.info.name, &[]),
        }))
    }
}

struct Assigner {
    function: WindowFn,
    /// A grouping needs no copy of an element for each of its sliding windows.
    is_left_to_readers: bool,
    span: StepSpan,
}

impl Assigner {
    async fn assign(&self, input: &Bundle, out: &mut Outlet<'_>) -> Result<(), Halt> {
        if self.function == WindowFn::Global || self.is_left_to_readers {
            return match input.windows.is_empty() {
                true => out.emit(0, input).await,
                false => out.emit(0, &Bundle { windows: Vec::new(), ..input.clone() }).await,
            };
        }
        let (mut rows, mut windows, mut bytes) = (Vec::new(), Vec::<Window>::new(), 0);
        for row in 0..input.len() {
            let size = input.get(row).size() + 64;
            for window in
                input.timestamp(row).into_iter().flat_map(|time| self.function.windows(self.function.assign(time)))
            {
                rows.push(row);
                windows.push(window);
                bytes += size;
                if bytes >= MAX_BYTES {
                    out.emit(0, &Bundle { windows: std::mem::take(&mut windows), ..input.select(rows.drain(..)) })
                        .await?;
                    out.check()?;
                    bytes = 0;
                }
            }
        }
        out.emit(0, &Bundle { windows, ..input.select(rows) }).await
    }
}

#[async_trait(?Send)]
impl Operator for Assigner {
    async fn process(&mut self, input: &Bundle, out: &mut Outlet<'_>) -> Result<(), Halt> {
        let is_untimed = |row: &usize| self.function != WindowFn::Global && input.timestamp(*row).is_none();
        let why = |row| (row, "the element has no event time, so it is in no window".to_string());
        let failures: Vec<_> = (0..input.len()).filter(is_untimed).map(why).collect();
        if failures.is_empty() {
            return self.assign(input, out).await;
        }
        let rejected = out.reject(&self.span, input, failures).await;
        self.assign(&input.select((0..input.len()).filter(|row| !is_untimed(row))), out).await.and(rejected)
    }
}

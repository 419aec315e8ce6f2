//! `SideInput`: the step that one of a `DoFn`'s `side_inputs` stands for. It writes a [`View`] that all workers read.

mod view;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::Result;
use async_trait::async_trait;
use dofn_model::pipeline::Error;
use dofn_model::time::END_OF_TIME;
use dofn_model::{Bundle, Element, Timing, WindowFn};
use dofn_sandbox::Kind;
use dofn_state::Table;
use dofn_telemetry::StepSpan;

pub(crate) use self::view::View;
use super::{Operator, Start, Transform};
use crate::keyed::{Keyed, Lateness, Partition, Position, Receiver, Shape, Times, bag};
use crate::run::{Halt, Outlet, Payload};
use crate::{Setup, StepInfo};

/// An endless side input starts with a burst, such as a whole blocklist. It is ready once that has paused for this
/// many microseconds, or has gone on for the longer time.
const PAUSE: i64 = 100_000;
const LONGEST_BURST: i64 = 10_000_000;

pub(crate) struct SideInput {
    view: Arc<View>,
    is_endless: bool,
    is_grouped: bool,
}

impl SideInput {
    pub(crate) fn new(setup: &Setup<'_>) -> Result<Self, Error> {
        let windowing = setup.input.one_windowing()?;
        if matches!(windowing.function, WindowFn::Sessions { .. }) {
            return Err(Error::new(
                0,
                "a side input cannot be in sessions, which differ by key; window it again first",
            ));
        }
        Ok(Self { view: View::new(windowing), is_endless: setup.input.is_endless, is_grouped: setup.input.is_grouped })
    }
}

#[async_trait(?Send)]
impl Transform for SideInput {
    async fn start(&self, _: &Start<'_>) -> Result<Box<dyn Operator>> {
        Ok(Box::new(Forward))
    }
}

struct Forward;

#[async_trait(?Send)]
impl Operator for Forward {
    async fn process(&mut self, input: &Bundle, out: &mut Outlet<'_>) -> Result<(), Halt> {
        out.send(0, Payload::Elements(input.clone(), Vec::new())).await
    }
}

#[async_trait(?Send)]
impl Keyed for SideInput {
    fn partitions(&self, _: usize) -> usize {
        1
    }

    fn lateness(&self) -> Option<Lateness> {
        None
    }

    fn shape(&self) -> Shape {
        let kind = self.view.kind.get().map(|kind| kind.name());
        Shape::default().with("windows", self.view.windowing.function).with("kind of view", kind)
    }

    fn view(&self) -> Option<&Arc<View>> {
        Some(&self.view)
    }

    async fn receiver(&self, start: &Start<'_>, partition: &Partition<'_>) -> Result<Box<dyn Receiver>> {
        let _ = self.view.table.set(partition.table("view")?.into());
        let name = &start.step.info.name;
        let consumer = start.plan.consumer_of(&start.step.info);
        Ok(Box::new(Writer {
            view: self.view.clone(),
            is_endless: self.is_endless,
            is_grouped: self.is_grouped,
            consumer: consumer.and_then(|step| Some((step.info.clone(), step.output.windowing?.allowed_lateness))),
            span: StepSpan::new("Write", name, &[]),
            times: partition.times,
            burst: None,
            scratch: Vec::new(),
        }))
    }
}

struct Writer {
    view: Arc<View>,
    is_endless: bool,
    is_grouped: bool,
    /// With its allowed lateness.
    consumer: Option<(Arc<StepInfo>, i64)>,
    span: StepSpan,
    times: Times,
    /// When the first and the latest elements came, while the global window is not ready.
    burst: Option<(i64, i64)>,
    scratch: Vec<u8>,
}

impl Writer {
    /// The inner error is the element's.
    fn write(&mut self, table: &mut Table, element: &Element<'_>) -> Result<Result<(), &'static str>> {
        let end = if self.view.windowing.is_global() { END_OF_TIME } else { element.window.end };
        let (base, scratch) = (view::base(end), &mut self.scratch);
        if self.is_endless && element.pane.timing == Timing::Early && end != END_OF_TIME {
            table.put(view::ready_mark(end), &[], &[])?;
        }
        let position = match (self.view.kind.get(), element.key) {
            (Some(Kind::SideMap), None) => {
                return Ok(Err("the element has no key, which a map view needs; set `key_field`"));
            }
            (Some(Kind::SideMap), Some(key)) => bag::map_entry(base, &[], key, scratch),
            (Some(Kind::SideIterable), _) => {
                scratch.clear();
                bag::frame(scratch, element.value);
                let chunk = bag::open_chunk(table, base, &[])?;
                let head = bag::next_head(base, chunk, table.append(chunk, &[], scratch)?)?;
                return head.map_or(Ok(()), |head| table.put(base, &[], &head)).map(Ok);
            }
            _ if !self.is_endless && element.pane.index == 0 && table.get(base, &[])?.is_some() => {
                return Ok(Err("a singleton side input has more than one element in a window; combine them first"));
            }
            _ => {
                scratch.clear();
                base
            }
        };
        match element.value {
            Some(value) => table.put(position, scratch, value).map(Ok),
            None => table.remove(position, scratch).map(Ok),
        }
    }
}

#[async_trait(?Send)]
impl Receiver for Writer {
    async fn receive(&mut self, payload: Payload, _: i64, out: &mut Outlet<'_>) -> Result<(), Halt> {
        let (Payload::Elements(input, _), view) = (payload, self.view.clone()) else { return Ok(()) };
        let mut failures = Vec::new();
        view.with_table(|table| {
            for (row, element) in input.iter().enumerate() {
                failures.extend(self.write(table, &element)?.err().map(|why| (row, why.to_string())));
            }
            Ok(())
        })?;
        // On-time panes of the global window come just before the end, which they can wait for.
        let can_open = self.is_endless && input.get(0).pane.timing != Timing::OnTime;
        if can_open && view.windowing.is_global() && !view.is_ready(END_OF_TIME) {
            self.burst = Some((self.burst.map_or(out.now(), |(first, _)| first), out.now()));
        }
        out.step().metrics.outputs[0].add(&input);
        out.reject(&self.span, &input, failures).await
    }

    async fn advance(&mut self, watermark: i64, now: i64, _: &mut Outlet<'_>) -> Result<bool, Halt> {
        if self.wake().is_some_and(|wake| wake <= now) {
            self.burst = None;
            self.view.with_table(|table| table.put(view::ready_mark(END_OF_TIME), &[], &[]))?;
        }
        self.times.watermark = self.times.watermark.max(watermark);
        self.view.watermark.store(self.times.watermark, Ordering::Release);
        let expired = self.consumer.as_ref().and_then(|(step, lateness)| step.watermark()?.checked_sub(*lateness));
        if let Some(expired) = expired.filter(|_| !self.view.windowing.is_global()) {
            self.view.with_table(|table| table.remove_range(Position::through(expired)))?;
        }
        Ok(false)
    }

    fn fall_idle(&mut self) {
        // A grouping that has not fired has a result to come, which an empty view would pass for.
        if self.view.windowing.is_global() && !self.is_grouped && !self.view.is_ready(END_OF_TIME) {
            self.burst = Some((0, 0));
        }
    }

    fn times(&self) -> Times {
        self.times
    }

    fn wake(&self) -> Option<i64> {
        self.burst.map(|(first, latest)| (latest + PAUSE).min(first + LONGEST_BURST))
    }

    fn has_unfired(&self) -> bool {
        false
    }

    fn each_table(&mut self, action: &mut dyn FnMut(&mut Table) -> Result<()>) -> Result<()> {
        self.view.with_table(action)
    }
}

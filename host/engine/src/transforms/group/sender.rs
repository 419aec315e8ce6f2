//! A grouping's half ahead of the shuffle: it finds each element's key and windows, and keeps only what is needed.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use dofn_model::{Bundle, BytesColumn, Element, Window, WindowFn};
use dofn_sandbox::Entry;
use dofn_telemetry::{Rejection, StepSpan};

use super::chunks::{self, Link};
use super::combiner::Caller;
use super::parts::{Outbox, Parts, Place};
use super::total::Total;
use super::{Spec, uses_of_lists};
use crate::keyed::bag;
use crate::run::{Halt, Outlet};
use crate::transforms::{Operator, Start};

pub(super) struct Sender {
    spec: Arc<Spec>,
    span: StepSpan,
    combiner: Option<Caller>,
    needs_text: bool,
    outbox: Outbox,
    /// Its number in the pool of outboxes that outlast a bundle, if the step has that.
    carries: Option<usize>,
    /// One for each function of a field: of the row in hand or, with a plugin, of each row that is waiting for it.
    totals: Vec<Total>,
    /// The rows that are waiting for a plugin, and what it gets of each.
    waiting: Vec<(Place, usize)>,
    values: BytesColumn,
}

/// Adds a row's totals and its trace to its part.
#[inline(always)]
fn count(spec: &Spec, parts: &mut Parts, part: usize, totals: &[Total], (input, row): (&Bundle, usize)) {
    for ((at, aggregate), own) in spec.aggregates_of_fields().zip(totals) {
        let value = input.values.get(row).unwrap_or_default();
        aggregate.function.add(&mut parts.totals[part * spec.aggregates.len() + at], own, value);
    }
    if let Some(context) = input.contexts.get(row).filter(|context| context.is_sampled()) {
        let link = Link { timestamp: input.timestamp(row), context: context.clone() };
        match parts.links.get_mut(part) {
            Some(links) => links.push(link),
            None => parts.links.set(part, vec![link]),
        }
    }
}

impl Sender {
    pub(super) async fn start(spec: Arc<Spec>, start: &Start<'_>) -> Result<Self> {
        Ok(Self {
            span: spec.span(),
            combiner: Caller::start(&spec, start).await?,
            needs_text: !spec.lists.is_empty() && uses_of_lists(start).0,
            outbox: Outbox::default(),
            carries: spec.carries().then(|| spec.pool.join()),
            spec,
            totals: Vec::new(),
            waiting: Vec::new(),
            values: BytesColumn::default(),
        })
    }

    /// Reads a row's fields, adds its totals to the sender's, and gives its windows.
    #[inline]
    fn read<'a>(
        &mut self,
        input: &'a Bundle,
        row: usize,
        known: &[usize],
        picked: &mut Vec<&'a str>,
    ) -> Result<(Window, u32), String> {
        let Spec { picker, aggregates, windowing, .. } = &*self.spec;
        if picker.is_empty() {
            if self.needs_text
                && !input.is_json
                && input.values.get(row).is_some_and(|value| str::from_utf8(value).is_err())
            {
                return Err(
                    "the value is not text, so a JSON list cannot hold it; let only plugins iterate the groups".into(),
                );
            }
        } else if !input.picked.recall(&input.values, row, known, picked) {
            picker.pick(input.values.get(row).ok_or("the element is a tombstone, which has no fields")?, picked)?;
        }
        for (function, field) in aggregates.iter().filter_map(|aggregate| Some((aggregate.function, aggregate.field?)))
        {
            self.totals.push(
                function.lift(picked[field]).map_err(|why| format!("the record's `{}` {why}", picker.name(field)))?,
            );
        }
        match (windowing.function, input.window(row)) {
            (WindowFn::Global, _) => Ok((Window::GLOBAL, 1)),
            (function, Window::GLOBAL) => {
                Ok(function.assign(input.timestamp(row).ok_or("the element has no event time")?))
            }
            (_, window) => Ok((window, 1)),
        }
    }

    /// Finds or makes each row's part, and gives the rows that fail.
    fn place(&mut self, input: &Bundle, port: usize, mut carried: Option<&mut Outbox>) -> Vec<(usize, String)> {
        let (spec, mut failures) = (self.spec.clone(), Vec::new());
        let (mut picked, mut buffer, known) = (Vec::new(), Vec::new(), input.picked.positions(&spec.picker));
        let (function, list) = (spec.windowing.function, spec.list_of_port.get(port).copied());
        let lifts = spec.combines_early() && !spec.has_idle_inputs;
        let functions = spec.aggregates_of_fields().count();
        for row in 0..input.len() {
            self.totals.truncate(self.waiting.len() * functions);
            let windows = match self.read(input, row, &known, &mut picked) {
                Ok(windows) if windows.1 > 0 => windows,
                other => {
                    failures.extend(other.err().map(|why| (row, why)));
                    continue;
                }
            };
            let (key, watermark) = (spec.group_by.key(input.keys.get(row), &picked, &mut buffer), input.watermark(row));
            // An element joins others only if no window that it is in, or would merge with, can have fired.
            let is_early = if let WindowFn::Sessions { .. } = function {
                watermark <= windows.0.start
            } else {
                watermark < windows.0.end
            };
            // Links must arrive in order, so a sampled element does not stay behind.
            let stays =
                carried.as_deref_mut().filter(|_| input.contexts.get(row).is_none_or(|context| !context.is_sampled()));
            let outbox = stays.unwrap_or(&mut self.outbox);
            let (place, is_new) = outbox.place(key, windows, watermark, (lifts && is_early).then_some(function));
            let (parts, part) = (&mut outbox.partitions[usize::from(place.partition)], place.part as usize);
            if is_new {
                parts.totals.extend(spec.aggregates.iter().map(|_| Total::Empty));
                if spec.has_idle_inputs || spec.windowing.expiry(windows.0.end) <= watermark {
                    parts.original_rows.set(part, parts.originals.len());
                    parts.originals.source.clone_from(&input.source);
                    parts.originals.push(Element { window: windows.0, ..input.get(row) });
                }
            }
            if let Some(list) = list {
                let is_json = input.is_json || !spec.picker.is_empty();
                parts.items.push_with(|out| chunks::frame_value(out, list, input.values.get(row), is_json));
            }
            match &spec.combiner {
                None => count(&spec, parts, part, &self.totals, (input, row)),
                Some(combiner) => {
                    self.values
                        .push(combiner.field.map_or(input.values.get(row), |field| Some(picked[field].as_bytes())));
                    self.waiting.push((place, row));
                }
            }
        }
        failures
    }

    /// Has the plugin fold each part's values, and gives the rows that it fails. Only the others count.
    async fn fold(&mut self, input: &Bundle, out: &mut Outlet<'_>) -> Result<Vec<Rejection>, Halt> {
        let Self { combiner: Some(combiner), waiting, outbox, spec, .. } = self else { return Ok(Vec::new()) };
        let mut order: Vec<usize> = (0..waiting.len()).collect();
        order.sort_by_key(|&at| waiting[at].0);
        let (values, mut runs) = (std::mem::take(&mut self.values), Bundle::default());
        self.values = BytesColumn::with_capacity(values.len(), values.bytes());
        runs.values = if order.is_sorted() { values } else { values.select(&order) };
        for (number, run) in (0_u32..).zip(order.chunk_by(|a, b| waiting[*a].0 == waiting[*b].0)) {
            run.iter().for_each(|_| runs.keys.push(Some(&number.to_le_bytes())));
        }
        let mut answers = combiner.call(Entry::Add, runs, out).await?;
        for run in answers.rows.chunk_by(|(a, _), (b, _)| waiting[order[*a]].0 == waiting[order[*b]].0) {
            let (Place { partition, part }, mut list) = (waiting[order[run[0].0]].0, Vec::new());
            run.iter().for_each(|(_, value)| bag::frame(&mut list, answers.values.get(*value).or(Some(&[]))));
            outbox.partitions[usize::from(partition)].items.put(part as usize, Some(&list));
        }
        for rejection in &mut answers.rejections {
            rejection.row = waiting[order[rejection.row]].1;
            rejection.context = input.contexts.get(rejection.row).cloned().or(rejection.context.take());
        }
        answers.rejections.sort_by_key(|rejection| rejection.row);
        let (mut rejections, functions) = (answers.rejections.iter().peekable(), spec.aggregates_of_fields().count());
        outbox.close();
        for (at, (Place { partition, part }, row)) in waiting.drain(..).enumerate() {
            let (parts, part) = (&mut outbox.partitions[usize::from(partition)], part as usize);
            match rejections.next_if(|rejection| rejection.row == row) {
                Some(_) => parts.parts[part].elements -= 1,
                None => count(spec, parts, part, &self.totals[at * functions..][..functions], (input, row)),
            }
        }
        Ok(answers.rejections)
    }
}

#[async_trait(?Send)]
impl Operator for Sender {
    async fn process(&mut self, input: &Bundle, out: &mut Outlet<'_>) -> Result<(), Halt> {
        let mut carried = self.carries.and_then(|sender| self.spec.pool.take(sender, out));
        for outbox in carried.iter_mut().chain([&mut self.outbox]) {
            outbox.partitions.resize_with(out.partitions(), Parts::default);
        }
        let failures = self.place(input, out.port(), carried.as_mut());
        if let Some((sender, carried)) = self.carries.zip(carried) {
            self.spec.pool.give_back(sender, carried, &self.spec.aggregates, out).await?;
        }
        let mut rejections = self.fold(input, out).await?;
        rejections.extend(
            failures.into_iter().map(|(row, why)| out.recorder().reject(&self.span, input, row, None, why.into())),
        );
        rejections.sort_by_key(|rejection| rejection.row);
        out.deliver(input, &[], rejections).await?;
        self.outbox.send(&self.spec.aggregates, out).await
    }

    async fn flush(&mut self, out: &mut Outlet<'_>) -> Result<(), Halt> {
        self.spec.pool.send_all(&self.spec.aggregates, out).await
    }
}

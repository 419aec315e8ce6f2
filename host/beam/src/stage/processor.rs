//! Takes one bundle's input from the runner, and pushes it through a stage.

use std::cell::{RefCell, RefMut};
use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use dofn_model::Bundle;
use dofn_telemetry::Recorder;

use super::sink::Sink;
use super::source::Entrance;
use super::step::Step;
use super::{Stage, Work};
use crate::proto::{CacheToken, Data, Elements, MonitoringInfo, Timers};
use crate::worker::{Inbound, Lines, metrics};

pub(super) struct Processor {
    /// One for each of the stage's nodes. Each is borrowed while its outputs are pushed on.
    operators: Vec<RefCell<Operator>>,
    recorder: Recorder,
}

enum Operator {
    Source(Entrance),
    Pass,
    Step(Box<Step>),
    Sink(Sink),
}

/// One bundle on its way.
pub(super) struct Run<'a> {
    stage: &'a Stage,
    operators: &'a [RefCell<Operator>],
    pub lines: Lines,
    pub recorder: &'a mut Recorder,
    /// The elements in each output of each node.
    counts: Vec<Vec<usize>>,
}

impl Processor {
    pub(super) fn new(stage: &Stage) -> Result<Self> {
        let operator = |(at, node): (usize, &super::Node)| {
            anyhow::Ok(RefCell::new(match &node.work {
                Work::Source(_) => Operator::Source(Entrance::new(stage.first_names(at))),
                Work::Pass => Operator::Pass,
                Work::Step(plan) => Operator::Step(Step::start(plan, at, &stage.host)?.into()),
                Work::Sink(sink) => Operator::Sink(sink.clone()),
            }))
        };
        let operators = stage.nodes.iter().enumerate().map(operator).collect::<Result<_>>()?;
        Ok(Self { operators, recorder: Recorder::new(&stage.host.tracing) })
    }

    pub(super) fn process(
        &mut self,
        stage: &Stage,
        lines: Lines,
        tokens: &[CacheToken],
    ) -> Result<Vec<MonitoringInfo>> {
        let counts = stage.nodes.iter().map(|node| vec![0; node.outputs.len()]).collect();
        let mut run = Run { stage, operators: &self.operators, lines, recorder: &mut self.recorder, counts };
        let result = run.read(tokens).and_then(|()| run.finish());
        // The spans of a bundle that failed say why.
        stage.host.guest_threads.block_on(self.recorder.flush());
        result
    }

    pub(super) async fn tear_down(self) {
        for operator in self.operators {
            if let Operator::Step(step) = operator.into_inner() {
                step.tear_down().await;
            }
        }
    }
}

impl<'a> Run<'a> {
    fn operator(&self, node: usize) -> Result<RefMut<'a, Operator>> {
        self.operators[node].try_borrow_mut().ok().context("the stage's transforms are in a circle")
    }

    /// Until each source and each family of timers has had its last part.
    fn read(&mut self, tokens: &[CacheToken]) -> Result<()> {
        let (nodes, mut open) = (&self.stage.nodes, HashSet::new());
        for at in 0..nodes.len() {
            match &mut *self.operator(at)? {
                Operator::Source(_) => drop(open.insert((at, String::new()))),
                Operator::Step(step) => {
                    step.begin(self.lines.state.clone(), tokens);
                    open.extend(step.plan.families().map(|(family, ..)| (at, family)));
                }
                Operator::Pass | Operator::Sink(_) => {}
            }
        }
        while !open.is_empty() {
            let (transform, family, bytes, is_last) = match self.lines.receive()? {
                Inbound::Data(it) => (it.transform_id, String::new(), it.data, it.is_last),
                Inbound::Timers(it) => (it.transform_id, it.timer_family_id, it.timers, it.is_last),
            };
            let at =
                nodes.iter().position(|node| node.id == transform).filter(|&at| open.contains(&(at, family.clone())));
            let at = at.with_context(|| format!("the runner has sent data that `{transform}` does not wait for"))?;
            match (&mut *self.operator(at)?, &nodes[at].work) {
                (Operator::Source(entrance), Work::Source(source)) => {
                    source.decode(&bytes, |batch| {
                        let bundle = entrance.admit(batch, self.recorder);
                        self.emit(at, 0, &bundle.into())
                    })?;
                }
                (Operator::Step(step), _) => step.fire(&family, &bytes, self)?,
                _ => {}
            }
            if is_last {
                open.remove(&(at, family));
            }
        }
        Ok(())
    }

    /// Passes a bundle to all that read one of a node's outputs.
    pub(super) fn emit(&mut self, node: usize, output: usize, bundle: &Arc<Bundle>) -> Result<()> {
        let (stage, Some(count)) = (self.stage, self.counts[node].get_mut(output)) else { return Ok(()) };
        *count += bundle.len();
        for &reader in stage.readers_of(node, output).iter().filter(|_| !bundle.is_empty()) {
            match &mut *self.operator(reader)? {
                Operator::Source(_) => {}
                Operator::Pass => self.emit(reader, 0, bundle)?,
                Operator::Step(step) => step.process(bundle, self)?,
                Operator::Sink(sink) => sink.write(bundle, |bytes| {
                    self.lines.send(Elements { data: vec![self.data(reader, bytes)], timers: Vec::new() })
                })?,
            }
        }
        stage.host.guest_threads.block_on(self.recorder.flush_if_full());
        Ok(())
    }

    /// With no bytes, it is the last.
    fn data(&self, sink: usize, bytes: Vec<u8>) -> Data {
        let (instruction_id, transform_id) = (self.lines.instruction.clone(), self.stage.nodes[sink].id.clone());
        Data { instruction_id, transform_id, is_last: bytes.is_empty(), data: bytes.into() }
    }

    /// With no bytes, it is the last.
    pub(super) fn timers(&self, step: usize, timer_family_id: String, bytes: Vec<u8>) -> Timers {
        let Data { instruction_id, transform_id, data, is_last } = self.data(step, bytes);
        Timers { instruction_id, transform_id, timer_family_id, timers: data, is_last }
    }

    fn finish(&mut self) -> Result<Vec<MonitoringInfo>> {
        let (mut last, mut infos) = (Elements::default(), Vec::new());
        for (at, node) in self.stage.nodes.iter().enumerate() {
            match &mut *self.operator(at)? {
                Operator::Step(step) => {
                    infos.extend(step.finish(self)?);
                    last.timers.extend(step.plan.families().map(|(family, ..)| self.timers(at, family, Vec::new())));
                }
                Operator::Sink(sink) => {
                    last.data.extend(Some(self.data(at, sink.take())).filter(|rest| !rest.is_last));
                    last.data.push(self.data(at, Vec::new()));
                    continue;
                }
                Operator::Source(_) => continue,
                Operator::Pass => {}
            }
            let outputs = node.outputs.iter().zip(&self.counts[at]);
            infos.extend(outputs.filter_map(|(id, &count)| Some(metrics::element_count(id.as_ref()?, count))));
        }
        self.lines.send(last).map(|()| infos)
    }
}

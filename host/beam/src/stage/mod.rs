//! A stage: the transforms that a runner has fused, and sends bundles to.
//!
//! A [`Stage`] is the plan, which all its bundles share. A bundle runs on a [`Processor`], which has an instance of each
//! plugin and is used again if the bundle succeeds. Elements are in columns from the source to the sinks.

mod cells;
mod needs;
mod plan;
mod processor;
mod sink;
mod source;
mod step;
mod timers;
mod views;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};

use self::plan::StepPlan;
use self::processor::Processor;
use self::sink::Sink;
use self::source::Source;
use crate::Host;
use crate::coders::Frame;
use crate::host::lock;
use crate::proto::{
    self, CacheToken, MonitoringInfo, PTransform, ParDoPayload, ProcessBundleDescriptor, RemoteGrpcPort,
};
use crate::spec::{MAIN_INPUT, Spec};
use crate::worker::{self, Lines, Worker};

/// Elements pass from one to the next by calls, so this bounds the stack.
const MAX_TRANSFORMS: usize = 200;

pub(crate) struct Stage {
    host: Arc<Host>,
    pub data_address: String,
    pub state_address: Option<String>,
    nodes: Vec<Node>,
    /// The nodes that read each collection.
    readers: HashMap<String, Vec<usize>>,
    idle: Mutex<Vec<Processor>>,
}

struct Node {
    id: String,
    /// The collection that each of its outputs is, if any.
    outputs: Vec<Option<String>>,
    work: Work,
    /// Its name and the shuffle before it, if it is part of a step.
    names: Option<(String, Option<String>)>,
}

enum Work {
    Source(Source),
    /// A flatten, or the pairing of elements with their keys, which only changes how they are written.
    Pass,
    Step(Arc<StepPlan>),
    Sink(Sink),
}

impl Stage {
    pub(crate) fn new(descriptor: &ProcessBundleDescriptor, worker: &Worker) -> Result<Self> {
        ensure!(descriptor.transforms.len() <= MAX_TRANSFORMS, "a stage can have at most {MAX_TRANSFORMS} transforms");
        let mut stage = Self {
            host: worker.host.clone(),
            data_address: String::new(),
            state_address: None,
            nodes: Vec::new(),
            readers: HashMap::new(),
            idle: Mutex::default(),
        };
        for (id, transform) in &descriptor.transforms {
            let added = stage.add(id, transform, descriptor, worker);
            added.with_context(|| format!("cannot run the transform `{}`", transform.unique_name))?;
        }
        Ok(stage)
    }

    fn add(&mut self, id: &str, transform: &PTransform, all: &ProcessBundleDescriptor, worker: &Worker) -> Result<()> {
        let function = transform.spec.as_ref().context("it has no spec")?;
        let outputs = transform.outputs.values().cloned().map(Some).collect();
        let mut node = Node { id: id.into(), outputs, work: Work::Pass, names: None };
        let mut inputs: Vec<_> = transform.inputs.values().collect();
        match function.urn.as_str() {
            "beam:runner:source:v1" => {
                inputs.clear();
                node.work = Work::Source(Source::new(self.port(function.read()?, all)?));
            }
            "beam:runner:sink:v1" => {
                node.work = Work::Sink(Sink::new(self.port(function.read()?, all)?, worker.carries_metadata)?)
            }
            "beam:transform:flatten:v1" => {}
            proto::PAR_DO => {
                let payload: ParDoPayload = function.read()?;
                let spec = Spec::from_proto(payload.do_fn.as_ref().context("it has no DoFn")?)?;
                inputs = transform.inputs.get(MAIN_INPUT).into_iter().collect();
                node.names = Some((spec.name.clone(), spec.after_shuffle.clone()));
                if !spec.config.is_null() {
                    let step = StepPlan::new(id, spec, transform, all, worker)?;
                    node.outputs = step.tags().map(|tag| transform.outputs.get(tag).cloned()).collect();
                    node.work = Work::Step(step.into());
                }
                if !(payload.state_specs.is_empty() && payload.side_inputs.is_empty()) {
                    let address = worker::url(all.state_api_service_descriptor.clone());
                    self.state_address = Some(address.context("the runner has named no state service")?);
                }
            }
            other => bail!("it is a `{other}`, and a dofn worker runs only plugins"),
        }
        inputs.into_iter().for_each(|input| self.readers.entry(input.clone()).or_default().push(self.nodes.len()));
        self.nodes.push(node);
        Ok(())
    }

    fn port(&mut self, port: RemoteGrpcPort, all: &ProcessBundleDescriptor) -> Result<Frame> {
        let address = worker::url(port.api_service_descriptor).context("it has no address")?;
        ensure!(self.data_address.is_empty() || self.data_address == address, "its stage has two data services");
        self.data_address = address;
        Frame::find(&all.coders, &port.coder_id)
    }

    fn readers_of(&self, node: usize, output: usize) -> &[usize] {
        let collection = self.nodes[node].outputs.get(output).and_then(Option::as_ref);
        collection.and_then(|id| self.readers.get(id)).map_or(&[], Vec::as_slice)
    }

    /// The names of the first step after a source.
    fn first_names(&self, source: usize) -> Option<&(String, Option<String>)> {
        let next = |&node: &usize| self.readers_of(node, 0).first().copied();
        std::iter::successors(Some(source), next)
            .take(self.nodes.len())
            .find_map(|node| self.nodes[node].names.as_ref())
    }

    /// Runs one bundle to its end, and gives its metrics.
    pub(crate) fn process(&self, lines: Lines, tokens: &[CacheToken]) -> Result<Vec<MonitoringInfo>> {
        let idle = lock(&self.idle).pop();
        let mut processor = idle.map_or_else(|| Processor::new(self), Ok)?;
        let metrics = processor.process(self, lines, tokens)?;
        lock(&self.idle).push(processor);
        Ok(metrics)
    }

    pub(crate) async fn tear_down(&self) {
        let idle = std::mem::take(&mut *lock(&self.idle));
        futures::future::join_all(idle.into_iter().map(Processor::tear_down)).await;
    }
}

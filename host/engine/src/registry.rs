//! The transforms that a pipeline can name.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use dofn_model::pipeline::{Error, Node, Step, schema, suggest};
use schemars::JsonSchema;
use serde_json::Value;

use crate::keyed::Keyed;
use crate::plan::{Collection, Gates, PlannedSource, PlannedStep, SourceConfig};
use crate::transforms::{self, Relayed, SideInput, Transform};
use crate::{Plugins, Sink, Source};

/// What a step is made from.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    /// The step as the pipeline file has it.
    pub step: &'a Step,
    /// Its config, without the keys that the engine reads for every step of its sort.
    pub config: &'a Node,
    /// What is known of its inputs together.
    pub(crate) input: &'a Collection,
    /// The steps before it.
    pub(crate) earlier: &'a [PlannedStep],
    pub(crate) gates: &'a Gates,
    pub(crate) folder: &'a Path,
    pub(crate) plugins: &'a Plugins,
    pub(crate) common: &'a RefCell<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl Setup<'_> {
    /// The folder that the step's paths are relative to.
    pub fn folder(&self) -> &Path {
        self.folder
    }

    /// The pipeline's one `T`, through which the steps of a connector work together.
    pub fn common<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let mut all = self.common.borrow_mut();
        all.iter().find_map(|known| known.clone().downcast().ok()).unwrap_or_else(|| {
            let first = Arc::<T>::default();
            all.push(first.clone());
            first
        })
    }

    /// A path from the step's config.
    pub fn path(&self, path: &str) -> PathBuf {
        self.folder.join(path)
    }
}

/// A step's part in the graph.
#[derive(Clone)]
pub(crate) enum Role {
    Source(PlannedSource),
    Transform(Arc<dyn Transform>),
    /// Ends one stage and starts another.
    Shuffle,
    /// Ends one stage, and starts another that is partitioned among the workers.
    Keyed(Arc<dyn Keyed>),
    /// Ends one stage, runs its elements in a pool, and starts another with the results.
    Relayed(Arc<Relayed>),
    Sink(Arc<dyn Sink>),
}

impl Role {
    pub(crate) fn transform(&self) -> Option<&dyn Transform> {
        match self {
            Self::Transform(transform) => Some(&**transform),
            Self::Keyed(keyed) => Some(&**keyed),
            Self::Relayed(relayed) => Some(&**relayed),
            _ => None,
        }
    }

    pub(crate) fn keyed(&self) -> Option<&dyn Keyed> {
        if let Self::Keyed(keyed) = self { Some(&**keyed) } else { None }
    }

    pub(crate) fn starts_stage(&self) -> bool {
        matches!(self, Self::Source(_) | Self::Shuffle | Self::Keyed(_) | Self::Relayed(_))
    }

    pub(crate) fn concurrency(&self) -> Option<usize> {
        self.transform()?.concurrency()
    }

    /// Whether it may be so slow that its sources should send it little at a time.
    pub(crate) fn sets_pace(&self) -> bool {
        matches!(self, Self::Relayed(_)) || self.keyed().is_some_and(Keyed::sets_pace)
    }

    /// The queues in which other stages' elements wait for it.
    pub(crate) fn inlets(&self, workers: usize) -> usize {
        match self {
            Self::Source(_) | Self::Transform(_) => 0,
            Self::Shuffle | Self::Relayed(_) | Self::Sink(_) => 1,
            Self::Keyed(keyed) => keyed.partitions(workers),
        }
    }
}

type Factory = Box<dyn Fn(&Setup<'_>) -> Result<Role, Error> + Send + Sync>;

/// One `type` of step.
pub struct StepType {
    make: Factory,
    config: Vec<fn() -> Value>,
}

impl StepType {
    /// Says, for the [schema](Registry::schema), that its `config` has the keys of `T`.
    pub fn takes<T: JsonSchema>(&mut self) -> &mut Self {
        self.config.push(schema::of::<T>);
        self
    }
}

/// Maps each `type` to the function that checks a step's config and makes the step.
pub struct Registry {
    factories: BTreeMap<&'static str, StepType>,
    /// For the steps that `side_inputs` stands for, which no file names.
    side_input: Factory,
}

/// Has the engine's own transforms, and no connector.
impl Default for Registry {
    fn default() -> Self {
        let side_input: Factory = Box::new(|setup| Ok(Role::Keyed(Arc::new(SideInput::new(setup)?))));
        let mut registry = Self { factories: BTreeMap::new(), side_input };
        transforms::register(&mut registry);
        registry
    }
}

impl Registry {
    /// Adds a type of source.
    pub fn source<S: Source + 'static>(
        &mut self,
        kind: &'static str,
        make: impl Fn(&Setup<'_>) -> Result<S, Error> + Send + Sync + 'static,
    ) -> &mut StepType {
        self.add(kind, move |setup| PlannedSource::new(setup, |setup| Ok(Arc::new(make(setup)?))).map(Role::Source))
            .takes::<SourceConfig>()
    }

    /// Adds a type of sink.
    pub fn sink<S: Sink + 'static>(
        &mut self,
        kind: &'static str,
        make: impl Fn(&Setup<'_>) -> Result<S, Error> + Send + Sync + 'static,
    ) -> &mut StepType {
        self.add(kind, move |setup| Ok(Role::Sink(Arc::new(make(setup)?))))
    }

    pub(crate) fn transform<T: Transform + 'static>(
        &mut self,
        kind: &'static str,
        make: fn(&Setup<'_>) -> Result<T, Error>,
    ) -> &mut StepType {
        self.add(kind, move |setup| Ok(Role::Transform(Arc::new(make(setup)?))))
    }

    pub(crate) fn keyed<K: Keyed + 'static>(
        &mut self,
        kind: &'static str,
        make: fn(&Setup<'_>) -> Result<K, Error>,
    ) -> &mut StepType {
        self.add(kind, move |setup| Ok(Role::Keyed(Arc::new(make(setup)?))))
    }

    pub(crate) fn add(
        &mut self,
        kind: &'static str,
        make: impl Fn(&Setup<'_>) -> Result<Role, Error> + Send + Sync + 'static,
    ) -> &mut StepType {
        self.factories.entry(kind).insert_entry(StepType { make: Box::new(make), config: Vec::new() }).into_mut()
    }

    /// The JSON Schema of a pipeline file with its types.
    pub fn schema(&self) -> Value {
        schema::pipeline(
            self.factories.iter().map(|(&kind, own)| (kind, own.config.iter().map(|part| part()).collect())),
        )
    }

    pub(crate) fn factory(&self, step: &Step) -> Result<&Factory, Error> {
        if step.is_side_input() {
            return Ok(&self.side_input);
        }
        self.factories.get(step.kind.as_str()).map(|own| &own.make).ok_or_else(|| {
            let known = self.factories.keys().copied().chain(["chain", "composite"]);
            Error::new(step.line, format!("unknown type `{}`; {}", step.kind, suggest(&step.kind, known)))
        })
    }
}

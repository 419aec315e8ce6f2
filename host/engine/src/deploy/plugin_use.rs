//! A plugin as the pipeline names it, with the settings that one step gives it and every version after it.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use dofn_model::pipeline::{Error, Node};
use dofn_sandbox::{Description, Limits, StepSettings};
use serde_json::{Map, Value};
use xxhash_rust::xxh3::xxh3_64;

use super::History;
use crate::Setup;
use crate::keyed::Shape;
use crate::plugins::Loaded;

pub(crate) type Params = Option<Map<String, Value>>;

pub(crate) struct PluginUse {
    /// What the step was planned for.
    pub description: Description,
    pub settings: StepSettings,
    pub(super) path: PathBuf,
    pub(super) params: String,
    /// Until the job takes it.
    pub(super) first: Mutex<Option<Loaded>>,
    history: Mutex<History>,
}

impl PluginUse {
    /// `config` is the mapping that the other arguments were read from.
    pub(crate) fn new(
        setup: &Setup<'_>,
        config: &Node,
        plugin: &str,
        params: Params,
        limits: Limits,
    ) -> Result<Self, Error> {
        limits.check().map_err(|cause| config.error_in("limits", cause))?;
        let path = if dofn_oci::is_reference(plugin) { plugin.into() } else { setup.path(plugin) };
        let loaded = setup.plugins.load_with_copy(&path, &limits);
        let loaded = loaded.map_err(|error| config.error_in("plugin", format!("{error:#}")))?;
        let params = Value::Object(params.unwrap_or_default()).to_string();
        Ok(Self {
            description: loaded.plugin.description.clone(),
            settings: StepSettings {
                name: setup.step.name.as_str().into(),
                limits,
                grants: Arc::default(),
                is_pooled: false,
            },
            history: History::new(&loaded, xxh3_64(format!("{plugin}\n{params}").as_bytes())).into(),
            first: Some(loaded).into(),
            path,
            params,
        })
    }

    pub(crate) fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds what tells whether the plugin can read bytes that it stored before.
    pub(crate) fn shape(&self, shape: Shape) -> Shape {
        let Description { name, state_version, .. } = &self.description;
        shape.with(NAME_SETTING, name).with("plugin's state version", state_version)
    }
}

/// What a [`Shape`] calls the plugin's name.
pub(super) const NAME_SETTING: &str = "plugin";

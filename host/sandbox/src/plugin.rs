//! Loading a plugin: is it one, which form does it have, and what does it say of itself?

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use dofn_telemetry::{Identity, Printable};
use sha2::{Digest, Sha256};
use wasmtime::component::{Component, InstancePre};

use crate::bindings::{bundle, bundle_timers, combiner, element, element_timers, lifecycle};
use crate::call::Uptime;
use crate::guest::Guest;
use crate::{Conditions, Kind, Limits, Need, Sandbox, instance, needs};

const CONTRACT: &str = "dofn:plugin@0.1";
/// The largest `.wasm` file that a driver should read.
pub const MAX_FILE_SIZE: usize = 512 << 20;
const MAX_NAME: usize = 200;

/// A compiled plugin.
pub struct Plugin {
    /// What it says of itself.
    pub description: Description,
    /// What its work is attributed to.
    pub identity: Arc<Identity>,
    /// The size of its file.
    pub size: usize,
    /// The interfaces that it imports.
    pub imports: Vec<String>,
    /// The interfaces that it exports.
    pub exported: Vec<String>,
    pub(crate) exports: Exports,
}

/// What a plugin says of itself, checked.
#[derive(Clone, Debug)]
pub struct Description {
    /// Its name.
    pub name: String,
    /// Its version.
    pub version: String,
    /// The media type of the values that it reads, or empty.
    pub input: String,
    /// The tags of its outputs other than the main one.
    pub outputs: Vec<String>,
    /// What it needs from the host.
    pub needs: Vec<Need>,
    /// Changes when it can no longer read the state that it wrote before.
    pub state_version: u32,
}

impl Description {
    /// Whether it has a need of such a kind.
    pub fn needs(&self, is_wanted: impl Fn(Kind) -> bool) -> bool {
        self.needs.iter().any(|need| is_wanted(need.kind))
    }

    /// Whether it fails by itself any element that is not JSON.
    pub fn reads_json(&self) -> bool {
        self.input == "application/json"
    }
}

/// Which export a plugin takes its elements through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Packed in columns.
    Bundle,
    /// One at a time.
    Element,
}

pub(crate) struct Exports {
    pub component: InstancePre<Guest>,
    pub lifecycle: lifecycle::GuestIndices,
    pub process: ProcessExport,
    pub uptime: Uptime,
    pub conditions: Conditions,
}

pub(crate) enum ProcessExport {
    Bundle(bundle::GuestIndices, Option<bundle_timers::GuestIndices>, Option<combiner::GuestIndices>),
    Element(element::GuestIndices, Option<element_timers::GuestIndices>),
}

impl ProcessExport {
    fn check(&self, description: &Description) -> Result<()> {
        let (has_timers, has_combiner) = match self {
            Self::Bundle(_, timers, combiner) => (timers.is_some(), combiner.is_some()),
            Self::Element(_, timers) => (timers.is_some(), false),
        };
        ensure!(has_timers || !description.needs(Kind::is_timer), "it has timers, but no export for them to call");
        let is_combiner = description.needs(|kind| kind == Kind::Combiner);
        ensure!(has_combiner || !is_combiner, "it says that it is a combiner, but does not export `combiner`");
        Ok(())
    }
}

impl Plugin {
    /// Compiles a `.wasm` file, or says what it is instead of a plugin. It runs within `limits` to describe itself.
    pub async fn load(sandbox: &Sandbox, bytes: &[u8], limits: &Limits) -> Result<Self> {
        match bytes {
            [] => bail!("it is empty"),
            [0, b'a', b's', b'm', _, _, 0, 0, ..] => {
                bail!(
                    "it is a core WebAssembly module, not a component; build it with `dofn build` or for wasm32-wasip2"
                )
            }
            [0, b'a', b's', b'm', ..] => {}
            _ => bail!("it is not WebAssembly; a plugin is a .wasm component or a source folder"),
        }
        let component = Component::from_binary(&sandbox.engine, bytes)
            .map_err(|error| anyhow!("it is not a valid WebAssembly component: {}", error.root_cause()))?;
        let exports = link(sandbox, &component)?;
        let description = check(instance::describe(&exports, limits).await?)?;
        exports.process.check(&description)?;
        let imports = component.component_type().imports(&sandbox.engine).map(|(name, _)| name.into()).collect();
        let exported = component.component_type().exports(&sandbox.engine).map(|(name, _)| name.into()).collect();
        let (name, version) = (description.name.clone(), description.version.clone());
        let identity = Arc::new(Identity { name, version, digest: digest_of(bytes) });
        Ok(Self { description, identity, size: bytes.len(), imports, exported, exports })
    }

    /// Which export it takes its elements through.
    pub fn form(&self) -> Form {
        match self.exports.process {
            ProcessExport::Bundle(..) => Form::Bundle,
            ProcessExport::Element(..) => Form::Element,
        }
    }
}

/// The digest of a plugin's file.
pub fn digest_of(wasm: &[u8]) -> String {
    Sha256::digest(wasm).iter().fold("sha256:".into(), |digest, byte| format!("{digest}{byte:02x}"))
}

fn link(sandbox: &Sandbox, component: &Component) -> Result<Exports> {
    if component.get_export_index(None, "dofn:plugin/lifecycle@0.1.0").is_none() {
        let shape = component.component_type();
        let exports: Vec<&str> = shape.exports(&sandbox.engine).map(|(name, _)| name).take(8).collect();
        let exports = if exports.is_empty() { "nothing".into() } else { exports.join(", ") };
        bail!(
            "it is a component for another contract: it exports {exports}, and a plugin exports {CONTRACT}'s lifecycle"
        );
    }
    let component = sandbox.linker.instantiate_pre(component).map_err(|error| {
        anyhow!("it is a component for another contract: it needs more than {CONTRACT} and WASI 0.2 give: {error:#}")
    })?;
    let process = bundle::GuestIndices::new(&component)
        .map(|bundle| {
            let timers = bundle_timers::GuestIndices::new(&component).ok();
            ProcessExport::Bundle(bundle, timers, combiner::GuestIndices::new(&component).ok())
        })
        .or_else(|_| {
            let timers = element_timers::GuestIndices::new(&component).ok();
            element::GuestIndices::new(&component).map(|element| ProcessExport::Element(element, timers))
        })
        .map_err(|_| anyhow!("it is a component for another contract: it exports neither `bundle` nor `element`"))?;
    let lifecycle = lifecycle::GuestIndices::new(&component).map_err(mismatch)?;
    Ok(Exports {
        component,
        lifecycle,
        process,
        uptime: sandbox.uptime.clone(),
        conditions: sandbox.conditions.clone(),
    })
}

pub(crate) fn mismatch(error: wasmtime::Error) -> anyhow::Error {
    anyhow!("it is a component for another contract: its exports differ from {CONTRACT}'s: {error:#}")
}

fn check(said: lifecycle::Description) -> Result<Description> {
    let lifecycle::Description { name, version, input, outputs, needs, state_version } = said;
    let is_label = |text: &String| text.len() <= MAX_NAME && !text.contains(char::is_control);
    ensure!(
        !name.is_empty() && [&name, &version, &input].into_iter().all(is_label),
        "its description needs a name, and its name, version and input must each be one line of at most {MAX_NAME} bytes"
    );
    ensure!(outputs.len() <= u8::MAX.into(), "it has more than {} tagged outputs", u8::MAX);
    let mut seen = HashSet::new();
    for tag in &outputs {
        let is_word = tag.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        ensure!(
            is_word && (1..=MAX_NAME).contains(&tag.len()) && seen.insert(tag),
            "its output `{}` is repeated, or is not made of letters, digits, `_` and `-`",
            Printable(&format!("{tag:.MAX_NAME$}"))
        );
    }
    Ok(Description { name, version, input, outputs, needs: needs::check(needs)?, state_version })
}

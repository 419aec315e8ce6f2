//! The expansion service: checks a step, and turns it into `ParDo`s.

mod config;
mod graph;

use anyhow::{Context, Result, bail, ensure};
use dofn_engine::DoFnConfig;
use dofn_model::WindowFn;
use dofn_model::pipeline::suggest;
use dofn_sandbox::{Description, Kind, Need};
use prost_types::value::Kind as OptionValue;

use self::graph::{Graph, Input};
use crate::coders::Coder;
use crate::proto::{
    Components, DiscoverSchemaTransformResponse, ExpansionRequest, ExpansionResponse, Map, PCollection,
    SchemaTransformConfig, component,
};
use crate::spec::{MAIN_INPUT, MAIN_OUTPUT, Spec};
use crate::windows::Windows;
use crate::{Environment, Host};

const IDENTIFIER: &str = "beam:schematransform:dofn:wasm_dofn:v1";
const STATEFUL: &str = "beam:requirement:pardo:stateful:v1";

pub(crate) fn discover() -> DiscoverSchemaTransformResponse {
    let config = SchemaTransformConfig {
        config_schema: Some(config::schema()),
        input_pcollection_names: vec![MAIN_INPUT.into()],
        output_pcollection_names: vec![MAIN_OUTPUT.into()],
        description: "Runs a dofn plugin, which is a DoFn compiled to WebAssembly, on each element.".into(),
    };
    DiscoverSchemaTransformResponse { schema_transform_configs: [(IDENTIFIER.into(), config)].into() }
}

pub(crate) struct Expander<'a> {
    pub host: &'a Host,
    pub environment: &'a Environment,
    /// Only if the workers will be this host's can it tell what they grant.
    pub checks_grants: bool,
    pub reads_files: bool,
}

impl Expander<'_> {
    pub(crate) fn expand(&self, request: ExpansionRequest) -> Result<ExpansionResponse> {
        let transform = request.transform.as_ref().context("the request has no transform")?;
        let payload = transform.spec.as_ref().context("the transform has no spec")?;
        ensure!(payload.urn == "beam:expansion:payload:schematransform:v1", "`{}` is no schema transform", payload.urn);
        let spec = self.read_spec(&payload.read()?, &transform.unique_name);
        let spec = spec.with_context(|| format!("in `{}`", transform.unique_name))?;
        self.expand_step(&spec, request).with_context(|| format!("in the step `{}`", spec.name))
    }

    fn expand_step(&self, spec: &Spec, request: ExpansionRequest) -> Result<ExpansionResponse> {
        let config = DoFnConfig::read(&spec.config.clone().into())?;
        let plugin = self.host.load(spec, &config)?;
        if self.checks_grants {
            self.host.grant(spec, &config, &plugin)?;
        }
        let description = &plugin.description;
        check_plugin(spec, description)?;
        let is_stateful = description.needs(Kind::is_keyed);
        if is_stateful && splits_keys(&request) {
            bail!("with several workers, Python's direct runner mixes up a key's state; set --direct_num_workers=1");
        }

        let ExpansionRequest { components, transform, namespace, mut requirements, .. } = request;
        let (components, mut transform) = (components.unwrap_or_default(), transform.unwrap_or_default());
        let (main, sides) = find_inputs(&components, &transform.inputs, description)?;
        if is_stateful && matches!(main.windows.function, Some(WindowFn::Sessions { .. })) {
            bail!("state cannot be kept in sessions, which merge; window its input again first");
        }
        let mut graph = Graph::new(components, namespace, &transform.unique_name, self.environment);
        (transform.outputs, transform.spec) = (graph.add_step(spec, description, &main, &sides)?, None);
        requirements.extend(is_stateful.then(|| STATEFUL.into()));
        let components = graph.finish(&mut transform);
        Ok(ExpansionResponse {
            components: Some(components),
            transform: Some(transform),
            requirements,
            error: "".into(),
        })
    }
}

fn splits_keys(request: &ExpansionRequest) -> bool {
    let options = request.pipeline_options.as_ref();
    match options.and_then(|options| options.fields.get("beam:option:direct_num_workers:v1")?.kind.as_ref()) {
        Some(OptionValue::StringValue(count)) => count != "1",
        Some(OptionValue::NumberValue(count)) => *count != 1.0,
        _ => false,
    }
}

fn check_plugin(spec: &Spec, description: &Description) -> Result<()> {
    if description.needs(|kind| kind == Kind::Combiner) {
        bail!("the plugin is a combiner, and on Beam only a DoFn can run");
    } else if description.needs(|kind| kind == Kind::Group) {
        bail!("the plugin iterates groups, which it cannot on Beam; there a group arrives as a JSON list");
    } else if description.needs(|kind| kind == Kind::ElementId) && spec.element_ids.is_none() {
        bail!(
            "the plugin asks for elements' ids, and a runner has none that survive a retry; set `element_ids` to \
             `content` if no two elements are equal, or else to `random`"
        );
    }
    let mut taken = vec![MAIN_OUTPUT];
    for tag in description.outputs.iter().chain(&spec.error_output) {
        ensure!(!taken.contains(&tag.as_str()), "two of its outputs would be called `{tag}`");
        taken.push(tag);
    }
    Ok(())
}

/// The main input is the one that no side input is called.
fn find_inputs<'a>(
    components: &Components,
    inputs: &Map<String>,
    description: &'a Description,
) -> Result<(Input, Vec<(&'a Need, Input)>)> {
    let input = |(name, id): (&String, &String)| {
        let read = || {
            let collection: PCollection = component(&components.pcollections, id)?;
            Coder::find(&components.coders, &collection.coder_id)
                .context("give it a type that all of Beam's SDKs have, such as bytes, a string, a pair or a row")?;
            let windows = Windows::of(&collection, &components.windowing_strategies, &components.coders)?;
            anyhow::Ok(Input { id: id.clone(), collection, windows })
        };
        read().with_context(|| format!("in its input `{name}`"))
    };
    let needs: Vec<_> = description.needs.iter().filter(|need| need.kind.is_side_input()).collect();
    let names = || needs.iter().map(|need| need.name.as_str());
    let others: Vec<_> = inputs.iter().filter(|(name, _)| !names().any(|side| side == *name)).collect();
    if let Some((extra, _)) = others.iter().find(|(name, _)| others.len() > 1 && *name != MAIN_INPUT) {
        bail!("its plugin has no side input `{extra}`; {}", suggest(extra, names()));
    }
    let main = input(*others.first().context("it has no main input")?)?;

    let side = |&need: &&'a Need| {
        let name = &need.name;
        let side = inputs.get_key_value(name).with_context(|| format!("the plugin needs the side input `{name}`"))?;
        let side = input(side)?;
        match side.windows.function {
            Some(WindowFn::Aligned { .. }) if main.windows.function == Some(WindowFn::Global) => {
                bail!("the side input `{name}` is in windows and the main input is not, so no window matches")
            }
            Some(WindowFn::Global | WindowFn::Aligned { .. }) => Ok((need, side)),
            _ => bail!("the side input `{name}` must be in the global window, or in fixed or sliding ones"),
        }
    };
    let sides = needs.iter().map(side).collect::<Result<_>>()?;
    Ok((main, sides))
}

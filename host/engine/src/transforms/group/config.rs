//! Reads the four grouping steps, which differ only in what they keep of an element and in their trigger.

use std::sync::Arc;

use dofn_model::pipeline::schema::OneOrMany;
use dofn_model::pipeline::{Error, Node};
use dofn_model::{Firing, Picker, Trigger, units};
use dofn_sandbox::{Kind, Limits};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::key::{GroupBy, label};
use super::total::Function;
use super::{Aggregate, Combiner, Grouping, Spec};
use crate::Setup;
use crate::deploy::{Params, PluginUse};
use crate::keyed::{Lateness, Shape};

const VALUES: &str = "values";

/// What all four take.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Common {
    #[serde(rename = "group_by")]
    #[schemars(with = "Option<OneOrMany<String>>")]
    _fields: Option<IgnoredAny>,
    drop_late: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Combine {
    /// Each field of the result, with its function.
    #[serde(rename = "combine")]
    #[schemars(with = "std::collections::BTreeMap<String, Shown<Shown<Function, Plugin>, Long>>")]
    _fields: Option<IgnoredAny>,
}

/// How a setting that has two forms looks. Beam YAML also spells the first as `{type: …}`.
#[derive(JsonSchema)]
#[schemars(untagged, description = "")]
#[expect(dead_code)]
enum Shown<A, B> {
    Short(A),
    Long(B),
    Typed { r#type: A },
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Batches {
    batch_size: std::num::NonZeroU64,
    #[serde(default, deserialize_with = "units::micros")]
    #[schemars(with = "Option<String>")]
    max_wait: Option<i64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Long {
    #[serde(rename = "fn")]
    #[schemars(with = "Shown<Function, Plugin>")]
    _function: IgnoredAny,
    value: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Plugin {
    plugin: String,
    params: Params,
    #[serde(default)]
    limits: Limits,
}

pub(crate) fn group_by_key(setup: &Setup<'_>) -> Result<Grouping, Error> {
    let (spec, rest) = common(setup)?;
    rest.read::<Nothing>()?;
    finish(one_list(setup, spec))
}

pub(crate) fn co_group_by_key(setup: &Setup<'_>) -> Result<Grouping, Error> {
    let (mut spec, rest) = common(setup)?;
    rest.read::<Nothing>()?;
    let unnamed = |line| Error::new(line, "its `input` is a map that names each, as in `{payments: P, accounts: A}`");
    let names = setup.step.inputs.iter().map(|input| input.label.clone().ok_or_else(|| unnamed(input.line)));
    let names = names.collect::<Result<Vec<_>, _>>()?;
    spec.lists = names.clone();
    spec.lists.dedup();
    let list = |name: &String| u8::try_from(spec.lists.iter().position(|known| known == name)?).ok();
    spec.list_of_port = names.iter().map(list).collect::<Option<_>>().ok_or(Error::new(0, "it has over 256 inputs"))?;
    finish(spec)
}

pub(crate) fn group_into_batches(setup: &Setup<'_>) -> Result<Grouping, Error> {
    let (mut spec, rest) = common(setup)?;
    let Batches { batch_size, max_wait } = rest.read()?;
    let firing = Some(Firing { count: Some(batch_size.get()), delay: max_wait });
    (spec.windowing.trigger, spec.windowing.accumulating) = (Trigger { early: firing, late: firing }, false);
    finish(Spec { makes_batches: true, ..one_list(setup, spec) })
}

pub(crate) fn combine(setup: &Setup<'_>) -> Result<Grouping, Error> {
    let (mut spec, mut rest) = common(setup)?;
    let own = rest.take(&["combine"])?;
    rest.read::<Nothing>()?;
    let fields = own.require("combine")?.entries().filter(|fields| !fields.is_empty());
    let wrong = || own.error_in("combine", "`combine` maps each field of the result to its `fn` and `value`");
    for (name, field) in fields.ok_or_else(wrong)? {
        add_aggregate(setup, &mut spec, name, field)?;
    }
    let described: Vec<_> = spec
        .aggregates
        .iter()
        .map(|it| (it.function, it.field.map(|field| spec.picker.name(field).to_string())))
        .collect();
    spec.shape = spec.shape.with("`combine`", described);
    if let Some(Combiner { plugin, field, .. }) = &spec.combiner {
        spec.shape = plugin.shape(spec.shape).with("plugin's `value`", field.map(|field| spec.picker.name(field)));
    }
    spec.shape = spec.shape.with("use of a plugin", spec.combiner.is_some());
    finish(spec)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Nothing {}

/// Reads what all four take, and gives the rest of the config.
fn common(setup: &Setup<'_>) -> Result<(Spec, Node), Error> {
    let mut rest = setup.config.clone();
    let own = rest.take(&["group_by", "drop_late"])?;
    let fields =
        own.get("group_by").map(|fields| fields.items().iter().map(Node::read).collect::<Result<Vec<String>, _>>());
    let (fields, windowing) = (fields.transpose()?, setup.input.one_windowing()?);
    let drop_late = own.read::<Common>()?.drop_late.unwrap_or(false);
    let mut picker = Picker::default();
    let spec = Spec {
        kind: setup.step.kind.clone(),
        name: setup.step.name.clone(),
        windowing,
        group_by: GroupBy::new(fields.as_deref(), &mut picker),
        picker,
        lists: Vec::new(),
        list_of_port: Vec::new(),
        aggregates: Vec::new(),
        combiner: None,
        makes_batches: false,
        has_moving_watermark: setup.input.has_moving_watermark,
        has_idle_inputs: setup.input.is_endless && setup.input.sources.len() > 1 && !windowing.is_global(),
        lateness: Lateness::of(setup.input, &windowing, drop_late),
        shape: Shape::default().with("windowing", windowing).with("`group_by`", &fields),
        fires_at_end: !setup.input.has_moving_watermark && !setup.input.is_endless,
        pool: Default::default(),
        result_fields: fields.unwrap_or(vec!["key".into()]),
    };
    Ok((spec, rest))
}

fn one_list(setup: &Setup<'_>, spec: Spec) -> Spec {
    Spec { lists: vec![VALUES.into()], list_of_port: vec![0; setup.step.inputs.len()], ..spec }
}

fn finish(mut spec: Spec) -> Result<Grouping, Error> {
    spec.result_fields.extend(spec.lists.iter().cloned());
    spec.result_fields.sort();
    if let Some([name, _]) = spec.result_fields.array_windows().find(|[name, next]| name == next) {
        return Err(Error::new(0, format!("its results would have two fields called `{name}`")));
    }
    spec.shape = spec.shape.with("inputs' names", &spec.lists);
    Ok(Grouping(Arc::new(spec)))
}

fn add_aggregate(setup: &Setup<'_>, spec: &mut Spec, name: &str, node: &Node) -> Result<(), Error> {
    spec.result_fields.push(name.into());
    let (function, value) = match node.entries() {
        Some(_) => (node.require("fn")?, node.read::<Long>()?.value),
        None => (node, None),
    };
    // Beam YAML also spells a function as `{type: sum}`.
    let function = function.get("type").unwrap_or(function);
    if function.entries().is_none() {
        let function: Function = function.read()?;
        let field = (function != Function::Count).then(|| spec.picker.add(value.as_deref().unwrap_or(name)));
        spec.aggregates.push(Aggregate { label: label(name), function, field });
        return Ok(());
    }
    let Plugin { plugin, params, limits } = function.read()?;
    let plugin = PluginUse::new(setup, function, &plugin, params, limits)?;
    let description = &plugin.description;
    let problem = if spec.combiner.is_some() {
        "only one `fn` of a step can be a plugin"
    } else if !description.needs(|kind| kind == Kind::Combiner) {
        "the plugin is not a combiner; it belongs in a `DoFn`"
    } else if description.needs.len() > 1 || !description.outputs.is_empty() {
        "a combiner can have no other needs, and no tagged outputs"
    } else {
        spec.combiner = Some(Combiner {
            position: spec.aggregates.len(),
            label: label(name),
            field: value.map(|field| spec.picker.add(&field)),
            plugin: plugin.into(),
        });
        return Ok(());
    };
    Err(function.error_in("plugin", problem))
}

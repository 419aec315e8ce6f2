//! Adds a step to a pipeline's components.
//!
//! It is one `ParDo`. If it has state, another before it pairs each element with its key, which the runner shuffles by.

use anyhow::Result;
use dofn_sandbox::{Description, Kind, Need};
use prost::Message;

use crate::Environment;
use crate::coders::element_schema;
use crate::proto::{self, Components, Empty, FunctionSpec, Map, PCollection, PTransform, ParDoPayload};
use crate::spec::{Family, MAIN_INPUT, MAIN_OUTPUT, Spec, id_of};
use crate::windows::Windows;

pub(super) struct Input {
    pub id: String,
    pub collection: PCollection,
    pub windows: Windows,
}

pub(super) struct Graph {
    components: Components,
    /// What every new id starts with.
    namespace: String,
    label: String,
    environment: String,
    parts: Vec<String>,
}

fn named(urn: &str) -> Option<FunctionSpec> {
    FunctionSpec::new(urn, &Empty {})
}

impl Graph {
    pub(super) fn new(mut components: Components, namespace: String, label: &str, environment: &Environment) -> Self {
        let id = format!("{namespace}_dofn");
        components.environments.insert(id.clone(), environment.to_proto().encode_to_vec());
        Self { components, namespace, label: label.into(), environment: id, parts: Vec::new() }
    }

    fn coder(&mut self, name: &str, payload: &impl Message, parts: &[&str]) -> String {
        let id = format!("{}_coder_{name}", self.namespace);
        let spec = FunctionSpec::new(&format!("beam:coder:{name}:v1"), payload);
        let coder = proto::Coder { spec, component_coder_ids: parts.iter().map(|&part| part.into()).collect() };
        self.components.coders.insert(id.clone(), coder.encode_to_vec());
        id
    }

    /// Adds a `ParDo` whose outputs have one coder, and the windows of `main`. Gives their ids by tag.
    fn par_do<'a>(
        &mut self,
        name: &str,
        payload: ParDoPayload,
        inputs: Map<String>,
        (tags, coder, main): (impl IntoIterator<Item = &'a str>, &str, &Input),
    ) -> Map<String> {
        let (id, unique_name) = (format!("{}_{name}", self.namespace), format!("{}/{name}", self.label));
        let mut outputs = Map::new();
        for tag in tags {
            let (unique_name, coder_id) = (format!("{unique_name}.{tag}"), coder.into());
            let collection = PCollection { unique_name, coder_id, ..main.collection.clone() };
            self.components.pcollections.insert(format!("{id}_{tag}"), collection.encode_to_vec());
            outputs.insert(tag.into(), format!("{id}_{tag}"));
        }
        let (spec, environment_id) = (FunctionSpec::new(proto::PAR_DO, &payload), self.environment.clone());
        let transform = PTransform { spec, inputs, outputs, unique_name, environment_id, subtransforms: Vec::new() };
        self.components.transforms.insert(id.clone(), transform.encode_to_vec());
        self.parts.push(id);
        transform.outputs
    }

    /// Gives the ids of its outputs by tag.
    pub(super) fn add_step(
        &mut self,
        spec: &Spec,
        description: &Description,
        main: &Input,
        sides: &[(&Need, Input)],
    ) -> Result<Map<String>> {
        let row = self.coder("row", &element_schema(), &[]);
        let (mut spec, mut payload) = (spec.clone(), ParDoPayload::default());
        let mut inputs = Map::from([(MAIN_INPUT.into(), main.id.clone())]);
        if description.needs(Kind::is_keyed) {
            let bytes = self.coder("bytes", &Empty {}, &[]);
            let pair = self.coder("kv", &Empty {}, &[&bytes, &row]);
            let keying = Spec { name: spec.name.clone(), after_shuffle: spec.after_shuffle.take(), ..Spec::default() };
            let keying = ParDoPayload { do_fn: keying.to_proto()?, ..ParDoPayload::default() };
            // Its output's tag is the next one's input's.
            inputs = self.par_do("Key", keying, inputs, ([MAIN_INPUT], &pair, main));
            self.declare_state(description, &bytes, main, &mut payload);
        }
        for (need, side) in sides {
            let [access_pattern, view_fn, window_mapping_fn] =
                ["beam:side_input:iterable:v1", "dofn:view:v1", "dofn:window_mapping:v1"].map(named);
            payload.side_inputs.insert(id_of(need), proto::SideInput { access_pattern, view_fn, window_mapping_fn });
            inputs.insert(id_of(need), side.id.clone());
        }
        payload.do_fn = spec.to_proto()?;
        let tags = description.outputs.iter().chain(&spec.error_output).map(String::as_str);
        Ok(self.par_do("Process", payload, inputs, (tags.chain([MAIN_OUTPUT]), &row, main)))
    }

    /// Every kind of state is a bag of bytes, which is all that some runners have.
    fn declare_state(&mut self, description: &Description, bytes: &str, main: &Input, payload: &mut ParDoPayload) {
        let timer = self.coder("timer", &Empty {}, &[bytes, &main.windows.coder_id]);
        for need in description.needs.iter().filter(|need| need.kind.is_keyed()) {
            let bag_spec = Some(proto::BagStateSpec { element_coder_id: bytes.into() });
            payload
                .state_specs
                .insert(id_of(need), proto::StateSpec { bag_spec, protocol: named("beam:user_state:bag:v1") });
            for &family in Family::all_of(need) {
                let time_domain = if family == Family::Clock { proto::PROCESSING_TIME } else { proto::EVENT_TIME };
                let spec = proto::TimerFamilySpec { time_domain, timer_family_coder_id: timer.clone() };
                payload.timer_family_specs.insert(family.id(need), spec);
            }
        }
    }

    /// Makes `whole` the composite of what has been added.
    pub(super) fn finish(self, whole: &mut PTransform) -> Components {
        (whole.subtransforms, whole.environment_id) = (self.parts, self.environment);
        self.components
    }
}

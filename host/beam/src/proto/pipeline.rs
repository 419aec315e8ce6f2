//! A pipeline's graph, and the expansion service's messages.

use anyhow::{Context, Result};
use bytes::Bytes;
use prost::Message;
use prost_types::{Duration, Struct, Timestamp};

use super::{Map, Schema};

pub const PAR_DO: &str = "beam:transform:pardo:v1";
pub const BOUNDED: i32 = 2;
pub const EVENT_TIME: i32 = 1;
pub const PROCESSING_TIME: i32 = 2;

messages! {
    /// Each is left encoded, since an expansion must give them back with the fields that we do not know.
    Components {
        1 transforms: Map<Vec<u8>> [btree_map = "string, bytes"],
        2 pcollections: Map<Vec<u8>> [btree_map = "string, bytes"],
        3 windowing_strategies: Map<Vec<u8>> [btree_map = "string, bytes"],
        4 coders: Map<Vec<u8>> [btree_map = "string, bytes"],
        5 environments: Map<Vec<u8>> [btree_map = "string, bytes"],
    }
    FunctionSpec {
        1 urn: String [string],
        3 payload: Bytes [bytes = "bytes"],
    }
    PTransform {
        1 spec: Option<FunctionSpec> [message, optional],
        2 subtransforms: Vec<String> [string, repeated],
        3 inputs: Map<String> [btree_map = "string, string"],
        4 outputs: Map<String> [btree_map = "string, string"],
        5 unique_name: String [string],
        7 environment_id: String [string],
    }
    PCollection {
        1 unique_name: String [string],
        2 coder_id: String [string],
        3 is_bounded: i32 [int32],
        4 windowing_strategy_id: String [string],
    }
    Coder {
        1 spec: Option<FunctionSpec> [message, optional],
        2 component_coder_ids: Vec<String> [string, repeated],
    }
    WindowingStrategy {
        1 window_fn: Option<FunctionSpec> [message, optional],
        3 window_coder_id: String [string],
        8 allowed_lateness: i64 [int64],
    }
    /// The payload of fixed, sliding and session windows.
    WindowsPayload {
        1 size: Option<Duration> [message, optional],
        2 offset: Option<Timestamp> [message, optional],
        3 period: Option<Duration> [message, optional],
    }
    ParDoPayload {
        1 do_fn: Option<FunctionSpec> [message, optional],
        3 side_inputs: Map<SideInput> [btree_map = "string, message"],
        4 state_specs: Map<StateSpec> [btree_map = "string, message"],
        9 timer_family_specs: Map<TimerFamilySpec> [btree_map = "string, message"],
    }
    SideInput {
        1 access_pattern: Option<FunctionSpec> [message, optional],
        2 view_fn: Option<FunctionSpec> [message, optional],
        3 window_mapping_fn: Option<FunctionSpec> [message, optional],
    }
    StateSpec {
        2 bag_spec: Option<BagStateSpec> [message, optional],
        7 protocol: Option<FunctionSpec> [message, optional],
    }
    BagStateSpec {
        1 element_coder_id: String [string],
    }
    TimerFamilySpec {
        1 time_domain: i32 [int32],
        2 timer_family_coder_id: String [string],
    }
    Environment {
        2 urn: String [string],
        3 payload: Bytes [bytes = "bytes"],
        5 capabilities: Vec<String> [string, repeated],
    }
    DockerPayload {
        1 container_image: String [string],
    }
    ProcessPayload {
        3 command: String [string],
    }
    ExternalPayload {
        1 endpoint: Option<ApiServiceDescriptor> [message, optional],
    }
    ApiServiceDescriptor {
        1 url: String [string],
    }
    ExpansionRequest {
        1 components: Option<Components> [message, optional],
        2 transform: Option<PTransform> [message, optional],
        3 namespace: String [string],
        5 requirements: Vec<String> [string, repeated],
        6 pipeline_options: Option<Struct> [message, optional],
    }
    ExpansionResponse {
        1 components: Option<Components> [message, optional],
        2 transform: Option<PTransform> [message, optional],
        3 requirements: Vec<String> [string, repeated],
        10 error: String [string],
    }
    SchemaTransformPayload {
        1 identifier: String [string],
        2 configuration_schema: Option<Schema> [message, optional],
        3 configuration_row: Bytes [bytes = "bytes"],
    }
    SchemaTransformConfig {
        1 config_schema: Option<Schema> [message, optional],
        2 input_pcollection_names: Vec<String> [string, repeated],
        3 output_pcollection_names: Vec<String> [string, repeated],
        4 description: String [string],
    }
    DiscoverSchemaTransformResponse {
        1 schema_transform_configs: Map<SchemaTransformConfig> [btree_map = "string, message"],
    }
}

impl FunctionSpec {
    pub fn new(urn: &str, payload: &impl Message) -> Option<Self> {
        Some(Self { urn: urn.into(), payload: payload.encode_to_vec().into() })
    }

    pub fn read<T: Message + Default>(&self) -> Result<T> {
        T::decode(self.payload.clone()).with_context(|| format!("the payload of `{}` is malformed", self.urn))
    }
}

/// Decodes one of a pipeline's components.
pub fn component<T: Message + Default>(all: &Map<Vec<u8>>, id: &str) -> Result<T> {
    let encoded = all.get(id).with_context(|| format!("the pipeline has no component `{id}`"))?;
    T::decode(&encoded[..]).with_context(|| format!("the pipeline's component `{id}` is malformed"))
}

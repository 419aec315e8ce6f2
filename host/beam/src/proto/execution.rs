//! What a runner and a worker say to each other.

use bytes::Bytes;
use prost_types::Timestamp;

use super::{ApiServiceDescriptor, Map, PTransform};

messages! {
    Empty {}
    GetProcessBundleDescriptorRequest {
        1 id: String [string],
    }
    StartWorkerRequest {
        1 worker_id: String [string],
        2 control_endpoint: Option<ApiServiceDescriptor> [message, optional],
        3 logging_endpoint: Option<ApiServiceDescriptor> [message, optional],
        5 provision_endpoint: Option<ApiServiceDescriptor> [message, optional],
    }
    WorkerResponse {
        1 error: String [string],
    }
    GetProvisionInfoResponse {
        1 info: Option<ProvisionInfo> [message, optional],
    }
    ProvisionInfo {
        8 logging_endpoint: Option<ApiServiceDescriptor> [message, optional],
        10 control_endpoint: Option<ApiServiceDescriptor> [message, optional],
        12 runner_capabilities: Vec<String> [string, repeated],
    }
    InstructionRequest {
        1 instruction_id: String [string],
        1000 register: Option<RegisterRequest> [message, optional],
        1001 process_bundle: Option<ProcessBundleRequest> [message, optional],
        1002 process_bundle_progress: Option<Empty> [message, optional],
        1003 process_bundle_split: Option<Empty> [message, optional],
        1005 monitoring_infos: Option<MonitoringInfosMetadataRequest> [message, optional],
        1006 harness_monitoring_infos: Option<Empty> [message, optional],
    }
    InstructionResponse {
        1 instruction_id: String [string],
        2 error: String [string],
        1000 register: Option<Empty> [message, optional],
        1001 process_bundle: Option<ProcessBundleResponse> [message, optional],
        1002 process_bundle_progress: Option<Empty> [message, optional],
        1003 process_bundle_split: Option<Empty> [message, optional],
        1005 monitoring_infos: Option<MonitoringInfosMetadataResponse> [message, optional],
        1006 harness_monitoring_infos: Option<Empty> [message, optional],
    }
    RegisterRequest {
        1 process_bundle_descriptor: Vec<ProcessBundleDescriptor> [message, repeated],
    }
    ProcessBundleDescriptor {
        1 id: String [string],
        2 transforms: Map<PTransform> [btree_map = "string, message"],
        3 pcollections: Map<Vec<u8>> [btree_map = "string, bytes"],
        4 windowing_strategies: Map<Vec<u8>> [btree_map = "string, bytes"],
        5 coders: Map<Vec<u8>> [btree_map = "string, bytes"],
        7 state_api_service_descriptor: Option<ApiServiceDescriptor> [message, optional],
    }
    RemoteGrpcPort {
        1 api_service_descriptor: Option<ApiServiceDescriptor> [message, optional],
        2 coder_id: String [string],
    }
    ProcessBundleRequest {
        1 process_bundle_descriptor_id: String [string],
        2 cache_tokens: Vec<CacheToken> [message, repeated],
    }
    CacheToken {
        2 side_input: Option<SideInputId> [message, optional],
        10 token: Bytes [bytes = "bytes"],
    }
    SideInputId {
        1 transform_id: String [string],
        2 side_input_id: String [string],
    }
    ProcessBundleResponse {
        3 monitoring_infos: Vec<MonitoringInfo> [message, repeated],
        5 monitoring_data: Map<Vec<u8>> [btree_map = "string, bytes"],
    }
    MonitoringInfo {
        1 urn: String [string],
        2 encoding: String [string],
        3 payload: Bytes [bytes = "bytes"],
        4 labels: Map<String> [btree_map = "string, string"],
    }
    MonitoringInfosMetadataRequest {
        1 monitoring_info_id: Vec<String> [string, repeated],
    }
    MonitoringInfosMetadataResponse {
        1 monitoring_info: Map<MonitoringInfo> [btree_map = "string, message"],
    }
    Elements {
        1 data: Vec<Data> [message, repeated],
        2 timers: Vec<Timers> [message, repeated],
    }
    Data {
        1 instruction_id: String [string],
        2 transform_id: String [string],
        3 data: Bytes [bytes = "bytes"],
        4 is_last: bool [bool],
    }
    Timers {
        1 instruction_id: String [string],
        2 transform_id: String [string],
        3 timer_family_id: String [string],
        4 timers: Bytes [bytes = "bytes"],
        5 is_last: bool [bool],
    }
    ElementMetadata {
        2 traceparent: String [string],
        3 tracestate: String [string],
    }
    StateRequest {
        1 id: String [string],
        2 instruction_id: String [string],
        3 state_key: Option<StateKey> [message, optional],
        1000 get: Option<StateGet> [message, optional],
        1001 append: Option<StateAppendRequest> [message, optional],
        1002 clear: Option<Empty> [message, optional],
    }
    StateResponse {
        1 id: String [string],
        2 error: String [string],
        1000 get: Option<StateGet> [message, optional],
    }
    StateGet {
        1 continuation_token: Bytes [bytes = "bytes"],
        2 data: Bytes [bytes = "bytes"],
    }
    StateAppendRequest {
        1 data: Bytes [bytes = "bytes"],
    }
    StateKey {
        3 bag_user_state: Option<StateAddress> [message, optional],
        4 iterable_side_input: Option<StateAddress> [message, optional],
    }
    /// A side input's has no key.
    StateAddress {
        1 transform_id: String [string],
        2 id: String [string],
        3 window: Bytes [bytes = "bytes"],
        4 key: Bytes [bytes = "bytes"],
    }
    LogEntries {
        1 log_entries: Vec<LogEntry> [message, repeated],
    }
    LogEntry {
        1 severity: i32 [int32],
        2 timestamp: Option<Timestamp> [message, optional],
        3 message: String [string],
        6 transform_id: String [string],
    }
}

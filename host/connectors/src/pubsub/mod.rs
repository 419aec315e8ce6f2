//! Pub/Sub. Messages go through Google's client. That retries for ever and in silence, so whether the service can be
//! reached is asked apart from it.

mod claim;
mod hold;
mod sink;
mod source;

use dofn_engine::Registry;
use dofn_model::pipeline::{Error, Node};
use googleapis_tonic_google_pubsub_v1::google::pubsub::v1 as api;
use tonic::transport::Endpoint;
use tonic::{Code, Status};

use crate::broker::google;

const SYSTEM: &str = "gcp_pubsub";
/// What Google's clients put before `traceparent` and `tracestate`.
const CONTEXT_PREFIX: &str = "googclient_";

pub(crate) fn register(registry: &mut Registry) {
    registry
        .source("ReadFromPubSub", source::PubSubSource::new)
        .takes::<source::Config>()
        .takes::<crate::broker::decoder::Config>();
    registry.sink("WriteToPubSub", sink::PubSubSink::new).takes::<sink::Config>();
}

/// Checks the name of a `topic` or a `subscription`, and gives the endpoint.
fn locate(config: &Node, kind: &str, name: &str, endpoint: Option<String>) -> Result<Endpoint, Error> {
    if !google::is_resource(name, &[&format!("{kind}s")]) {
        return Err(config.error_in(kind, format!("`{kind}` is `projects/PROJECT/{kind}s/NAME`")));
    }
    let endpoint = google::endpoint(endpoint, "PUBSUB_EMULATOR_HOST", "https://pubsub.googleapis.com");
    endpoint.map_err(|why| config.error_in("endpoint", why))
}

/// The roles that publish and subscribe may not look at a topic or a subscription. That they were told so shows that the
/// service is there.
fn unless_forbidden<T>(reply: Result<T, Status>) -> Result<Option<T>, Status> {
    reply.map(Some).or_else(|status| if status.code() == Code::PermissionDenied { Ok(None) } else { Err(status) })
}

fn short_name(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

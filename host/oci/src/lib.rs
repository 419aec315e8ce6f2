//! Pushes plugins to OCI registries and pulls them, in the CNCF's layout for Wasm: a config of type
//! `application/vnd.wasm.config.v0+json`, and the component as the one layer. All calls block.

#![cfg_attr(not(test), warn(unused_crate_dependencies))]

mod cache;
mod pull;
mod push;
mod session;

pub use pull::pull;
pub use push::{Artifact, push};

const SCHEME: &str = "oci://";
const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const LAYER_TYPE: &str = "application/wasm";

/// Whether a plugin's name is one in a registry, and not a path.
pub fn is_reference(name: &str) -> bool {
    name.starts_with(SCHEME)
}

fn digest_of(bytes: impl Into<Vec<u8>>) -> String {
    oci_client::client::ImageLayer::new(bytes.into(), String::new(), None).sha256_digest()
}

//! From a plugin to a reference.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use dofn_model::time::{self, Clock};
use oci_client::annotations::{ORG_OPENCONTAINERS_IMAGE_TITLE, ORG_OPENCONTAINERS_IMAGE_VERSION};
use oci_client::client::{Config, ImageLayer};
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciImageManifest};
use serde_json::json;

use crate::{CONFIG_TYPE, LAYER_TYPE, SCHEME, session};

/// A component, and what a registry shows of it.
pub struct Artifact<'a> {
    /// Its file.
    pub wasm: Vec<u8>,
    /// Its name.
    pub name: &'a str,
    /// Its version.
    pub version: &'a str,
    /// The interfaces that it imports.
    pub imports: &'a [String],
    /// The interfaces that it exports.
    pub exports: &'a [String],
}

/// Gives a reference by digest to what it has pushed.
pub fn push(name: &str, artifact: Artifact<'_>) -> Result<String> {
    let push = || {
        let reference = session::parse(name)?;
        ensure!(reference.digest().is_none(), "a digest is what a push gives; name a tag");
        let Artifact { wasm, name, version, imports, exports } = artifact;
        let layers = [ImageLayer::new(wasm, LAYER_TYPE.into(), None)];
        let config = json!({
            "created": time::display(Clock::default().now()).to_string(),
            "architecture": "wasm",
            "os": "wasip2",
            "layerDigests": [layers[0].sha256_digest()],
            "component": {"exports": exports, "imports": imports},
        });
        let config = Config::new(config.to_string(), CONFIG_TYPE.into(), None);
        let annotations = [(ORG_OPENCONTAINERS_IMAGE_TITLE, name), (ORG_OPENCONTAINERS_IMAGE_VERSION, version)];
        let annotations = BTreeMap::from(annotations.map(|(key, value)| (key.into(), value.into())));
        let mut manifest = OciImageManifest::build(&layers, &config, Some(annotations));
        manifest.media_type = Some(OCI_IMAGE_MEDIA_TYPE.into());
        let manifest = serde_json::to_vec(&manifest)?;

        session::with_client(&reference, async |client, auth| {
            client.auth(&reference, auth, oci_client::RegistryOperation::Push).await?;
            client.push_blob(&reference, layers[0].data.clone(), &layers[0].sha256_digest()).await?;
            client.push_blob(&reference, config.data.clone(), &config.sha256_digest()).await?;
            // Its bytes are ours, so its digest is that of this push, whoever moves the tag next.
            Ok(client.push_manifest_raw(&reference, manifest.clone(), OCI_IMAGE_MEDIA_TYPE.parse()?).await?)
        })?;
        Ok(format!("{SCHEME}{}/{}@{}", reference.registry(), reference.repository(), crate::digest_of(manifest)))
    };
    push().with_context(|| format!("cannot push to {name}"))
}

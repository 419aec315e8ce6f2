//! From a reference to a file. The client checks the manifest and the layer against their digests.

use std::io::Cursor;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use dofn_model::units::show_size;
use oci_client::Reference;
use oci_client::manifest::{OciDescriptor, OciManifest};

use crate::LAYER_TYPE;
use crate::cache::Cache;
use crate::session::{self, Unreachable};

/// The plugin's file, in the folder `cache`. One that is named by its digest is pulled once. A tag is looked up each time,
/// and stands for what it last did only while the registry cannot be reached; `say` is told of that.
pub fn pull(name: &str, cache: &Path, max_size: usize, say: &dyn Fn(&str)) -> Result<PathBuf> {
    let pull = || {
        let (reference, cache) = (session::parse(name)?, Cache(cache));
        if let Some(file) = reference.digest().and_then(|_| cache.named(&reference)) {
            return Ok(file);
        }
        fetch(&reference, &cache, max_size, say).or_else(|error| {
            let Some(file) = error.is::<Unreachable>().then(|| cache.named(&reference)).flatten() else {
                return Err(error);
            };
            say(&format!(
                "warning: using the copy of {name} that was pulled before, since {error}: {}",
                error.root_cause()
            ));
            Ok(file)
        })
    };
    pull().with_context(|| format!("cannot pull {name}"))
}

fn fetch(reference: &Reference, cache: &Cache<'_>, max_size: usize, say: &dyn Fn(&str)) -> Result<PathBuf> {
    session::with_client(reference, async |client, auth| {
        // Else a service for tokens that cannot be reached would look like a refusal.
        client.auth(reference, auth, oci_client::RegistryOperation::Pull).await?;
        let layer = wasm_layer(client.pull_manifest(reference, auth).await?.0)?;
        let file = match cache.blob(&layer.digest) {
            Some(file) => file,
            None => {
                let size = usize::try_from(layer.size).ok().filter(|&size| size <= max_size);
                let mut bytes =
                    vec![0; size.with_context(|| format!("it is larger than the limit of {}", show_size(max_size)))?];
                say(&format!("Pulling {reference}"));
                // No more than the manifest says is taken. A URL in it could lead to any host, and is left out.
                let mut filled = Cursor::new(&mut bytes[..]);
                let pulled = client.pull_blob(reference, layer.digest.as_str(), &mut filled).await;
                pulled.context("its layer is not what its manifest says")?;
                let length = filled.position() as usize;
                cache.put_blob(&layer.digest, &bytes[..length])?
            }
        };
        cache.put_name(reference, &layer.digest)?;
        Ok(file)
    })
}

fn wasm_layer(manifest: OciManifest) -> Result<OciDescriptor> {
    let OciManifest::Image(mut manifest) = manifest else { bail!("it is an index of images, not a Wasm artifact") };
    let kinds: Vec<&str> = manifest.layers.iter().map(|layer| layer.media_type.as_str()).take(4).collect();
    ensure!(
        kinds == [LAYER_TYPE],
        "it is not a Wasm artifact, which has one layer of type {LAYER_TYPE}; it has {kinds:?}"
    );
    let layer = manifest.layers.remove(0);
    ensure!(layer.digest.starts_with("sha256:"), "its layer has no SHA-256 digest");
    Ok(layer)
}

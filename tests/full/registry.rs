//! `dofn push` and `oci://`, against a real registry.

use std::fs;
use std::path::PathBuf;

use dofn_tests::*;
use sha2::{Digest, Sha256};

use crate::service::Service;

/// The user `ada`, whose password is `open sesame`, and the two in Base64.
const USERS: &str = "ada:$2b$04$fQ/Mek/wqrOlLoiaaifM4.3whZRffGZo6eVUMyZ1tmE7ERitgVmju\n";
const LOGIN: &str = "YWRhOm9wZW4gc2VzYW1l";

fn start(project: &Project, more: &[&str]) -> Service {
    Service::start("registry", &[&["--storage", project.path("storage").to_str().unwrap()], more].concat())
}

fn push(project: &Project, traits: &str, reference: &str) -> Run {
    project.chameleon("pushed.wasm", traits).dofn(&["push", "pushed.wasm", reference])
}

/// A job over the line `x`, with the cache in this folder of the project.
fn run(project: &Project, reference: &str, cache: &str) -> Run {
    project.through(step("DoFn", "Step").with("plugin", reference), &["x"]).env("DOFN_CACHE_DIR", project.path(cache))
}

/// Where the registry keeps what has this digest.
fn stored(project: &Project, digest: &str) -> PathBuf {
    let hex = digest.trim().rsplit(':').next().unwrap();
    project.path(&format!("storage/docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]))
}

fn stored_json(project: &Project, digest: &str) -> Value {
    serde_json::from_slice(&fs::read(stored(project, digest)).unwrap()).unwrap()
}

#[test]
fn a_pushed_plugin_has_the_standard_layout_and_runs_deploys_and_restarts_offline() {
    let project = Project::new();
    let mut registry = start(&project, &[]);
    let tag = format!("oci://{}/plugins/chameleon:stable", registry.address);
    let first = push(&project, "v=1", &tag).succeeds().stdout.trim().to_owned();

    let digest = format!("sha256:{}", hex(&Sha256::digest(fs::read(project.path("pushed.wasm")).unwrap())));
    let manifest = stored_json(&project, &first);
    assert_eq!(manifest["mediaType"], "application/vnd.oci.image.manifest.v1+json");
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v0+json");
    assert_eq!([&manifest["layers"][0]["mediaType"], &manifest["layers"][0]["digest"]], ["application/wasm", &digest]);
    let config = stored_json(&project, manifest["config"]["digest"].as_str().unwrap());
    assert_eq!([&config["architecture"], &config["os"], &config["layerDigests"][0]], ["wasm", "wasip2", &digest]);
    assert!(config["component"]["exports"].as_array().unwrap().contains(&"dofn:plugin/lifecycle@0.1.0".into()));

    run(&project, &tag, "cache").succeeds().prints(&["1 x"]).says("Pulling");
    push(&project, "v=2", &tag).succeeds();
    run(&project, &tag, "cache").succeeds().prints(&["2 x"]);
    run(&project, &first, "cache").succeeds().prints(&["1 x"]).says_times("Pulling", 0);
    run(&project, &tag.replace("stable", "missing"), "cache").exits(2).says("manifest unknown");
    run(&project, "oci://chameleon:stable", "cache").exits(2).says("it names no host");

    let mut job = project.live(project.first_version("v=0"));
    job.command("deploy").args(&[&tag]).succeeds();
    assert_eq!(job.exchange(&["x"]), ["2 x"]);

    registry.stop();
    run(&project, &tag, "cache").succeeds().prints(&["2 x"]).says("using the copy");
    run(&project, &first, "cache").succeeds().prints(&["1 x"]).says_times("using the copy", 0);
    run(&project, &tag, "empty").exits(2).says("the registry cannot be reached").says(&registry.address);
    for blob in project.path("cache/oci/blobs").read_dir().unwrap() {
        fs::copy(project.path("plugin.wasm"), blob.unwrap().path()).unwrap();
    }
    run(&project, &first, "cache").exits(2).says("the registry cannot be reached");
}

#[test]
fn what_does_not_match_its_digest_is_not_run() {
    let project = Project::new();
    let registry = start(&project, &[]);
    let tag = format!("oci://{}/chameleon", registry.address);
    let [first, second] = ["v=1", "v=2"].map(|traits| push(&project, traits, &tag).succeeds().stdout.trim().to_owned());
    let layer = stored(&project, stored_json(&project, &second)["layers"][0]["digest"].as_str().unwrap());
    fs::copy(project.chameleon("other.wasm", "v=3").path("other.wasm"), layer).unwrap();
    run(&project, &tag, "cache").exits(2).says("Invalid digest");

    let manifests = [&first, &second].map(|reference| stored(&project, reference));
    fs::copy(&manifests[0], &manifests[1]).unwrap();
    run(&project, &second, "cache").exits(2).says("Invalid digest");
    project.write("text.wasm", "text").dofn(&["push", "text.wasm", &tag]).exits(2).says("it is not WebAssembly");
}

#[test]
fn dockers_credentials_and_helpers_open_a_registry_with_tls_and_a_password() {
    let (pair, project) = (rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap(), Project::new());
    project.write("ca.pem", pair.cert.pem()).write("both.pem", pair.cert.pem() + &pair.signing_key.serialize_pem());
    let [users, pem] = ["users", "both.pem"].map(|name| project.write("users", USERS).path(name).display().to_string());
    let registry = start(&project, &["--htpasswd", &users, "--tls", &pem]);
    let tag = format!("oci://{}/chameleon:1", registry.address);
    let trusting = |run: Run| run.env("SSL_CERT_FILE", project.path("ca.pem"));
    let log_in = |config: Value| project.write("docker/config.json", config.to_string());

    trusting(push(&project, "v=1", &tag)).exits(1).says(&format!("run `docker login {}`", registry.address));
    log_in(json!({"auths": {&registry.address: {"auth": LOGIN}}}));
    push(&project, "v=1", &tag).exits(1).says("certificate");
    trusting(push(&project, "v=1", &tag)).succeeds();

    project.write(
        "bin/docker-credential-own",
        "#!/bin/sh\ncat > /dev/null; echo '{\"Username\":\"ada\",\"Secret\":\"open sesame\"}'\n",
    );
    project.command("chmod").args(&["+x", "bin/docker-credential-own"]).succeeds();
    log_in(json!({"credHelpers": {&registry.address: "own"}}));
    let path = format!("{}:{}", project.path("bin").display(), std::env::var("PATH").unwrap());
    trusting(run(&project, &tag, "cache")).env("PATH", path).succeeds().prints(&["1 x"]);

    // A registry that says no is not one that cannot be reached.
    log_in(json!({"auths": {&registry.address: {"username": "ada", "password": "hidden-wrong"}}}));
    trusting(run(&project, &tag, "cache")).exits(2).says("it refused the credentials").says_times("hidden", 0);
}

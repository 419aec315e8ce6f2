//! Go plugins: a `main` package, built as a WASI reactor.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;

use crate::folder::{self, Attempt};
use crate::{Built, Language, Purpose, Say, component, sdk, tool};

pub(crate) const LANGUAGE: Language = Language {
    id: "go",
    name: "Go",
    markers: &["plugin.go", "go.mod"],
    source: "plugin.go",
    ignored: "",
    has_profile_build: false,
    settings: |dir| format!("{:?} {:?}", folder::sources(dir, &["go"]), std::env::var_os("GOFLAGS")),
    build,
};

/// A package of the SDK's, and the package that a plugin must use for it to be linked in.
const BRIDGES: [(&str, &str); 2] = [("nethttp", "net/http"), ("opentelemetry", "go.opentelemetry.io/otel")];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Package {
    import_path: String,
    name: String,
    dir: PathBuf,
    go_files: Vec<String>,
    embed_files: Vec<String>,
    module: Option<Module>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Module {
    main: bool,
    go_mod: PathBuf,
    version: Option<String>,
    replace: Option<Box<Module>>,
}

impl Module {
    /// Modules that were downloaded never change.
    fn is_local(&self) -> bool {
        self.main || self.replace.as_ref().is_some_and(|replacement| replacement.version.is_none())
    }
}

fn go(dir: &Path, subcommand: &str) -> Command {
    let mut go = tool::command("go");
    go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")]).current_dir(dir);
    go.args([subcommand, "-buildvcs=false"]);
    go
}

fn build(dir: &Path, purpose: Purpose, _: Say) -> Result<Built> {
    let sdk = sdk::unpack(dir, LANGUAGE.id)?;
    let attempt = Attempt::start(dir, purpose)?;
    let listed = tool::compile(go(dir, "list").args(["-deps", "-json=ImportPath,Name,Dir,GoFiles,EmbedFiles,Module"]));
    let listed = listed.map_err(tool::advise("Go plugins need Go 1.24 or later, which https://go.dev/dl has"))?;
    let packages: Vec<Package> = serde_json::Deserializer::from_slice(&listed).into_iter().collect::<Result<_, _>>()?;
    let plugin = packages.last().context("it has no Go package")?;
    ensure!(plugin.name == "main", "its package must be `main`");

    // The bridges become packages of the plugin's own module, so that the SDK requires nothing and they get its versions.
    let (mut overlay, mut imports) = (BTreeMap::new(), String::from("package main\n"));
    for (bridge, _) in BRIDGES.iter().filter(|(_, used)| packages.iter().any(|it| it.import_path == *used)) {
        let file = format!("{bridge}/{bridge}.go");
        overlay.insert(dir.join("dofn_bridges").join(&file), sdk.join("bridges").join(&file));
        imports += &format!("import _ \"{}/dofn_bridges/{bridge}\"\n", plugin.import_path);
    }
    let [imports_file, overlay_file, module] =
        ["imports", "overlay", "module"].map(|name| attempt.scratch().join(name));
    fs::write(&imports_file, imports)?;
    overlay.insert(dir.join("dofn_bridges.go"), imports_file);
    fs::write(&overlay_file, json!({ "Replace": overlay }).to_string())?;

    let mut command = go(dir, "build");
    // The SDK takes memory from the runtime's `sbrk`, which is not exported.
    command.args(["-buildmode=c-shared", "-trimpath", "-ldflags=-checklinkname=0"]);
    tool::compile(command.arg("-overlay").arg(overlay_file).arg("-o").arg(&module))?;

    let local = packages.iter().filter_map(|it| Some((it, it.module.as_ref().filter(|module| module.is_local())?)));
    let inputs = local.flat_map(|(package, module)| {
        let files = package.go_files.iter().chain(&package.embed_files).map(|file| package.dir.join(file));
        // A folder changes when a file is added to it. The settings list the Go files in the plugin's own.
        let embedded = package.embed_files.iter().filter_map(|file| Some(package.dir.join(file).parent()?.to_owned()));
        files
            .chain(embedded)
            .chain((!package.dir.starts_with(dir)).then(|| package.dir.clone()))
            .chain([module.go_mod.clone()])
    });
    let workspaces = dir.ancestors().map(|folder| folder.join("go.work"));
    attempt.finish(&component::wrap(dir, &module)?, inputs.chain(workspaces))
}

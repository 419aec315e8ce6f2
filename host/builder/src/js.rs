//! JavaScript and TypeScript plugins: `guest-sdk/js/build` bundles one with esbuild, and gives it to ComponentizeJS.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::json;

use crate::folder::{self, Attempt};
use crate::{Built, Language, Purpose, Say, cache, sdk, tool};

pub(crate) const LANGUAGE: Language = Language {
    id: "js",
    name: "JavaScript",
    markers: &["plugin.js", "plugin.ts"],
    source: "plugin.js",
    ignored: "node_modules/\n",
    has_profile_build: true,
    settings: |_| String::new(),
    build,
};

const SCRIPTS: &str = "guest-sdk/js/build";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Manifest {
    name: Option<String>,
    version: Option<String>,
    dependencies: BTreeMap<String, String>,
    dev_dependencies: BTreeMap<String, String>,
}

/// Packages' own scripts are not run: nothing that a plugin can use needs them.
fn npm_install(dir: &Path) -> Result<()> {
    let mut npm = tool::command("npm");
    tool::run(npm.args(["install", "--ignore-scripts", "--no-audit", "--no-fund"]).current_dir(dir)).map(drop)
}

fn build(dir: &Path, purpose: Purpose, say: Say) -> Result<Built> {
    let advise = tool::advise("JavaScript plugins need Node.js 20 or later, with npm");
    let read_manifest =
        || folder::manifest::<Manifest, _>(&dir.join("package.json"), |text| serde_json::from_str(text));
    let Manifest { dependencies, dev_dependencies, .. } = read_manifest()?;
    ensure!(
        !dependencies.contains_key("dofn") && !dev_dependencies.contains_key("dofn"),
        "remove `dofn` from its package.json: the SDK comes with dofn, and npm's package is not ours"
    );
    let entries: Vec<_> = LANGUAGE.markers.iter().filter(|file| dir.join(file).exists()).collect();
    ensure!(entries.len() == 1, "it has both plugin.js and plugin.ts; remove one");

    let manifest = sdk::files(SCRIPTS).find(|(path, _)| *path == "package.json").map_or("", |(_, text)| text);
    let tools = tool::installed("ComponentizeJS and esbuild", manifest, say, |folder| {
        fs::write(folder.join("package.json"), manifest)?;
        npm_install(folder)
    });
    let tools = tools.map_err(advise)?;
    let is_installed = |name: &String| dir.ancestors().any(|folder| folder.join("node_modules").join(name).exists());
    let (record, wanted) =
        (dir.join(sdk::FOLDER).join("dependencies"), cache::key(format!("{dependencies:?}").as_bytes()));
    if !dependencies.keys().all(is_installed) || fs::read_to_string(&record).is_ok_and(|last| last != wanted) {
        say("Installing its packages with npm");
        npm_install(dir).map_err(advise)?;
    }
    sdk::write(&record, &wanted)?;

    let sdk = sdk::unpack(dir, LANGUAGE.id)?;
    let attempt = Attempt::start(dir, purpose)?;
    let Manifest { name, version, .. } = read_manifest()?;
    // Node looks for a script's packages from where the script is.
    sdk::copy(SCRIPTS, attempt.scratch())?;
    std::os::unix::fs::symlink(tools.join("node_modules"), attempt.scratch().join("node_modules"))?;
    let output = attempt.scratch().join("plugin.wasm");
    let job = json!({
        "entry": entries[0],
        "name": name.unwrap_or_else(|| folder::name(dir)),
        "version": version.as_deref().unwrap_or(folder::NO_VERSION),
        "sdk": sdk,
        "wit": dir.join(sdk::FOLDER).join("wit"),
        "output": output,
        "profile": purpose == Purpose::Profile,
    });
    let mut node = tool::command("node");
    node.arg(attempt.scratch().join("build.mjs")).arg(job.to_string()).current_dir(dir);
    let bundled: Vec<PathBuf> = serde_json::from_slice(&tool::compile(&mut node).map_err(advise)?)?;

    let settings = ["package.json", "tsconfig.json", "jsconfig.json"].iter().chain(LANGUAGE.markers).map(PathBuf::from);
    attempt.finish(&fs::read(output)?, bundled.into_iter().chain(settings).map(|path| dir.join(path)))
}

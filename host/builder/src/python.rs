//! Python plugins: componentize-py imports `plugin.py` into CPython for WASI, and keeps the memory after that.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::json;

use crate::folder::{self, Attempt};
use crate::{Built, Language, Purpose, Say, sdk, tool};

pub(crate) const LANGUAGE: Language = Language {
    id: "python",
    name: "Python",
    markers: &["plugin.py"],
    source: "plugin.py",
    ignored: "__pycache__/\n",
    has_profile_build: false,
    settings: |dir| format!("{COMPONENTIZE} {:?}", folder::sources(dir, &["py"])),
    build,
};

const COMPONENTIZE: &str = "componentize-py==0.25.1";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    project: Project,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Project {
    name: Option<String>,
    version: Option<String>,
    dependencies: Vec<String>,
}

fn pip_install(environment: &Path) -> Command {
    let mut pip = tool::command(environment.join("bin/python"));
    pip.args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-input"]);
    pip
}

/// A virtual environment in the cache that has one package.
pub(crate) fn environment(requirement: &str, say: Say) -> Result<PathBuf> {
    // An environment breaks when the interpreter that it was made from is gone.
    let interpreter =
        tool::run(tool::command("python3").args(["-c", "import sys; print(sys.base_prefix, sys.version)"]))?;
    tool::installed(requirement, &format!("{requirement} {interpreter}"), say, |folder| {
        tool::run(tool::command("python3").args(["-m", "venv"]).arg(folder))?;
        tool::run(pip_install(folder).arg(requirement)).map(drop)
    })
}

/// Those of `pyproject.toml`, and the lines of `requirements.txt`.
fn requirements(dir: &Path, mut all: Vec<String>) -> Result<Vec<String>> {
    let listed = folder::manifest(&dir.join("requirements.txt"), |text| anyhow::Ok(text.to_owned()))?;
    let lines = listed.lines().map(|line| line.split(" #").next().unwrap_or_default().trim());
    all.extend(lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(String::from));
    let mut names =
        all.iter().filter_map(|line| line.trim().split(|it: char| !it.is_alphanumeric() && !"-_.".contains(it)).next());
    ensure!(
        !names.any(|name| name.eq_ignore_ascii_case("dofn")),
        "remove `dofn` from its dependencies: the SDK comes with dofn, and PyPI's package is not ours"
    );
    // Packages are installed once for each list, so nothing in it may stand for files that change.
    let is_local = |line: &&String| {
        line.contains("file:")
            || [".", "/", "~", "-r", "-c", "-e", "--requirement", "--constraint", "--editable"]
                .iter()
                .any(|it| line.starts_with(it))
    };
    if let Some(line) = all.iter().find(is_local) {
        bail!(
            "its dependency `{line}` is a local file; list packages by name, and put local code in the plugin's folder"
        );
    }
    Ok(all)
}

/// A folder in the cache that has the plugin's dependencies.
fn packages(dir: &Path, environment: &Path, requirements: &[String], say: Say) -> Result<PathBuf> {
    let list = requirements.join("\n");
    tool::installed(
        "its packages",
        &format!("packages {list}"),
        if list.is_empty() { &|_| {} } else { say },
        |folder| {
            if !list.is_empty() {
                let (mut pip, file) = (pip_install(environment), folder.join(".requirements"));
                fs::write(&file, &list)?;
                tool::run(
                    pip.args(["--no-compile", "--target"]).arg(folder).arg("--requirement").arg(file).current_dir(dir),
                )?;
            }
            Ok(())
        },
    )
}

fn build(dir: &Path, purpose: Purpose, say: Say) -> Result<Built> {
    let sdk = sdk::unpack(dir, LANGUAGE.id)?;
    let attempt = Attempt::start(dir, purpose)?;
    let Manifest { project } = folder::manifest(&dir.join("pyproject.toml"), |text| toml::from_str(text))?;
    let requirements = requirements(dir, project.dependencies)?;
    let environment =
        environment(COMPONENTIZE, say).map_err(tool::advise("Python plugins need Python 3.9 or later"))?;
    let packages = packages(dir, &environment, &requirements, say)?;

    let name = json!(project.name.unwrap_or_else(|| folder::name(dir)));
    let version = json!(project.version.as_deref().unwrap_or(folder::NO_VERSION));
    let app = format!(
        "import sys\nsys.dont_write_bytecode = True\n\
         from dofn._exports import Bundle, BundleTimers, Combiner, Lifecycle, load\nload({name}, {version})\n"
    );
    let scratch = attempt.scratch();
    fs::write(scratch.join("dofn_app.py"), app)?;
    // With no environment of ours, it would offer the plugin all the packages of the machine's Python.
    fs::create_dir(scratch.join("site-packages"))?;
    let mut command = tool::command(environment.join("bin/componentize-py"));
    command.env("VIRTUAL_ENV", scratch).arg("--wit-path").arg(dir.join(sdk::FOLDER).join("wit"));
    command.args(["--world", "full-plugin", "componentize", "dofn_app", "--output", "plugin.wasm"]);
    // `dofn/_files.py` knows these by their order.
    for folder in [scratch, &sdk, dir, &packages] {
        command.arg("--python-path").arg(folder);
    }
    let result = tool::run(command.current_dir(scratch));
    if let Ok(traceback) = fs::read_to_string(scratch.join("error")) {
        let advice = "A plugin has the pure-Python packages in the `dependencies` of its pyproject.toml.";
        bail!("{traceback}{}", if traceback.contains("ModuleNotFoundError") { advice } else { "" });
    }
    result?;

    let opened: Vec<PathBuf> = serde_json::from_slice(&fs::read(scratch.join("opened"))?)?;
    let named = opened.into_iter().chain(["pyproject.toml", "requirements.txt"].map(PathBuf::from));
    let component = fs::read(scratch.join("plugin.wasm"))?;
    attempt.finish(&component, named.map(|path| dir.join(path)).chain(folder::sources(dir, &["py"])))
}

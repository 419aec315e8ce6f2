//! The formatter, linter and type checker of each language.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use xtask::{cargo, find_files, java, node, output, python, root, run, target_dir};

pub fn all() -> Result<()> {
    [rust, crate::licences::check, go, python, javascript, c].iter().try_for_each(|lint| lint())?;
    folders_with("pom.xml")?.iter().try_for_each(|project| java::compile(project).map(drop))
}

fn in_root(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.current_dir(root());
    command
}

fn folders_with(manifest: &str) -> Result<Vec<PathBuf>> {
    let manifests = find_files(root(), &|file| file.ends_with(manifest))?;
    Ok(manifests.iter().filter_map(|file| Some(file.parent()?.to_owned())).collect())
}

fn files_of(extensions: &[&str]) -> Result<Vec<PathBuf>> {
    find_files(root(), &|file| file.extension().is_some_and(|own| extensions.iter().any(|wanted| own == *wanted)))
}

fn rust() -> Result<()> {
    run(&mut cargo(&["fmt", "--all", "--check"])?)?;
    // `--all-targets` leaves out the suites that a plain `cargo test` does not run.
    for targets in ["--all-targets", "--test=*"] {
        // In the tests' profile, whose macros and C libraries are built already.
        let mut clippy = crate::cargo_with(crate::TESTED, "clippy")?;
        run(clippy.args(["--workspace", "--all-features", targets, "--", "-D", "warnings"]))?;
    }
    Ok(())
}

fn go() -> Result<()> {
    let changes = output(in_root("gofmt").arg("-d").args(files_of(&["go"])?))?;
    ensure!(changes.is_empty(), "gofmt would make these changes:\n{changes}");
    for module in folders_with("go.mod")? {
        let mut vet = Command::new("go");
        vet.arg("vet");
        if module.starts_with(root().join("tests/services")) {
            vet.arg(crate::services::NO_INLINING);
        } else {
            vet.envs([("GOOS", "wasip1"), ("GOARCH", "wasm")]);
        }
        run(vet.arg("./...").current_dir(&module))?;
    }
    Ok(())
}

fn python() -> Result<()> {
    let (tools, scratch) = (python::interpreter(&root().join("xtask/tools"))?, target_dir()?.join("python"));
    for task in [&["format", "--check"][..], &["check"]] {
        run(in_root(&tools).args(["-m", "ruff"]).args(task).env("RUFF_CACHE_DIR", scratch.join("ruff")))?;
    }
    let mypy = |python: &Path| {
        let mut mypy = in_root(python);
        mypy.args(["-m", "mypy", "--strict"]).env("MYPY_CACHE_DIR", scratch.join("mypy"));
        mypy
    };
    let beam = root().join("tests/beam");
    let others = ["beam/python/dofn_beam", "bench/beam", "tests/portable"].map(|folder| root().join(folder));
    run(mypy(&python::interpreter(&beam)?).arg(".").args(others).current_dir(beam))?;

    let bindings = scratch.join("bindings");
    let _ = std::fs::remove_dir_all(&bindings);
    let mut componentize = in_root(tools.with_file_name("componentize-py"));
    run(componentize.args(["--wit-path=wit", "--world=full-plugin", "bindings"]).arg(&bindings))?;
    let plugins = folders_with("plugin.py")?.into_iter().filter(|folder| !folder.starts_with(root().join("tests")));
    for source in plugins.map(|folder| folder.join("plugin.py")).chain([root().join("guest-sdk/python/dofn")]) {
        let mut check = mypy(&tools);
        check.env("MYPYPATH", std::env::join_paths([&bindings, &root().join("guest-sdk/python")])?);
        run(check.args(["--python-version=3.14", "--follow-imports=silent"]).arg(source))?;
    }
    Ok(())
}

fn javascript() -> Result<()> {
    let tools = node::link_packages(&root().join("xtask/tools"))?.join(".bin");
    let sources = files_of(&["js", "mjs", "ts"])?;
    run(in_root(tools.join("prettier"))
        .args(["--check", "--print-width=120"])
        .args(&sources)
        .args(files_of(&["css"])?))?;
    run(in_root(tools.join("eslint"))
        .args(["--max-warnings=0", "--config=xtask/tools/eslint.config.js"])
        .args(sources))?;
    let check = |project| run(in_root(tools.join("tsc")).args(["--project", project]));
    ["xtask/tools", "host/console/web"].into_iter().try_for_each(check)
}

fn c() -> Result<()> {
    run(in_root("clang-format-19").args(["--dry-run", "--Werror"]).args(files_of(&["c", "h"])?))?;
    let (native, guests): (Vec<_>, Vec<_>) = files_of(&["c"])?.into_iter().partition(|file| file.ends_with("host.c"));
    let wasi = ["--target=wasm32-wasi", "-msimd128", "-Iguest-sdk/c"];
    for (files, flags) in [(native, &[][..]), (guests, &wasi)] {
        output(in_root("clang-tidy-19").arg("--quiet").args(files).args(["--", "-Wall", "-Wextra"]).args(flags))?;
    }
    Ok(())
}

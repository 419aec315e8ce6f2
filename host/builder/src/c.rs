//! C plugins: every `.c` file of the folder, compiled by Zig's Clang, which brings wasi-libc with it.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::folder::{self, Attempt};
use crate::{Built, Language, Purpose, Say, cache, component, python, sdk, tool};

pub(crate) const LANGUAGE: Language = Language {
    id: "c",
    name: "C",
    markers: &["plugin.c"],
    source: "plugin.c",
    ignored: "",
    has_profile_build: true,
    settings: |dir| format!("{ZIG} {FLAGS:?} {:?}", folder::sources(dir, &["c", "h"])),
    build,
};

const ZIG: &str = "ziglang==0.17.1";
const FLAGS: &[&str] = &["-target", "wasm32-wasi", "-msimd128", "-mbulk-memory", "-O3", "-UNDEBUG"];
/// The file that clangd reads too, with a flag on each line.
const USER_FLAGS: &str = "compile_flags.txt";

/// The `zig` on the PATH, or else its makers' package from PyPI.
fn zig(say: Say) -> Result<impl Fn() -> Command> {
    let python = match tool::run(tool::command("zig").arg("version")) {
        Ok(_) => None,
        Err(_) => {
            let advice = "C plugins need Zig, from https://ziglang.org, or Python 3 so that dofn can install it";
            Some(python::environment(ZIG, say).map_err(tool::advise(advice))?.join("bin/python"))
        }
    };
    let cache = cache::cache_dir()?.join("zig");
    Ok(move || {
        let mut zig = tool::command(python.as_deref().unwrap_or(Path::new("zig")));
        zig.args(python.iter().flat_map(|_| ["-m", "ziglang"])).arg("cc").args(FLAGS);
        zig.env("ZIG_GLOBAL_CACHE_DIR", &cache).env("ZIG_LOCAL_CACHE_DIR", &cache);
        zig
    })
}

fn build(dir: &Path, purpose: Purpose, say: Say) -> Result<Built> {
    let (zig, sdk) = (zig(say)?, sdk::unpack(dir, LANGUAGE.id)?);
    let attempt = Attempt::start(dir, purpose)?;
    let flags = folder::manifest(&dir.join(USER_FLAGS), |text| anyhow::Ok(text.to_owned()))?;
    // Paths from the folder are what `__FILE__` should show.
    let own = folder::sources(dir, &["c"]).into_iter().filter_map(|file| Some(file.strip_prefix(dir).ok()?.to_owned()));
    let own: Vec<PathBuf> =
        own.map(|file| Path::new(if file.to_string_lossy().starts_with('-') { "." } else { "" }).join(file)).collect();
    let compiler = || {
        let mut zig = zig();
        zig.arg("-I").arg(&sdk).args(flags.lines().map(str::trim).filter(|flag| !flag.is_empty())).current_dir(dir);
        zig
    };

    let module = attempt.scratch().join("module.wasm");
    let mut command = compiler();
    command.args(["-mexec-model=reactor", "-Wl,-z,stack-size=1048576", "-o"]).arg(&module);
    command.arg(if purpose == Purpose::Run { "-flto" } else { "-fno-inline-functions" });
    tool::compile(command.args(&own).args(folder::sources(&sdk, &["c"])))?;

    let mut inputs = vec![dir.join(USER_FLAGS)];
    for file in &own {
        let rule = tool::run(compiler().args(["-E", "-MM", "-w"]).arg(file))?;
        inputs.extend(tool::prerequisites(&rule).map(|path| dir.join(path)));
    }
    attempt.finish(&component::wrap(dir, &module)?, inputs)
}

//! The release archive, and the Python wheel that carries the same binary.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use xtask::{output, python, root, run};

use crate::licences;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Packs a binary for this machine's kind into `folder`.
pub fn pack(binary: &Path, folder: &Path) -> Result<()> {
    let (staging, platform) = (tempfile::tempdir()?, format!("{}_{}", std::env::consts::OS, std::env::consts::ARCH));
    let put = |path: String, bytes: &[u8]| -> Result<()> {
        let path = staging.path().join(path);
        path.parent().map(fs::create_dir_all).transpose()?;
        Ok(fs::write(path, bytes)?)
    };
    let (name, info) = (format!("dofn-{VERSION}-{platform}"), format!("wheel/dofn-{VERSION}.dist-info"));
    let crates = String::from_iter(licences::of_binary()?.iter().map(|(name, licence)| format!("{name}: {licence}\n")));
    let crates = format!("dofn is built from these crates, unchanged. Cargo's registry has their source.\n\n{crates}");
    for (documents, programs) in [(&name, name.clone()), (&info, format!("wheel/dofn-{VERSION}.data/scripts"))] {
        put(format!("{documents}/LICENSE"), &fs::read(root().join("LICENSE"))?)?;
        put(format!("{documents}/CRATES"), crates.as_bytes())?;
        fs::create_dir_all(staging.path().join(&programs))?;
        fs::copy(binary, staging.path().join(programs).join("dofn"))?;
    }
    for shell in ["bash", "fish", "zsh"] {
        put(
            format!("{name}/completions/dofn.{shell}"),
            output(Command::new(binary).args(["completions", shell]))?.as_bytes(),
        )?;
    }
    put(format!("{name}/dofn.schema.json"), output(Command::new(binary).arg("schema"))?.as_bytes())?;
    let about = "Summary: Runs stream and batch transforms, compiled to WebAssembly\nLicense-Expression: Apache-2.0";
    put(
        format!("{info}/METADATA"),
        format!("Metadata-Version: 2.4\nName: dofn\nVersion: {VERSION}\n{about}\n").as_bytes(),
    )?;
    put(
        format!("{info}/WHEEL"),
        format!("Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-{platform}\n").as_bytes(),
    )?;

    fs::create_dir_all(folder)?;
    run(Command::new("tar")
        .arg("-czf")
        .arg(folder.join(format!("{name}.tar.gz")))
        .arg("-C")
        .arg(staging.path())
        .arg(&name))?;
    let mut wheel = Command::new(python::interpreter(&root().join("xtask/tools"))?);
    run(wheel.args(["-m", "wheel", "pack", "--dest-dir"]).arg(folder).arg(staging.path().join("wheel")))
}

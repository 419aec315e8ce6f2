//! Whether every crate that dofn builds may be shipped in a binary under the Apache License.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use spdx::{Expression, ParseMode};
use xtask::{cargo, output};

/// CDDL and MPL bind only their own files, which are used unchanged. They ask that a binary say where those are.
const ALLOWED: &[&str] = &[
    "0BSD",
    "Apache-2.0",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "BSL-1.0",
    "CC0-1.0",
    "CDDL-1.0",
    "CDLA-Permissive-2.0",
    "ISC",
    "MIT",
    "MIT-0",
    "MPL-2.0",
    "Unicode-3.0",
    "Zlib",
];

/// The licence of each crate in the binary, by its name and version.
pub fn of_binary() -> Result<BTreeMap<String, String>> {
    let tree =
        ["tree", "--locked", "--package=dofn-cli", "--edges=normal,no-proc-macro", "--prefix=none", "--format={p}|{l}"];
    let entry = |line: &str| {
        let (package, licence) =
            line.trim_end_matches(" (*)").rsplit_once('|').context("cargo tree gave no licence")?;
        Ok((package.split(" (").next().unwrap_or(package).to_owned(), licence.to_owned()))
    };
    output(&mut cargo(&tree)?)?.lines().map(entry).collect()
}

pub fn check() -> Result<()> {
    let is_allowed = |licence: &str| {
        let allows = |it: &spdx::LicenseReq| it.license.id().is_some_and(|id| ALLOWED.contains(&id.name));
        Expression::parse_mode(licence, ParseMode::LAX).is_ok_and(|expression| expression.evaluate(allows))
    };
    let refused = Vec::from_iter(of_binary()?.into_iter().filter(|(_, licence)| !is_allowed(licence)));
    ensure!(refused.is_empty(), "these licences are not known to be allowed: {refused:?}");
    Ok(())
}

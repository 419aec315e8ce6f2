//! Compiling a folder of Java: Maven fetches the jars that its `pom.xml` names, and javac does the rest.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::{find_files, output, root, target_dir};

const LIST_JARS: &str = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath";

/// Compiles the Java in `folder`, with every warning an error. Returns a file of arguments that gives `java` the class
/// path, for use as `@FILE`.
pub fn compile(folder: &Path) -> Result<PathBuf> {
    let out = target_dir()?.join("java").join(folder.strip_prefix(root())?);
    let (jars, classes, arguments) = (out.join("jars"), out.join("classes"), out.join("arguments"));
    let sources = find_files(folder, &|file| file.extension().is_some_and(|extension| extension == "java"))?;
    let mut inputs = fs::read_to_string(folder.join("pom.xml"))?;
    sources.iter().try_for_each(|source| fs::read_to_string(source).map(|text| inputs += &text))?;
    // Servers that are running may yet load classes from it.
    let is_whole = || Some(fs::read_to_string(&jars).ok()?.trim().split(':').all(|jar| Path::new(jar).exists()));
    if fs::read_to_string(out.join("inputs")).is_ok_and(|compiled| compiled == inputs) && is_whole() == Some(true) {
        return Ok(arguments);
    }
    if out.exists() {
        fs::remove_dir_all(&out)?;
    }
    fs::create_dir_all(&classes)?;

    let mut maven = Command::new("mvn");
    maven.current_dir(folder).args(["--batch-mode", "--quiet", LIST_JARS]);
    output(maven.arg(format!("-Dmdep.outputFile={}", jars.display())))?;
    fs::write(&arguments, format!("--class-path \"{}:{}\"", classes.display(), fs::read_to_string(jars)?.trim()))?;

    let mut javac = Command::new("javac");
    javac.args(["-Xlint:all,-path,-classfile", "-proc:none", "-Werror", "--release", "17", "-d"]).arg(classes);
    output(javac.arg(format!("@{}", arguments.display())).args(sources))?;
    fs::write(out.join("inputs"), inputs)?;
    Ok(arguments)
}

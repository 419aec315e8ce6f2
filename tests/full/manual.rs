//! The examples of the manual, except those for other languages and for Beam.

use std::fs;
use std::path::{Path, PathBuf};

use dofn_tests::*;

use crate::server::{Reply, Server};

#[test]
fn the_examples_print_what_the_manual_shows() {
    let pages =
        root().join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|page| page.is_file());
    // The folders are kept, so that plugins are not built again for each run.
    let (echo, folder) = (Server::start(Reply::echo), Path::new(env!("CARGO_TARGET_TMPDIR")).join("docs"));
    let run = |page: PathBuf| {
        let own = folder.join(page.file_stem().unwrap());
        fs::create_dir_all(&own).unwrap();
        run_examples(&page, &own, &echo.origin)
    };
    let commands: usize = pages.filter(|page| !page.ends_with("beam.md")).map(run).sum();
    assert!(commands >= 10, "only {commands} examples were found");
}

/// The text of each file below a folder that has this extension.
fn files(folder: &Path, extension: &str) -> Vec<(PathBuf, String)> {
    let entries =
        folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with("target"));
    let read = |path: PathBuf| match path.extension() {
        _ if path.is_dir() => files(&path, extension),
        Some(own) if own == extension => vec![(path.clone(), fs::read_to_string(path).unwrap())],
        _ => Vec::new(),
    };
    entries.flat_map(read).collect()
}

#[test]
fn each_promise_of_security_has_its_test() {
    let code =
        String::from_iter(["tests", "host"].iter().flat_map(|it| files(&root().join(it), "rs")).map(|(_, text)| text));
    let page = fs::read_to_string(root().join("docs/security.md")).unwrap();
    let names = Vec::from_iter(page.lines().filter_map(|row| Some(row.strip_suffix("` |")?.rsplit_once('`')?.1)));
    assert!(names.len() > 20);
    assert_eq!(Vec::from_iter(names.into_iter().filter(|name| !code.contains(&format!("fn {name}()")))), [""; 0]);
}

#[test]
fn every_link_of_the_manual_leads_somewhere() {
    let readme = root().join("README.md");
    let anchor = |heading: &str| {
        heading.to_lowercase().replace(|it: char| !it.is_alphanumeric() && !" -_".contains(it), "").replace(' ', "-")
    };
    for (page, text) in
        files(&root().join("docs"), "md").into_iter().chain([(readme.clone(), fs::read_to_string(readme).unwrap())])
    {
        let prose = String::from_iter(text.split("```").step_by(2));
        for link in
            prose.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0)).filter(|it| !it.contains("://"))
        {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_section = |text: String| {
                text.lines().any(|it| it.starts_with('#') && anchor(it.trim_start_matches(['#', ' '])) == section)
            };
            assert!(
                target.exists() && (section.is_empty() || has_section(fs::read_to_string(target).unwrap())),
                "{}: {link}",
                page.display()
            );
        }
    }
}

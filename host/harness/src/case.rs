//! Case files: YAML lists of cases, and JSON Lines of envelopes such as dead letters.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use dofn_model::pipeline::{Error, MAX_FILE_SIZE, Node};
use dofn_model::units::{parse_duration, show_size};
use dofn_model::{Bundle, envelope, time};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// 2026-01-01T00:00:00Z.
const DEFAULT_CLOCK: i64 = 1_767_225_600_000_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    name: String,
    params: Option<Map<String, Value>>,
    allow: Option<Value>,
    limits: Option<Value>,
    windowing: Option<Value>,
    max_disorder: Option<Value>,
    clock: Option<Value>,
    ordered: Option<bool>,
    #[serde(default)]
    expect: Expected,
    #[serde(rename = "input")]
    _input: Option<IgnoredAny>,
    #[serde(rename = "side_inputs")]
    _side_inputs: Option<BTreeMap<String, IgnoredAny>>,
    #[serde(rename = "groups")]
    _groups: Option<BTreeMap<String, IgnoredAny>>,
}

/// What is left out is not checked, except that no element and no job may fail unless the case says so.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Expected {
    pub fails: Option<String>,
    pub output: Option<Vec<Map<String, Value>>>,
    pub outputs: Option<BTreeMap<String, Vec<Map<String, Value>>>>,
    pub errors: Vec<Map<String, Value>>,
    pub spans: Option<Vec<Map<String, Value>>>,
    pub logs: Option<Vec<Map<String, Value>>>,
    pub metrics: Option<Map<String, Value>>,
    pub unsampled_calls: Option<u64>,
}

/// One part of a case's input.
#[derive(Clone)]
pub(crate) enum Cue {
    Elements(Box<Bundle>),
    /// In microseconds.
    AdvanceClock(i64),
}

/// One test of a plugin.
#[derive(Default)]
pub struct Case {
    /// What its author calls it.
    pub name: String,
    /// Its file, and its line there.
    pub place: String,
    /// What its paths are relative to.
    pub(crate) folder: PathBuf,
    /// The step's `params`, `allow` and `limits`.
    pub(crate) config: Map<String, Value>,
    pub(crate) windowing: Option<Value>,
    pub(crate) max_disorder: Option<Value>,
    pub(crate) clock: i64,
    pub(crate) ordered: Option<bool>,
    pub(crate) input: Vec<Cue>,
    pub(crate) side_inputs: BTreeMap<String, Vec<Cue>>,
    pub(crate) groups: BTreeMap<String, Vec<Cue>>,
    pub(crate) expect: Expected,
}

/// The cases in a file, or in a folder's files. A `.jsonl` file that no YAML case reads is a case of its own.
pub fn find_cases(path: &Path) -> Result<Vec<Case>> {
    let mut files = vec![path.to_owned()];
    if path.is_dir() {
        files = path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
        files.retain(|file| file.is_file() && is_one_of(file, &["yaml", "yml", "jsonl"]));
        files.sort();
    }
    let (envelopes, lists): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| is_one_of(file, &["jsonl"]));
    let (mut cases, mut read) = (Vec::new(), Vec::new());
    for file in lists {
        let root = Node::parse(&read_text(&file)?, &|name| std::env::var(name).ok());
        let own = root.and_then(|root| root.items().iter().map(|node| Case::read(node, &file, &mut read)).collect());
        cases.extend::<Vec<_>>(own.map_err(|error: Error| anyhow!("{}:{}: {error}", file.display(), error.line))?);
    }
    for file in envelopes.into_iter().filter(|file| !read.contains(&file.canonicalize().ok())) {
        let (place, input) = (file.display().to_string(), vec![read_envelopes(&file)?]);
        cases.push(Case {
            name: format!("no element of {place} fails"),
            place,
            input,
            clock: DEFAULT_CLOCK,
            ..Case::default()
        });
    }
    Ok(cases)
}

fn is_one_of(file: &Path, extensions: &[&str]) -> bool {
    file.extension().is_some_and(|own| extensions.iter().any(|wanted| own.eq_ignore_ascii_case(wanted)))
}

/// A pipeline or a file of test cases, in whichever encoding its byte order mark names.
pub fn read_text(file: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(file)
        .and_then(|opened| opened.take(MAX_FILE_SIZE as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", file.display()))?;
    ensure!(bytes.len() <= MAX_FILE_SIZE, "{} is over the limit of {}", file.display(), show_size(MAX_FILE_SIZE));
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed, "{} is not UTF-8", file.display());
    Ok(text.into_owned())
}

fn read_envelopes(file: &Path) -> Result<Cue> {
    let mut bundle = Bundle { source: Some(file.display().to_string().into()), ..Bundle::default() };
    for (line, text) in (1..).zip(read_text(file)?.lines()).filter(|(_, text)| !text.trim().is_empty()) {
        envelope::decode(text.as_bytes(), line, &mut bundle)
            .map_err(|cause| anyhow!("{}:{line}: the line is not an envelope: {cause}", file.display()))?;
    }
    Ok(Cue::Elements(bundle.into()))
}

impl Case {
    /// Adds the files of envelopes that it reads to `read`.
    fn read(node: &Node, file: &Path, read: &mut Vec<Option<PathBuf>>) -> Result<Self, Error> {
        let Written { name, params, allow, limits, windowing, max_disorder, clock, ordered, expect, .. } =
            node.read()?;
        let folder = file.parent().unwrap_or(Path::new("")).to_owned();
        let mut cue = |node: &Node| {
            let wrong = |cause: String| Error::new(node.line, cause);
            match (node.read()?, node.get("advance_clock")) {
                (Value::String(path), _) => {
                    read.push(folder.join(&path).canonicalize().ok());
                    read_envelopes(&folder.join(path)).map_err(|error| wrong(format!("{error:#}")))
                }
                (Value::Object(keys), Some(length)) if keys.len() == 1 => {
                    let length = parse_duration(&length.read::<String>()?).map_err(wrong)?;
                    Ok(Cue::AdvanceClock(length.as_micros().try_into().unwrap_or(i64::MAX)))
                }
                (envelope, _) => {
                    let mut bundle = Bundle { source: Some(file.display().to_string().into()), ..Bundle::default() };
                    envelope::decode(envelope.to_string().as_bytes(), node.line as u64, &mut bundle)
                        .map_err(|cause| wrong(format!("the input is not an envelope: {cause}")))?;
                    Ok(Cue::Elements(bundle.into()))
                }
            }
        };
        let mut cues = |list: &Node| list.items().iter().map(&mut cue).collect::<Result<Vec<_>, Error>>();
        let input = node.get("input").map(&mut cues).transpose()?.unwrap_or_default();
        let mut named = |key: &str| -> Result<BTreeMap<_, _>, Error> {
            let entries = node.get(key).and_then(Node::entries).unwrap_or_default();
            entries.iter().map(|(name, list)| Ok((name.clone(), cues(list)?))).collect()
        };
        let (side_inputs, groups) = (named("side_inputs")?, named("groups")?);
        if node.get("input").is_some() != groups.is_empty() {
            return Err(Error::new(node.line, "a case has either `input` or `groups`"));
        }
        let clock = clock.map(|clock| time::parse(&clock.as_str().map_or_else(|| clock.to_string(), Into::into)));
        let clock = clock.transpose().map_err(|cause| node.error_in("clock", cause))?.unwrap_or(DEFAULT_CLOCK);
        let config = [("params", params.map(Value::Object)), ("allow", allow), ("limits", limits)];
        let config = config.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect();
        let place = format!("{}:{}", file.display(), node.line);
        Ok(Self {
            name,
            place,
            folder,
            config,
            windowing,
            max_disorder,
            clock,
            ordered,
            input,
            side_inputs,
            groups,
            expect,
        })
    }
}

//! The input, the pipeline and the right output of each case.

use std::fmt::Display;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::digest::Digest;
use crate::job::Job;
use crate::scratch::Scratch;
use crate::transactions::{CSV_HEADER, MERCHANTS, Transaction};

const FAN_OUT: u64 = 100;
const KEY_BITS: u64 = 18;
const ACCOUNTS: u64 = 1_000;

pub struct Jobs<'a> {
    pub scratch: &'a Scratch,
    pub records: u64,
}

fn hash(index: u64) -> u64 {
    xxh3_64(&index.to_le_bytes())
}

/// Of 50 bytes, with its line feed.
fn line(index: u64) -> String {
    format!("line {index:012} has the hash {:018x}", hash(index))
}

/// Each doubling of the key is as likely as the last, which is close to Zipf's law.
fn skewed_key(index: u64) -> u64 {
    let least = 1 << (hash(index) % KEY_BITS);
    least + (hash(index) >> 32) % least
}

fn step(kind: &str, config: Value) -> Value {
    json!({"type": kind, "config": config})
}

fn plugin(folder: &str, mut config: Value) -> Value {
    config["plugin"] = json!(xtask::root().join(folder));
    step("DoFn", config)
}

fn text_sink(name: &str) -> Value {
    step("WriteToText", json!({"path": name}))
}

fn envelope_sink() -> Value {
    step("WriteToJson", json!({"path": "envelopes.jsonl", "envelope": true}))
}

impl Jobs<'_> {
    fn input<T: Display>(&self, line: impl Fn(u64) -> T) -> Result<PathBuf> {
        self.scratch.input(&format!("input-{}", self.records), (0..self.records).map(line))
    }

    fn expect<T: Display>(&self, line: impl Fn(u64) -> T) -> Digest {
        Digest::of_lines((0..self.records).map(line))
    }

    /// Each step reads the one before it, and the first reads `input`.
    fn chain(&self, input: PathBuf, steps: impl IntoIterator<Item = Value>, expected: Digest) -> Job {
        let mut transforms = Vec::from_iter(steps);
        for (at, step) in transforms.iter_mut().enumerate() {
            step["name"] = format!("Step{at}").into();
            match at.checked_sub(1) {
                Some(before) => step["input"] = format!("Step{before}").into(),
                None => step["config"]["path"] = json!(input),
            }
        }
        Job { inputs: vec![input], records: self.records, transforms, expected }
    }

    fn lines(&self, input: PathBuf, steps: impl IntoIterator<Item = Value>, sink: &str) -> Job {
        let steps = [step("ReadFromText", json!({}))].into_iter().chain(steps).chain([text_sink(sink)]);
        self.chain(input, steps, self.expect(line))
    }

    pub fn copies(&self, steps: usize) -> Result<Job> {
        Ok(self.lines(self.input(line)?, vec![plugin("plugins/passthrough", json!({})); steps], "lines"))
    }

    pub fn through(&self, kinds: &[&str]) -> Result<Job> {
        Ok(self.lines(self.input(line)?, kinds.iter().map(|kind| step(kind, json!({}))), "lines"))
    }

    pub fn gzip(&self) -> Result<Job> {
        let input = self.input(line)?;
        xtask::output(Command::new("gzip").arg(&input))?;
        Ok(self.lines(input.with_extension("gz"), [], "lines.gz"))
    }

    fn score(&self, input: PathBuf, source: Value) -> Job {
        let expected = self.expect(|index| Transaction::nth(index).scored().to_string());
        self.chain(input, [source, plugin("plugins/investigate", json!({}))], expected)
    }

    pub fn csv(&self) -> Result<Job> {
        let rows = (0..self.records).map(|index| Transaction::nth(index).csv());
        let input =
            self.scratch.input(&format!("{}.csv", self.records), [CSV_HEADER.into()].into_iter().chain(rows))?;
        Ok(self.score(input, step("ReadFromCsv", json!({}))))
    }

    pub fn fields(&self) -> Result<Job> {
        let source = step("ReadFromJson", json!({"key_field": "account", "timestamp_field": "ts"}));
        Ok(self.score(self.input(Transaction::nth)?, source))
    }

    pub fn headers(&self) -> Result<Job> {
        let headers = Value::from_iter((0..30).map(|at| (format!("header-{at}"), format!("{:030x}", hash(at)))));
        let headers = headers.to_string();
        let envelope =
            |index| format!(r#"{{"key":"k{index}","value":{},"headers":{headers}}}"#, Transaction::nth(index));
        let steps = [
            step("ReadFromJson", json!({"envelope": true})),
            plugin("plugins/passthrough", json!({})),
            envelope_sink(),
        ];
        Ok(self.chain(self.input(envelope)?, steps, self.expect(envelope)))
    }

    pub fn fan_out(&self) -> Result<Job> {
        let word = |index| format!("w{}", skewed_key(index));
        let input = self.input(|index| Vec::from_iter((index * FAN_OUT..(index + 1) * FAN_OUT).map(word)).join(" "))?;
        let outputs = (0..self.records * FAN_OUT).map(|index| format!(r#"{{"key":"{}","value":""}}"#, word(index)));
        let steps = [step("ReadFromText", json!({})), plugin("bench/plugins/split-words", json!({})), envelope_sink()];
        Ok(self.chain(input, steps, Digest::of_lines(outputs)))
    }

    /// A key's values are all alike, so that their order does not matter.
    pub fn groups(&self, batch_size: Option<usize>) -> Result<Job> {
        let value = |key: u64| format!(r#"{{"k":{key},"note":"{:030x}"}}"#, hash(key));
        let mut counts = vec![0; 1 << KEY_BITS];
        (0..self.records).for_each(|index| counts[skewed_key(index) as usize] += 1);
        let most = batch_size.unwrap_or(usize::MAX);
        let results = (0..).zip(counts).flat_map(|(key, count): (u64, usize)| {
            (0..count).step_by(most).map(move |first| {
                let more = format!(",{}", value(key)).repeat(most.min(count - first) - 1);
                format!(r#"{{"k":{key},"values":[{}{more}]}}"#, value(key))
            })
        });
        let grouping = match batch_size {
            Some(size) => step("GroupIntoBatches", json!({"group_by": "k", "batch_size": size})),
            None => step("GroupByKey", json!({"group_by": "k"})),
        };
        let input = self.input(|index| value(skewed_key(index)))?;
        Ok(self.chain(input, [step("ReadFromJson", json!({})), grouping], Digest::of_lines(results)))
    }

    pub fn side_input(&self) -> Result<Job> {
        let join = plugin("plugins/join-side-input", json!({"side_inputs": {"merchants": "Merchants"}}));
        let expected = self.expect(|index| Transaction::nth(index).joined());
        let mut job = self.chain(self.input(Transaction::nth)?, [step("ReadFromJson", json!({})), join], expected);
        let merchants = Vec::from_iter(MERCHANTS.iter().map(|it| json!({"name": it, "category": it.to_uppercase()})));
        let config = json!({"elements": merchants, "key_field": "name"});
        job.transforms.insert(0, json!({"type": "Create", "name": "Merchants", "config": config}));
        Ok(job)
    }

    /// Each account pays once a second, so each of its payments after the second is flagged.
    pub fn timers(&self) -> Result<Job> {
        let start = |index| format!(r#"{{"id":"tx-{index}","account":"acct-{}""#, index % ACCOUNTS);
        let alerts = (2 * ACCOUNTS..self.records).map(|index| format!(r#"{},"seconds":2.0}}"#, start(index)));
        let steps = [
            step("ReadFromJson", json!({"key_field": "account", "timestamp_field": "ts"})),
            plugin("plugins/velocity", json!({"params": {"limit": 2, "seconds": 30}})),
        ];
        let input = self.input(|index| format!(r#"{},"ts":{index}}}"#, start(index)))?;
        Ok(self.chain(input, steps, Digest::of_lines(alerts)))
    }

    pub fn sql(&self, server: &str) -> Result<Job> {
        let allow = json!({"sql": {"accounts": {"postgres": format!("postgres://postgres@{server}/postgres")}}});
        let params = json!({"statement": "SELECT upper(@id) AS name"});
        let steps =
            [step("ReadFromJson", json!({})), plugin("plugins/lookup", json!({"params": params, "allow": allow}))];
        let input = self.input(|index| format!(r#"{{"account":"acct-{index}"}}"#))?;
        Ok(self.chain(input, steps, self.expect(|index| format!(r#"{{"name":"ACCT-{index}"}}"#))))
    }
}

//! The score workload with no sandbox, no tracing and no ordering: `native-score INPUT OUTPUT`.
//!
//! Each core claims a range of the input, scores the lines that start in it, and appends the results in one write.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

/// Small enough for a range and its results to stay in a core's cache.
const RANGE: usize = 256 << 10;
/// How much longer than the first a line may be.
const SLACK: usize = 4 << 10;

#[derive(Deserialize)]
struct Transaction<'a> {
    #[serde(borrow)]
    id: Cow<'a, str>,
    #[serde(borrow)]
    account: Cow<'a, str>,
    amount: f64,
    #[serde(borrow)]
    country: Cow<'a, str>,
    ts: i64,
}

#[derive(Serialize)]
struct Assessment<'a> {
    id: &'a str,
    account: &'a str,
    score: i64,
    ts: i64,
}

fn main() -> Result<()> {
    let [_, input, output] = &std::env::args_os().collect::<Vec<_>>()[..] else {
        bail!("usage: native-score INPUT OUTPUT")
    };
    let input = File::open(input)?;
    let longest = BufReader::new(&input).skip_until(b'\n')? + SLACK;
    let output = File::options().append(true).create_new(true).open(output)?;
    let next_range = AtomicU64::new(0);
    let cores = thread::available_parallelism()?.get();
    thread::scope(|scope| {
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(|| work(&input, &output, longest, &next_range))).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("a worker panicked"))
    })
}

fn work(input: &File, mut output: &File, longest: usize, next_range: &AtomicU64) -> Result<()> {
    let (size, range) = (input.metadata()?.len(), RANGE.max(4 * longest));
    let mut buffer = vec![0; range + longest];
    let mut results = Vec::new();
    loop {
        let offset = next_range.fetch_add(range as u64, Ordering::Relaxed);
        if offset >= size {
            return Ok(());
        }
        let bytes = &mut buffer[..(size - offset).min((range + longest) as u64) as usize];
        input.read_exact_at(bytes, offset)?;

        // A range owns the lines that follow its line feeds, so neighbours agree on the boundary.
        let after_line_feed = |from: usize| match bytes.get(from..) {
            None | Some([]) => Ok(bytes.len()),
            Some(rest) => memchr::memchr(b'\n', rest).map(|at| from + at + 1).context("a line is too long"),
        };
        let start = if offset == 0 { 0 } else { after_line_feed(0)? };
        let text = str::from_utf8(&bytes[start..after_line_feed(range)?])?;

        results.clear();
        let mut line_start = 0;
        for line_end in memchr::memchr_iter(b'\n', text.as_bytes()) {
            score(&text[line_start..line_end], &mut results)?;
            line_start = line_end + 1;
        }
        output.write_all(&results)?;
    }
}

fn score(line: &str, results: &mut Vec<u8>) -> Result<()> {
    let Transaction { id, account, amount, country, ts } = serde_json::from_str(line)?;
    let score = (amount / 100.0).floor() as i64 + if country == "US" { 0 } else { 20 };
    serde_json::to_writer(&mut *results, &Assessment { id: &id, account: &account, score, ts })?;
    results.push(b'\n');
    Ok(())
}

//! Keeps a job at full load with numbered transactions, checks every byte of its output, and notes the pauses in it.

use std::fmt::Display;
use std::io::{Read, Write};
use std::process::{ChildStdin, ChildStdout};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};

use crate::transactions::Transaction;

/// Few enough that a slow plugin soon finishes what it was sent.
const ROUND: u64 = 5_000;
/// Shorter pauses are not kept.
const LEAST_PAUSE: Duration = Duration::from_micros(500);
const ID: &str = r#"{"id":""#;

/// The lines of one round. Each id starts with the round's number, which is all that changes, so that making the input
/// takes little from the job.
struct Lines {
    bytes: Vec<u8>,
    starts: Vec<usize>,
}

impl Lines {
    fn new<T: Display>(line: impl Fn(Transaction) -> T) -> Self {
        let mut lines = Self { bytes: Vec::new(), starts: Vec::new() };
        for index in 0..ROUND {
            lines.starts.push(lines.bytes.len() + ID.len());
            lines.bytes.extend(
                format!("{}\n", line(Transaction::nth(index))).replacen(ID, &format!("{ID}00000000"), 1).bytes(),
            );
        }
        lines
    }

    fn of_round(&mut self, round: u64) -> &[u8] {
        let digits = format!("{round:08}");
        self.starts.iter().for_each(|&start| self.bytes[start..start + 8].copy_from_slice(digits.as_bytes()));
        &self.bytes
    }
}

pub struct Load {
    is_done: Arc<AtomicBool>,
    feeder: JoinHandle<Result<u64>>,
    checker: JoinHandle<Result<(u64, Pauses)>>,
}

/// The times between which no output came.
pub struct Pauses(Vec<(Instant, Instant)>);

impl Pauses {
    /// The longest that overlaps this time, in milliseconds.
    pub fn longest(&self, (from, to): (Instant, Instant)) -> f64 {
        let overlapping = self.0.iter().filter(|(start, end)| *end > from && *start < to);
        overlapping.map(|(start, end)| *end - *start).max().unwrap_or(LEAST_PAUSE).as_secs_f64() * 1e3
    }
}

impl Load {
    pub fn start(mut input: ChildStdin, output: ChildStdout) -> Self {
        let is_done = Arc::new(AtomicBool::new(false));
        let (stop, mut lines) = (is_done.clone(), Lines::new(|transaction| transaction));
        let feeder = thread::spawn(move || {
            let mut rounds = (0..).take_while(|_| !stop.load(Ordering::Relaxed));
            rounds.try_fold(0, |_, round| Ok(input.write_all(lines.of_round(round)).map(|()| round + 1)?))
        });
        Self { is_done, feeder, checker: thread::spawn(move || check(output)) }
    }

    /// Ends the input. Gives the elements, each of which came out once and in its turn.
    pub fn finish(self) -> Result<(u64, Pauses)> {
        self.is_done.store(true, Ordering::Relaxed);
        let (received, pauses) = self.checker.join().map_err(|_| anyhow!("the checker panicked"))??;
        let sent = self.feeder.join().map_err(|_| anyhow!("the feeder panicked"))??;
        ensure!(sent == received, "{} elements went in, and {} came out", sent * ROUND, received * ROUND);
        Ok((sent * ROUND, pauses))
    }
}

fn check(mut output: ChildStdout) -> Result<(u64, Pauses)> {
    let mut lines = Lines::new(|transaction| transaction.scored().to_string());
    let (mut buffer, mut pauses, mut last) = (vec![0; lines.bytes.len()], Vec::new(), Instant::now());
    for round in 0.. {
        let mut filled = 0;
        while filled < buffer.len() {
            let length = output.read(&mut buffer[filled..])?;
            if length == 0 {
                ensure!(filled == 0, "the output ends in the middle of round {round}");
                return Ok((round, Pauses(pauses)));
            }
            let (before, now) = (last, Instant::now());
            pauses.extend((now - before > LEAST_PAUSE).then_some((before, now)));
            (filled, last) = (filled + length, now);
        }
        ensure!(buffer == lines.of_round(round), "the output of round {round} is wrong");
    }
    unreachable!("the rounds are endless")
}

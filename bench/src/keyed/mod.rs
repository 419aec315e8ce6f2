//! The keyed benchmark: its cases, and the figures that each gives, with their targets.
//!
//! Every input is seeded, and every expected output is worked out here, in little memory: see [`Cost`].

mod event_time;
mod nexmark;
mod payments;
mod words;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};

use crate::Options;
use crate::dofn::Runner;
use crate::job::{Job, Pipeline};
use crate::measure::{Cost, Trial};
use crate::peers::Flink;
use crate::report::Target::{AtLeast, AtMost, Under};
use crate::report::{PERCENT, RATIO, Report, Unit};
use crate::scratch::Scratch;
use payments::Payments;

const FEW_KEYS: u64 = 1000;
const MANY_KEYS: u64 = 10_000_000;
const CHECKPOINT_SECONDS: u64 = 10;

/// Flink's heap: the young generation, and an old one that the jobs with little state never fill.
const HEAP_MIB: u64 = 512;
/// A key of the running count keeps about 100 bytes alive. With this much, no full collection has to grow the heap.
const HEAP_BYTES_FOR_A_KEY: u64 = 160;

#[derive(Args, Default)]
pub struct Selection {
    /// Measure only these cases
    #[arg(long, value_name = "CASE", value_delimiter = ',')]
    only: Vec<Case>,
    /// Run only this side of the cases that have two
    #[arg(long)]
    side: Option<Side>,
    /// Leave the inputs, and each pipeline as CASE.yaml, in this folder, and reuse the inputs that it has
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// The time between checkpoints, which sets the length of those cases [default: 10]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..))]
    checkpoint_interval: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Side {
    Dofn,
    /// Needs Java and Maven
    Flink,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Case {
    /// The auction with the most bids in each sliding window
    Q5,
    /// The highest bid in each fixed window
    Q7,
    /// The same, with a plugin as the combiner
    Q7Plugin,
    /// The persons who opened auctions in the window in which they joined
    Q8,
    /// The bids in each session of each bidder
    Q11,
    /// Word count
    Words,
    /// A running count in a plugin, with 1,000 keys
    CountFew,
    /// The same with 10 million keys, or half of the records if that is less
    CountMany,
    /// The same with one key
    CountHot,
    /// dofn alone: a sum with 1,000 keys
    CombineFew,
    /// The same with 10 million keys
    CombineMany,
    /// The same with one key
    CombineHot,
    /// dofn alone: a sum in sliding windows, against fixed ones
    Sliding,
    /// dofn alone: the running count with checkpoints, against none, with 1,000 keys
    CheckpointsFew,
    /// The same with 10 million keys
    CheckpointsMany,
}

pub fn run(options: &Options, selection: &Selection, report: &mut Report) -> Result<()> {
    let scratch = &selection.keep.as_deref().map_or_else(Scratch::create, Scratch::keep)?;
    let mut bench = Bench { selection, scratch, runner: Runner::new(options, scratch)?, flink: None, report };
    let records = options.records;
    let many_keys = MANY_KEYS.min(records / 2);
    let highest_bid = |function| nexmark::highest_bid(scratch, records, function);
    let payments = |keys| Payments::generate(scratch, records, keys);

    for case in Case::value_variants().iter().filter(|case| selection.only.is_empty() || selection.only.contains(case))
    {
        let value = case.to_possible_value().expect("no case is hidden");
        let name = value.get_name();
        match case {
            Case::Q5 => bench.race(name, nexmark::hot_items(scratch, records)?, "HotItems", 0),
            Case::Q7 => bench.race(name, highest_bid(nexmark::max_by("price"))?, "HighestBid", 0),
            Case::Q7Plugin => bench.race(name, highest_bid(nexmark::top_plugin("price"))?, "HighestBid", 0),
            Case::Q8 => bench.race(name, nexmark::new_sellers(scratch, records / 2)?, "NewSellers", 0),
            Case::Q11 => bench.race(name, nexmark::bidder_sessions(scratch, records)?, "BidderSessions", 0),
            Case::Words => bench.race(name, words::count(scratch, records / 2)?, "WordCount", 0),
            Case::CountFew => bench.race(name, payments(FEW_KEYS)?.running_count(), "RunningCount", FEW_KEYS),
            Case::CountMany => bench.race(name, payments(many_keys)?.running_count(), "RunningCount", many_keys),
            Case::CountHot => bench.race(name, payments(1)?.running_count(), "RunningCount", 1),
            Case::CombineFew => bench.alone(name, payments(FEW_KEYS)?.totals()),
            Case::CombineMany => bench.alone(name, payments(many_keys)?.totals()),
            Case::CombineHot => bench.alone(name, payments(1)?.totals()),
            Case::Sliding => bench.sliding(name, &payments(FEW_KEYS)?),
            Case::CheckpointsFew => bench.checkpoints(name, &payments(FEW_KEYS)?),
            Case::CheckpointsMany => bench.checkpoints(name, &payments(many_keys)?),
        }?;
    }
    Ok(())
}

struct Bench<'a> {
    selection: &'a Selection,
    scratch: &'a Scratch,
    runner: Runner<'a>,
    /// Compiled when a case first needs it.
    flink: Option<Flink>,
    report: &'a mut Report,
}

impl Bench<'_> {
    /// dofn and the Flink job in `class`, which keeps state for `lasting_keys` to the end, taking turns.
    fn race(&mut self, name: &str, job: Job, class: &str, lasting_keys: u64) -> Result<()> {
        if self.selection.side == Some(Side::Dofn) {
            return self.alone(name, job);
        }
        let flink = &*match &mut self.flink {
            Some(flink) => flink,
            absent => absent.insert(Flink::compile(self.report)?),
        };
        let heap = HEAP_MIB + ((lasting_keys * HEAP_BYTES_FOR_A_KEY) >> 20);
        let peer: Trial =
            (&format!("{name}, Flink"), &|| flink.run(class, Some(heap), &job.inputs, self.scratch, &job.expected));
        if self.selection.side == Some(Side::Flink) {
            return self.report.compare(job.records, &job.inputs, &[peer]).map(drop);
        }
        let pipeline = Pipeline::prepare(name, &job, &self.runner, self.scratch)?;
        let costs =
            self.report.compare(job.records, &job.inputs, &[(&format!("{name}, dofn"), &|| pipeline.run()), peer])?;
        let speed = costs[1].wall_seconds / costs[0].wall_seconds;
        self.report.figure(&format!("{name}: speed against Flink"), speed, RATIO, AtLeast(2.0));
        let memory = costs[0].peak_megabytes / costs[1].peak_megabytes;
        self.report.figure(&format!("{name}: peak memory against Flink"), memory, RATIO, AtMost(0.25));
        Ok(())
    }

    fn alone(&mut self, name: &str, job: Job) -> Result<()> {
        let pipeline = Pipeline::prepare(name, &job, &self.runner, self.scratch)?;
        self.report.compare(job.records, &job.inputs, &[(&format!("{name}, dofn"), &|| pipeline.run())]).map(drop)
    }

    fn sliding(&mut self, name: &str, payments: &Payments) -> Result<()> {
        let jobs = [300, 30].map(|period| payments.windowed_totals(event_time::Windows::seconds(300, period)));
        let fixed = Pipeline::prepare("fixed", &jobs[0], &self.runner, self.scratch)?;
        let sliding = Pipeline::prepare(name, &jobs[1], &self.runner, self.scratch)?;
        let trials: [Trial; 2] = [("fixed, dofn", &|| fixed.run()), ("sliding, dofn", &|| sliding.run())];
        let costs = self.report.compare(jobs[0].records, &jobs[0].inputs, &trials)?;
        let ratio = costs[1].wall_seconds / costs[0].wall_seconds;
        self.report.figure(&format!("{name}: time against fixed windows"), ratio, RATIO, Under(2.0));
        Ok(())
    }

    fn checkpoints(&mut self, name: &str, payments: &Payments) -> Result<()> {
        let interval = self.selection.checkpoint_interval.unwrap_or(CHECKPOINT_SECONDS);
        let copies = self.copies_to_last(name, payments, 2.7 * interval as f64)?;
        let job = payments.running_count_of_copies(self.scratch, copies)?;
        let pipeline = Pipeline::prepare(name, &job, &self.runner, self.scratch)?;
        let trials: [Trial; 2] = [
            (&format!("{name}, without"), &|| pipeline.run()),
            (&format!("{name}, every {interval} s"), &|| pipeline.run_with_checkpoints(interval)),
        ];
        let costs = self.report.compare(job.records, &job.inputs, &trials)?;
        let added = 100.0 * (costs[1].wall_seconds / costs[0].wall_seconds - 1.0);
        self.report.figure(&format!("{name}: time that checkpoints add"), added, PERCENT, Under(10.0));
        let intervals = costs[0].wall_seconds / interval as f64;
        self.report.figure(&format!("{name}: length of a run"), intervals, Unit(" intervals", 1), AtLeast(2.0));
        Ok(())
    }

    /// How many copies of the input keep the running count busy for `seconds`, judging by shorter runs.
    fn copies_to_last(&self, name: &str, payments: &Payments, seconds: f64) -> Result<u64> {
        let mut copies = 1;
        loop {
            let job = payments.running_count_of_copies(self.scratch, copies)?;
            let Cost { wall_seconds, .. } = Pipeline::prepare(name, &job, &self.runner, self.scratch)?.run()?;
            if wall_seconds > seconds / 10.0 {
                return Ok((copies as f64 * seconds / wall_seconds).ceil() as u64);
            }
            copies *= 3;
        }
    }
}

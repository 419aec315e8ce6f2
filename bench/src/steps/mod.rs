//! What the other benchmarks leave out: a short job for each, with no peer, at one size and at ten times that.

mod jobs;

use anyhow::Result;
use clap::{Args, ValueEnum};

use self::jobs::Jobs;
use crate::Options;
use crate::dofn::Runner;
use crate::job::Pipeline;
use crate::measure::Trial;
use crate::report::Target::AtMost;
use crate::report::{RATIO, Report};
use crate::scratch::Scratch;
use crate::service::Service;

#[derive(Args, Default)]
pub struct Selection {
    /// Measure only these cases
    #[arg(long, value_name = "CASE", value_delimiter = ',')]
    only: Vec<Case>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Case {
    /// Lines of 50 bytes through one plugin that copies them
    OneStep,
    /// The same through 50
    FiftySteps,
    /// The same through `Flatten` and `Redistribute`
    Redistribute,
    /// The same through `LogForTesting`
    Log,
    /// The same from gzip to gzip
    Gzip,
    /// Score from CSV
    Csv,
    /// Score from a source that picks keys and times
    Fields,
    /// Envelopes with 30 headers, through a plugin
    Headers,
    /// 100 keyed outputs for each input, as envelopes
    FanOut,
    /// `GroupByKey` with skewed keys
    Group,
    /// `GroupIntoBatches` with skewed keys
    Batches,
    /// A look-up in a side input
    SideInput,
    /// A list in state and a timer, for each element
    Timers,
    /// A query of PostgreSQL
    Sql,
}

pub fn run(options: &Options, selection: &Selection, report: &mut Report) -> Result<()> {
    for case in Case::value_variants().iter().filter(|case| selection.only.is_empty() || selection.only.contains(case))
    {
        let (scratch, value) = (&Scratch::create()?, case.to_possible_value().expect("no case is hidden"));
        let (runner, name) = (Runner::new(options, scratch)?, value.get_name());
        let database = (*case == Case::Sql).then(|| Service::start("postgres")).transpose()?;
        let mut seconds = Vec::new();
        for records in [options.records / 20, options.records / 2] {
            // A costly case takes a share of the records, so that all take about as long.
            let jobs = |share: u64| Jobs { scratch, records: records / share };
            let job = match case {
                Case::OneStep => jobs(1).copies(1),
                Case::FiftySteps => jobs(5).copies(50),
                Case::Redistribute => jobs(1).through(&["Flatten", "Redistribute"]),
                Case::Log => jobs(5).through(&["LogForTesting"]),
                Case::Gzip => jobs(2).gzip(),
                Case::Csv => jobs(1).csv(),
                Case::Fields => jobs(1).fields(),
                Case::Headers => jobs(20).headers(),
                Case::FanOut => jobs(100).fan_out(),
                Case::Group => jobs(2).groups(None),
                Case::Batches => jobs(2).groups(Some(10)),
                Case::SideInput => jobs(2).side_input(),
                Case::Timers => jobs(2).timers(),
                Case::Sql => jobs(100).sql(database.as_ref().map_or("", |it| &it.address)),
            }?;
            let pipeline = Pipeline::prepare(name, &job, &runner, scratch)?;
            let trial: Trial = (name, &|| pipeline.run());
            seconds.push(report.compare(job.records, &job.inputs, &[trial])?[0].cpu_seconds);
        }
        let growth = format!("{name}: CPU time at ten times the size");
        report.figure(&growth, seconds[1] / seconds[0], RATIO, AtMost(12.0));
    }
    Ok(())
}

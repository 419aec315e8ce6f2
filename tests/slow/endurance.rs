//! Half an hour of one process under Kafka's load, with swaps, failing elements and a broker that comes and goes.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use dofn_tests::*;

use crate::broker::Kafka;

const MINUTES: u64 = 30;
const RECORDS_A_SECOND: usize = 4_000;
/// Of the records, those that end in this make the plugin trap.
const POISON: &str = "777";

fn size_of(path: &Path) -> u64 {
    let inside = path.read_dir().into_iter().flatten().flatten().map(|entry| size_of(&entry.path()));
    inside.sum::<u64>() + path.metadata().map_or(0, |file| file.len())
}

/// Its resident bytes, its descriptors, and the bytes of its state and its cache.
fn usage(job: &Process, project: &Project) -> [u64; 3] {
    let own = Path::new("/proc").join(job.id().to_string());
    let pages: u64 = std::fs::read_to_string(own.join("statm")).unwrap().split(' ').nth(1).unwrap().parse().unwrap();
    [
        pages << 12,
        own.join("fd").read_dir().unwrap().count() as u64,
        size_of(&project.path("state")) + size_of(&project.path("cache")),
    ]
}

#[test]
fn memory_descriptors_and_disk_stay_flat_and_nothing_is_lost() {
    let (project, length) = (Project::new(), Duration::from_secs(60 * MINUTES));
    let mut kafka = Kafka::start(&[]);
    kafka.create(&["in", "copies"], 4);
    let traits = |version: usize| format!("v={} need=value:n trap={POISON} log=9999", version % 5);
    let run = project.graph([
        kafka.source("in"),
        project.first_version(&traits(0)).catching().reads(&["In"]),
        write_text("counts").named("Counts").reads(&["Step"]),
        kafka.sink("copies").with("exactly_once", true).reads(&["Step"]),
    ]);
    let run = run.env("DOFN_CACHE_DIR", project.path("cache")).env("DOFN_TOKEN", "a-token-for-the-soak");
    let job = project.serve(run.args(&["--state", "state", "--checkpoint-interval", "2s"]).patience(2 * length));

    let (started, mut sent, mut readings) = (Instant::now(), 0, Vec::new());
    for round in (1..).take_while(|_| started.elapsed() < length) {
        kafka.produce_numbers("in", sent..sent + RECORDS_A_SECOND);
        sent += RECORDS_A_SECOND;
        ["/api/job", "/api/traces", "/metrics"].iter().for_each(|path| assert_eq!(job.get(path).0, 200));
        if round % 3 == 0 {
            job.deploy(&traits(round)).env("DOFN_TOKEN", "a-token-for-the-soak").succeeds();
        }
        if round % 240 == 0 {
            kafka.service.stop();
            sleep(Duration::from_secs(5));
            kafka.start_again();
        } else if round % 120 == 0 {
            kafka.service.freeze(true);
            sleep(Duration::from_secs(15));
            kafka.service.freeze(false);
        }
        readings.push(usage(&job.process, &project));
        sleep(Duration::from_secs(round as u64).saturating_sub(started.elapsed()));
    }
    kafka.await_committed(&job.process, "in", sent);
    job.process.stop().says("the outage is over");

    // Each of the seven keys counts its own records, and all that were not poison are there once.
    let (mut seen, mut counts) = (vec![false; sent], [0; 7]);
    for line in BufReader::new(std::fs::File::open(project.path("counts")).unwrap()).lines().map(Result::unwrap) {
        let (number, count) = line[2..].split_once(" n=").unwrap();
        let number: usize = number.parse().unwrap();
        counts[number % 7] += 1;
        assert!(!std::mem::replace(&mut seen[number], true) && count == counts[number % 7].to_string(), "{line}");
    }
    assert!(seen.iter().enumerate().all(|(number, &seen)| seen != number.to_string().ends_with(POISON)));
    assert_eq!(project.rejects().len(), sent / 1_000);

    // The queues and the console's stores are full by the second third.
    let third = readings.len() / 3;
    let median = |part: &[[u64; 3]], of: usize| {
        *Vec::from_iter(part.iter().map(|it| it[of])).select_nth_unstable(part.len() / 2).1
    };
    for (of, what) in ["memory", "descriptors", "disk"].into_iter().enumerate() {
        let (before, after) = (median(&readings[third..2 * third], of), median(&readings[2 * third..], of));
        eprintln!("{what}: {before}, and then {after}, over {sent} records and {} swaps", readings.len() / 3);
        assert!(after <= before + before / 10, "{what} grew from {before} to {after}");
    }
}

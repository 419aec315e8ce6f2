//! What becomes of spans when a collector is quick, slow, failing or away.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use futures::executor::block_on;
use tonic::Code;

use crate::collector::{Answer, Collector};
use crate::job::{Job, for_each_protocol, large_spans, span, wait_until};
use crate::server::Port;

const SECOND: Duration = Duration::from_secs(1);

fn first(answer: Answer) -> Collector {
    Collector::answering(move |earlier| if earlier == 0 { answer.clone() } else { Answer::Accept })
}

#[test]
fn a_burst_from_several_workers_loses_nothing() {
    for_each_protocol(|protocol| {
        let collector = Collector::accepting();
        let job = Job::start(protocol, collector.address, "");
        thread::scope(|scope| {
            for worker in 0..4 {
                let queue = job.queue.clone();
                scope.spawn(move || {
                    for first in (worker * 25_000..).step_by(50).take(500) {
                        block_on(queue.push(&Vec::from_iter((first + 1..=first + 50).map(span))));
                    }
                });
            }
        });
        let (report, _) = job.finish();
        assert_eq!((report.exported, report.dropped, report.last_error), (100_000, 0, None));
        assert!(collector.span_ids().into_iter().eq(1..=100_000));
    });
}

#[test]
fn a_slow_collector_holds_the_job_back_and_gets_everything() {
    let collector = Collector::answering(|_| Answer::AcceptAfter(SECOND / 2));
    let job = Job::start("grpc", collector.address, "");
    let start = Instant::now();
    job.push(large_spans(1..=600));
    assert!(start.elapsed() > 2 * SECOND);
    assert_eq!(job.finish().0.dropped, 0);
    assert!(collector.span_ids().into_iter().eq(1..=600));
}

#[test]
fn a_span_of_an_idle_job_is_sent_without_waiting_for_more() {
    let collector = Collector::accepting();
    let job = Job::start("grpc", collector.address, "");
    for id in 1..=2 {
        job.push([span(id)]);
        wait_until(2 * SECOND, || collector.span_ids().contains(&id));
    }
    assert_eq!(job.finish().0.exported, 2);
}

#[test]
fn a_retryable_failure_is_retried_no_sooner_than_the_collector_asks() {
    for_each_protocol(|protocol| {
        let collector = Collector::answering(|earlier| match earlier {
            0 => Answer::Fail(503, Code::Unavailable),
            1 => Answer::Throttle,
            _ => Answer::Accept,
        });
        Job::start(protocol, collector.address, "").export_one().unwrap();
        let [_, throttled, accepted] = &collector.requests()[..] else { panic!("not three requests") };
        assert!(accepted.at - throttled.at >= SECOND);
    });
}

#[test]
fn a_refusal_is_not_retried_and_its_message_shows_no_secret() {
    for_each_protocol(|protocol| {
        for answer in [Answer::Fail(401, Code::Unauthenticated), Answer::Fail(500, Code::ResourceExhausted)] {
            let collector = first(answer);
            let job =
                Job::start(protocol, collector.address, "otel.exporter.otlp.headers=authorization=Bearer%20secret");
            let warning = job.export_one().unwrap_err();
            assert!(warning.contains("not for") && !warning.contains("secret"), "{warning}");
            assert_eq!(collector.requests().len(), 1);
        }
    });
}

#[test]
fn rejected_spans_count_as_dropped_whatever_number_the_collector_gives() {
    for_each_protocol(|protocol| {
        for (rejected, dropped) in [(3, 3), (0, 0), (-1, 0), (i64::MAX, 10)] {
            let job = Job::start(protocol, first(Answer::RejectSome(rejected)).address, "");
            job.push((1..=10).map(span));
            let (report, warning) = job.finish();
            assert_eq!((report.exported, report.dropped), (10 - dropped, dropped));
            assert!(warning.is_none_or(|warning| warning.contains("too old")));
        }
    });
}

#[test]
fn a_request_that_times_out_costs_only_its_own_spans() {
    for_each_protocol(|protocol| {
        let collector = first(Answer::Stall);
        let job = Job::start(protocol, collector.address, "otel.exporter.otlp.timeout=700;otel.bsp.schedule.delay=10");
        job.push([span(1)]);
        thread::sleep(SECOND);
        job.push([span(2)]);
        let (report, warning) = job.finish();
        assert_eq!((report.exported, report.dropped, collector.span_ids()), (1, 1, vec![2]));
        assert!(warning.unwrap().contains("no reply within 700ms"));
    });
}

#[test]
fn a_collector_that_is_down_or_stalled_delays_the_job_only_briefly() {
    for_each_protocol(|protocol| {
        let (down, stalled) = (Port::new(), Collector::answering(|_| Answer::Stall));
        thread::scope(|scope| {
            for (address, cause) in [(down.address(), "refused"), (stalled.address, "does not reply")] {
                scope.spawn(move || {
                    let job = Job::start(protocol, address, "");
                    let start = Instant::now();
                    large_spans(1..=2000).for_each(|span| job.push([span]));
                    assert!((2 * SECOND..4 * SECOND).contains(&start.elapsed()), "{:?}", start.elapsed());
                    let (report, warning) = job.finish();
                    assert!((5 * SECOND..7 * SECOND).contains(&start.elapsed()), "{:?}", start.elapsed());
                    assert_eq!((report.exported, report.dropped), (0, 2000));
                    assert!(warning.as_ref().unwrap().contains(cause), "{warning:?}");
                });
            }
        });
    });
}

#[test]
fn export_recovers_when_the_collector_comes_up() {
    for_each_protocol(|protocol| {
        let port = Port::new();
        let job = Job::start(protocol, port.address(), "");
        job.push(large_spans(1..=400));
        let collector = Collector::on(port, None, |_| Answer::Accept);
        wait_until(5 * SECOND, || collector.requests().len() > 4);
        job.push(large_spans(401..=800));
        let (report, _) = job.finish();
        let ids = collector.span_ids();
        assert!(report.dropped > 0 && ids.ends_with(&Vec::from_iter(401..=800)));
        assert_eq!((report.exported, report.dropped), (ids.len() as u64, 800 - ids.len() as u64));
    });
}

#[test]
fn dropping_the_exporter_frees_a_waiting_worker() {
    let collector = Collector::answering(|_| Answer::Stall);
    let job = Job::start("grpc", collector.address, "");
    let (queue, pushed) = (job.queue.clone(), Arc::new(AtomicBool::new(false)));
    let done = pushed.clone();
    thread::spawn(move || {
        block_on(queue.push(&Vec::from_iter(large_spans(1..=400))));
        done.store(true, Ordering::Relaxed);
    });
    wait_until(2 * SECOND, || !collector.requests().is_empty());
    drop(job);
    wait_until(SECOND, || pushed.load(Ordering::Relaxed));
}

//! Four queries in the style of Nexmark, each with dofn's pipeline and the output that it must give.

mod events;

use std::collections::HashMap;
use std::mem;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

use super::event_time::{Timed, Windows, combine, disordered, duration, source};
use crate::digest::Digest;
use crate::job::{Job, plugin_step};
use crate::scratch::Scratch;
use events::{AUCTIONS_IN_A_ROUND, Bid, auctions, bids, persons};

const FIXED: Windows = Windows::seconds(10, 10);
const SLIDING: Windows = Windows::seconds(10, 2);
const SESSION_GAP_MILLIS: u64 = 10_000;

/// Query 5: the auction with the most bids in each sliding window.
pub fn hot_items(scratch: &Scratch, records: u64) -> Result<Job> {
    let path = bid_file(scratch, records)?;
    let windows = SLIDING.fold(bids(records), |counts: &mut HashMap<u64, u64>, bid| {
        *counts.entry(bid.auction).or_default() += 1;
    });
    let lines = windows.map(|counts| {
        top_line(counts.into_iter().map(|(auction, bids)| (bids, format!(r#"{{"auction":{auction},"bids":{bids}}}"#))))
    });
    let transforms =
        vec![source("Bids", &path, SLIDING.windowing()), count_bids("auction"), top_step("Counts", max_by("bids"))];
    Ok(Job { inputs: vec![path], records, transforms, expected: Digest::of_lines(lines) })
}

/// Query 7: the highest bid in each fixed window.
pub fn highest_bid(scratch: &Scratch, records: u64, function: Value) -> Result<Job> {
    let path = bid_file(scratch, records)?;
    let windows = FIXED.fold(bids(records), |rising: &mut Vec<Bid>, bid| {
        if rising.last().is_none_or(|highest| bid.price >= highest.price) {
            rising.push(*bid);
        }
    });
    let lines = windows.map(|rising| top_line(rising.iter().map(|bid| (bid.price, bid.to_string()))));
    let transforms = vec![source("Bids", &path, FIXED.windowing()), top_step("Bids", function)];
    Ok(Job { inputs: vec![path], records, transforms, expected: Digest::of_lines(lines) })
}

/// Query 8: the persons who opened auctions in the window in which they joined, and how many.
pub fn new_sellers(scratch: &Scratch, records: u64) -> Result<Job> {
    let joined = records / (1 + AUCTIONS_IN_A_ROUND);
    let opened = joined * AUCTIONS_IN_A_ROUND;
    let inputs = vec![
        scratch.input(&format!("persons-{joined}.jsonl"), disordered(persons(joined)))?,
        scratch.input(&format!("auctions-{opened}.jsonl"), disordered(auctions(opened)))?,
    ];

    // Both kinds of event are in every window, so the two sequences of windows pair up.
    let newcomers = FIXED.fold(persons(joined), |ids: &mut Vec<u64>, person| ids.push(person.id));
    let sellers = FIXED.fold(auctions(opened), |counts: &mut HashMap<u64, u64>, auction| {
        *counts.entry(auction.seller).or_default() += 1;
    });
    let lines = newcomers.zip(sellers).flat_map(|(ids, counts)| {
        ids.into_iter().filter_map(move |id| {
            Some(format!(r#"{{"id":{id},"name":"person-{id}","auctions":{}}}"#, counts.get(&id)?))
        })
    });

    let keyed_source = |name, path: &PathBuf, key_field: &str| {
        let mut source = source(name, path, FIXED.windowing());
        source["config"]["key_field"] = key_field.into();
        source
    };
    let both = json!({"persons": "Persons", "auctions": "Opened"});
    let transforms = vec![
        keyed_source("Persons", &inputs[0], "id"),
        keyed_source("Auctions", &inputs[1], "seller"),
        combine("Opened", "Auctions", Value::Null, json!({"count": {"fn": "count"}})),
        json!({"type": "CoGroupByKey", "name": "Join", "input": both, "config": {"drop_late": true}}),
        plugin_step("Sellers", "Join", "new-sellers"),
    ];
    Ok(Job { inputs, records: joined + opened, transforms, expected: Digest::of_lines(lines) })
}

/// Query 11: the number of bids in each session of each bidder.
pub fn bidder_sessions(scratch: &Scratch, records: u64) -> Result<Job> {
    let path = bid_file(scratch, records)?;
    let windowing = json!({"type": "sessions", "gap": duration(SESSION_GAP_MILLIS)});
    let transforms = vec![source("Bids", &path, windowing), count_bids("bidder")];
    Ok(Job { inputs: vec![path], records, transforms, expected: sessions(bids(records)) })
}

/// A line for each session of each bidder.
fn sessions(bids: impl Iterator<Item = Bid>) -> Digest {
    let mut digest = Digest::default();
    let mut close = |(bidder, (_, bids))| digest.add(format!(r#"{{"bidder":{bidder},"bids":{bids}}}"#).as_bytes());
    // Each bidder's last session: its end, and its number of bids.
    let mut open = HashMap::<u64, (u64, u64)>::new();
    for (index, bid) in bids.enumerate() {
        // Only to stay small.
        if index % 100_000 == 0 {
            open.extract_if(|_, (end, _)| *end <= bid.time()).for_each(&mut close);
        }
        let session = open.entry(bid.bidder).or_insert((u64::MAX, 0));
        if session.0 <= bid.time() {
            close((bid.bidder, mem::take(session)));
        }
        *session = (bid.time() + SESSION_GAP_MILLIS, session.1 + 1);
    }
    open.into_iter().for_each(close);
    digest
}

fn bid_file(scratch: &Scratch, records: u64) -> Result<PathBuf> {
    scratch.input(&format!("bids-{records}.jsonl"), disordered(bids(records)))
}

fn count_bids(group_by: &str) -> Value {
    combine("Counts", "Bids", json!(group_by), json!({"bids": {"fn": "count"}}))
}

pub fn max_by(field: &str) -> Value {
    json!({"fn": "max_by", "value": field})
}

/// What [`max_by`] does, as a plugin.
pub fn top_plugin(field: &str) -> Value {
    json!({"fn": {"plugin": xtask::root().join("plugins/top"), "params": {"by": field}}})
}

fn top_step(input: &str, function: Value) -> Value {
    combine("Top", input, json!([]), json!({"top": function}))
}

/// What [`top_step`] gives: the JSON with the greatest rank, and then the greatest bytes.
fn top_line(ranked: impl Iterator<Item = (u64, String)>) -> String {
    format!(r#"{{"top":{}}}"#, ranked.max().expect("no window is empty").1)
}

//! Running counts and sums over payments from a chosen number of accounts.

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::event_time::{self, FIRST_MILLISECOND, Timed, Windows, disordered};
use crate::digest::Digest;
use crate::job::{Job, plugin_step};
use crate::scratch::Scratch;

/// A prime above any number of accounts, so that its multiples reach them all, in a scattered order.
const STRIDE: u64 = 2_654_435_761;

/// Displays as a JSON line of about 50 bytes.
struct Payment {
    account: u64,
    amount: u64,
    time: u64,
}

impl Timed for Payment {
    fn time(&self) -> u64 {
        self.time
    }
}

impl Display for Payment {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { account, amount, time } = self;
        write!(out, r#"{{"account":{account},"amount":{amount},"ts":{time}}}"#)
    }
}

/// The accounts take turns. So every one is used, and its results can be worked out with no table of them all.
fn nth(index: u64, accounts: u64) -> Payment {
    let amount = 1 + xxh3_64(&index.to_le_bytes()) % 10_000;
    Payment { account: index % accounts * STRIDE % accounts, amount, time: FIRST_MILLISECOND + index }
}

/// A file of payments, one for each millisecond.
pub struct Payments {
    path: PathBuf,
    records: u64,
    accounts: u64,
}

impl Payments {
    /// There must be at least as many records as accounts.
    pub fn generate(scratch: &Scratch, records: u64, accounts: u64) -> Result<Self> {
        let payments = disordered((0..records).map(|index| nth(index, accounts)));
        let path = scratch.input(&format!("payments-{records}-from-{accounts}.jsonl"), payments)?;
        Ok(Self { path, records, accounts })
    }

    /// For each payment, how many its account has made so far.
    pub fn running_count(&self) -> Job {
        self.running_count_in(self.path.clone(), 1)
    }

    pub fn running_count_of_copies(&self, scratch: &Scratch, copies: u64) -> Result<Job> {
        Ok(self.running_count_in(scratch.copies(&self.path, copies)?, copies))
    }

    fn running_count_in(&self, files: PathBuf, copies: u64) -> Job {
        let lines = self.by_account().flat_map(|(account, payments)| {
            (1..=copies * payments.count() as u64)
                .map(move |count| fmt::from_fn(move |out| write!(out, r#"{{"account":{account},"count":{count}}}"#)))
        });
        let transforms = vec![
            json!({"type": "ReadFromJson", "name": "Payments", "config": {"path": files, "key_field": "account"}}),
            plugin_step("Count", "Payments", "running-count"),
        ];
        Job {
            inputs: vec![self.path.clone()],
            records: copies * self.records,
            transforms,
            expected: Digest::of_lines(lines),
        }
    }

    /// Each account's total.
    pub fn totals(&self) -> Job {
        let totals = self.by_account().map(|(account, payments)| (account, payments.map(|it| it.amount).sum()));
        let config = json!({"group_by": "account", "combine": {"amount": "sum"}});
        let transforms = vec![
            json!({"type": "ReadFromJson", "name": "Payments", "config": {"path": self.path}}),
            json!({"type": "Combine", "name": "Totals", "input": "Payments", "config": config}),
        ];
        self.totalling(transforms, totals)
    }

    /// Each account's total in each window.
    pub fn windowed_totals(&self, windows: Windows) -> Job {
        let payments = (0..self.records).map(|index| nth(index, self.accounts));
        let totals = windows.fold(payments, |totals: &mut HashMap<u64, u64>, payment| {
            *totals.entry(payment.account).or_default() += payment.amount;
        });
        let transforms = vec![
            event_time::source("Payments", &self.path, windows.windowing()),
            event_time::combine("Totals", "Payments", json!("account"), json!({"amount": "sum"})),
        ];
        self.totalling(transforms, totals.flatten())
    }

    fn totalling(&self, transforms: Vec<Value>, totals: impl Iterator<Item = (u64, u64)>) -> Job {
        let lines = totals.map(|(account, total)| format!(r#"{{"account":{account},"amount":{total}}}"#));
        Job { inputs: vec![self.path.clone()], records: self.records, transforms, expected: Digest::of_lines(lines) }
    }

    fn by_account(&self) -> impl Iterator<Item = (u64, impl Iterator<Item = Payment>)> {
        let Self { records, accounts, .. } = *self;
        (0..accounts).map(move |first| {
            let payments = (first..records).step_by(accounts as usize).map(move |index| nth(index, accounts));
            (nth(first, accounts).account, payments)
        })
    }
}

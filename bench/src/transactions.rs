//! The input of the score workload, and the output that it must give.

use std::fmt::{self, Display, Write as _};
use std::io::Write as _;
use std::path::PathBuf;

use anyhow::Result;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::digest::Digest;
use crate::scratch::write_synced;

pub const CSV_HEADER: &str = "id,account,amount,country,ts";
const SEED: u64 = 1;
const ACCOUNTS: u64 = 1000;
const FIRST_MILLISECOND: u64 = 1_790_000_000_000;
const MILLISECONDS_APART: u64 = 250;
const COUNTRIES: &[&str] = &["US", "US", "US", "US", "US", "US", "GB", "DE", "FR", "BR", "IN", "JP"];
pub const MERCHANTS: &[&str] = &["books", "cafe", "fuel", "games", "hotel", "market", "taxi", "toys"];
const CHANNELS: &[&str] = &["app", "pos", "web"];

/// Displays as a JSON line of about 120 bytes.
pub struct Transaction {
    number: u64,
    account: u64,
    cents: u64,
    country: &'static str,
    millisecond: u64,
    merchant: &'static str,
    channel: &'static str,
}

impl Transaction {
    /// Every field comes from a seeded hash of `index`, so the data is the same on every machine.
    pub fn nth(index: u64) -> Self {
        let mut bits = xxh3_64_with_seed(&index.to_le_bytes(), SEED);
        let mut below = |bound: u64| {
            let drawn = bits % bound;
            bits /= bound;
            drawn
        };
        let mut pick = |choices: &[&'static str]| choices[below(choices.len() as u64) as usize];
        let (country, merchant, channel) = (pick(COUNTRIES), pick(MERCHANTS), pick(CHANNELS));
        let most_cents = if below(10) == 0 { 999_900 } else { 49_900 };
        Self {
            number: index + 1,
            account: 1 + below(ACCOUNTS),
            cents: 100 + below(most_cents),
            millisecond: FIRST_MILLISECOND + index * MILLISECONDS_APART + below(MILLISECONDS_APART),
            country,
            merchant,
            channel,
        }
    }

    /// The line that scoring must give. It is worked out in whole cents, and shares no code with any contestant.
    pub fn scored(&self) -> impl Display {
        let Self { number, account, millisecond, .. } = self;
        let score = self.cents / 10_000 + if self.country == "US" { 0 } else { 20 };
        fmt::from_fn(move |out| {
            write!(out, r#"{{"id":"tx-{number}","account":"acct-{account}","score":{score},"ts":{millisecond}}}"#)
        })
    }

    /// As a row under [`CSV_HEADER`].
    pub fn csv(&self) -> String {
        let Self { number, account, cents, country, millisecond, .. } = self;
        format!("tx-{number},acct-{account},{}.{:02},{country},{millisecond}", cents / 100, cents % 100)
    }

    /// What `join-side-input` gives, if each merchant's category is its name in capitals.
    pub fn joined(&self) -> String {
        let Self { number, merchant, .. } = self;
        let (amount, category) = (self.cents as f64 / 100.0, merchant.to_uppercase());
        format!(r#"{{"id":"tx-{number}","merchant":"{merchant}","amount":{amount:?},"category":"{category}"}}"#)
    }
}

impl Display for Transaction {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { number, account, cents, country, millisecond, merchant, channel } = self;
        write!(out, r#"{{"id":"tx-{number}","account":"acct-{account}","amount":{}.{:02},"#, cents / 100, cents % 100)?;
        write!(out, r#""country":"{country}","ts":{millisecond},"merchant":"{merchant}","via":"{channel}"}}"#)
    }
}

/// A file of transactions.
pub struct Input {
    pub path: PathBuf,
    /// Of the file itself.
    pub lines: Digest,
    /// Of what scoring it must give.
    pub scored: Digest,
}

impl Input {
    pub fn generate(path: PathBuf, records: u64) -> Result<Self> {
        Self::generate_poisoned(path, records, |_| false)
    }

    /// Lines at the indices that `is_poison` picks start with `panic`, and have no score.
    pub fn generate_poisoned(path: PathBuf, records: u64, is_poison: impl Fn(u64) -> bool) -> Result<Self> {
        Self::generate_with(path, records, is_poison, "")
    }

    /// `more` is fields that each line has ahead of its own, each with a comma after it.
    pub fn generate_with(path: PathBuf, records: u64, is_poison: impl Fn(u64) -> bool, more: &str) -> Result<Self> {
        let (mut lines, mut scored) = (Digest::default(), Digest::default());
        let mut line = String::new();
        write_synced(&path, |file| {
            for index in 0..records {
                let transaction = Transaction::nth(index);
                line.clear();
                if is_poison(index) {
                    line.push_str("panic ");
                } else {
                    write!(line, "{}", transaction.scored())?;
                    scored.add(line.as_bytes());
                    line.clear();
                }
                write!(line, "{transaction}")?;
                line.insert_str(1, more);
                lines.add(line.as_bytes());
                writeln!(file, "{line}")?;
            }
            Ok(())
        })?;
        Ok(Self { path, lines, scored })
    }

    pub fn records(&self) -> u64 {
        self.lines.count()
    }
}

//! Word count, over made-up words that are as unevenly used as real ones.

use std::fmt;

use anyhow::Result;
use fastrand::Rng;
use serde_json::json;

use crate::digest::Digest;
use crate::job::{Job, plugin_step};
use crate::scratch::Scratch;

/// There are two to this power words, less one.
const VOCABULARY_BITS: u32 = 16;
const WORDS_IN_A_LINE: usize = 12;
const SYLLABLES: [&str; 16] =
    ["a", "be", "ci", "do", "fu", "ga", "he", "ki", "lo", "mu", "na", "pe", "ri", "sto", "tu", "wha"];

pub fn count(scratch: &Scratch, records: u64) -> Result<Job> {
    let words: Vec<_> = (0..1 << VOCABULARY_BITS).map(spell).collect();
    let text = lines(records).map(|[first, rest @ ..]| {
        let words = &words;
        fmt::from_fn(move |out| {
            out.write_str(&words[first])?;
            rest.iter().try_for_each(|&rank| write!(out, " {}", words[rank]))
        })
    });
    let path = scratch.input(&format!("text-{records}.txt"), text)?;

    let mut counts = vec![0_u64; words.len()];
    lines(records).flatten().for_each(|rank| counts[rank] += 1);
    let used = words.iter().zip(counts).filter(|&(_, count)| count > 0);
    let expected = Digest::of_lines(used.map(|(word, count)| format!(r#"{{"key":"{word}","count":{count}}}"#)));

    let transforms = vec![
        json!({"type": "ReadFromText", "name": "Lines", "config": {"path": path}}),
        plugin_step("Words", "Lines", "split-words"),
        json!({"type": "Combine", "name": "Counts", "input": "Words", "config": {"combine": {"count": {"fn": "count"}}}}),
    ];
    Ok(Job { inputs: vec![path], records, transforms, expected })
}

/// The ranks of each line's words. Each doubling of the rank is as likely as the last, which is close to Zipf's law.
fn lines(count: u64) -> impl Iterator<Item = [usize; WORDS_IN_A_LINE]> {
    let mut rng = Rng::with_seed(1);
    (0..count).map(move |_| {
        std::array::from_fn(|_| {
            let least = 1 << rng.u32(..VOCABULARY_BITS);
            rng.u32(least..2 * least) as usize
        })
    })
}

/// A syllable for each digit, so common words are short. No two syllables start alike, so no two words are the same.
fn spell(mut rank: usize) -> String {
    let mut word = String::new();
    while rank > 0 {
        word.push_str(SYLLABLES[rank % SYLLABLES.len()]);
        rank /= SYLLABLES.len();
    }
    word
}

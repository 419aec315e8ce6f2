//! How many keys a step has lately had, and how much the most frequent one weighs.

use std::time::{Duration, Instant};

/// A HyperLogLog over the hashes that keys have anyway, at a nanosecond each. Its error is about 3%.
const REGISTERS: usize = 1 << 10;
const SAMPLES: usize = 256;
const SAMPLES_PER_BUNDLE: usize = 8;
/// A key counts for one to two of these after it was last seen, or until the next key comes.
const GENERATION: Duration = Duration::from_secs(30);

pub(crate) struct Keys {
    /// The current generation, and the one before.
    registers: [[u8; REGISTERS]; 2],
    since: Instant,
    /// The latest samples, and how many there have been.
    samples: [u32; SAMPLES],
    sampled: usize,
}

impl Default for Keys {
    fn default() -> Self {
        Self { registers: [[0; REGISTERS]; 2], since: Instant::now(), samples: [0; SAMPLES], sampled: 0 }
    }
}

impl Keys {
    pub(super) fn see<T>(&mut self, items: &[T], hash: impl Fn(&T) -> u32) {
        if self.since.elapsed() > GENERATION {
            (self.registers, self.since) = ([[0; REGISTERS], self.registers[0]], Instant::now());
        }
        for hash in items.iter().map(&hash) {
            let register = &mut self.registers[0][hash as usize % REGISTERS];
            *register = (*register).max((hash >> REGISTERS.ilog2() | 1 << 22).trailing_zeros() as u8 + 1);
        }
        for _ in 0..items.len().min(SAMPLES_PER_BUNDLE) {
            // At scattered places, since keys often come in a cycle.
            let place = (self.sampled as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
            self.samples[self.sampled % SAMPLES] = hash(&items[((place * items.len() as u64) >> 32) as usize]);
            self.sampled += 1;
        }
    }

    pub(super) fn distinct(&self) -> u64 {
        let ([now, before], size) = (&self.registers, REGISTERS as f64);
        let ranks = now.iter().zip(before).map(|(&now, &before)| i32::from(now.max(before)));
        let empty = ranks.clone().filter(|&rank| rank == 0).count() as f64;
        let estimate = 0.72 * size * size / ranks.map(|rank| 0.5_f64.powi(rank)).sum::<f64>();
        (if estimate <= 2.5 * size && empty > 0.0 { size * (size / empty).ln() } else { estimate }).round() as u64
    }

    /// The share of the latest elements that have the most frequent key.
    pub(super) fn top_share(&self) -> f64 {
        let mut samples = self.samples[..self.sampled.min(SAMPLES)].to_vec();
        samples.sort_unstable();
        samples.chunk_by(u32::eq).map(<[u32]>::len).max().unwrap_or(0) as f64 / samples.len().max(1) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keyed::hash_key;

    #[test]
    fn the_estimates_are_near_the_truth_at_any_size() {
        for count in [1_u32, 3, 40, 2_000, 300_000] {
            let mut keys = Keys::default();
            let all = Vec::from_iter((1..count.max(2_000)).flat_map(|key| [0, key % count, 0]));
            all.chunks(30).for_each(|bundle| keys.see(bundle, |key| hash_key(&key.to_le_bytes())));
            assert!((keys.distinct() as f64 / f64::from(count) - 1.0).abs() < 0.08, "{} for {count}", keys.distinct());
            assert!((keys.top_share() - (2.0 + 1.0 / f64::from(count)) / 3.0).abs() < 0.1, "{}", keys.top_share());
        }
    }
}

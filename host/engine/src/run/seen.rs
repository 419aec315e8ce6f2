//! The ids of the records that a source has lately sent, by which it drops those that come again.
//!
//! A position is a generation, in its top 32 bits, and 96 bits of an id. A generation lasts ten minutes in which the job
//! runs, and the last two are kept. So a record that a crash left unacknowledged is known however long the job was down.

use std::time::{Duration, Instant};

use anyhow::Result;
use dofn_state::Table;

const GENERATION: Duration = Duration::from_secs(600);
const SHIFT: u32 = 96;

pub(super) struct Seen {
    pub table: Table,
    generation: u128,
    began: Instant,
    /// How long the generation had lasted in earlier runs, which the entry at position zero keeps.
    earlier: Duration,
}

impl Seen {
    pub(super) fn open(mut table: Table) -> Result<Self> {
        let saved = table.get(0, &[])?.map(postcard::from_bytes).transpose()?;
        let (generation, earlier) = saved.unwrap_or((2, Duration::ZERO));
        Ok(Self { table, generation, began: Instant::now(), earlier })
    }

    /// The rows whose ids are new, which from now on are not.
    pub(super) fn admit(&mut self, ids: &[u128]) -> Result<Vec<usize>> {
        if self.earlier + self.began.elapsed() > GENERATION {
            self.table.remove_range(1..=(self.generation << SHIFT) - 1)?;
            (self.generation, self.began, self.earlier) = (self.generation + 1, Instant::now(), Duration::ZERO);
        }
        self.table.put(0, &[], &postcard::to_stdvec(&(self.generation, self.earlier + self.began.elapsed()))?)?;
        let mut rows = Vec::with_capacity(ids.len());
        for (row, id) in ids.iter().enumerate() {
            let [before, now] = [self.generation - 1, self.generation].map(|it| it << SHIFT | id >> (128 - SHIFT));
            if self.table.get(before, &[])?.is_none() && self.table.get(now, &[])?.is_none() {
                rows.push(row);
            }
            self.table.put(now, &[], &[])?;
        }
        self.table.trim()?;
        Ok(rows)
    }
}

#[cfg(test)]
mod tests {
    use dofn_state::Store;

    use super::*;

    #[test]
    fn an_id_is_known_for_one_whole_generation_after_its_own_and_then_forgotten() {
        let mut seen = Seen::open(Table::open(&Store::temporary(1 << 20), "seen").unwrap()).unwrap();
        let [a, b, c] = [1, 2, 3].map(|id: u128| id << 100);
        let mut later = |ids: &[u128]| {
            seen.earlier = 2 * GENERATION;
            seen.admit(ids).unwrap()
        };
        assert_eq!(later(&[a, b, a]), [0, 1]);
        assert_eq!(later(&[a, c]), [1]);
        assert_eq!(later(&[a, b, c]), [1]);
    }
}

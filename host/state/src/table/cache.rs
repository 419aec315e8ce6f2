//! Moves a table's pages between memory and the store, and counts the memory.

use std::mem;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Place, Table};
use crate::page::Page;

impl Table {
    /// Writes the changes to the store's open transaction, so that the next commit has the table as it is now. Pages
    /// stay in memory. A temporary store has nothing to commit, and only notes whether the table is empty.
    pub fn flush(&mut self) -> Result<()> {
        if !self.changed {
            return Ok(());
        }
        if self.blobs.store.is_temporary() {
            self.blobs.store.note_table(&self.blobs.name, !self.is_empty());
        } else {
            let (started, mut next) = (Instant::now(), self.directory.find(0));
            while let Some(place) = next {
                self.blobs.save(&mut self.directory[place])?;
                next = self.directory.next(place);
            }
            self.blobs.publish(&self.directory)?;
            self.time_in_store += started.elapsed();
        }
        self.changed = false;
        Ok(())
    }

    /// Evicts pages if the store's tables are over their memory and this one has more than its share. Tables in use do
    /// this by themselves; call it now and then so that idle ones give memory back.
    pub fn trim(&mut self) -> Result<()> {
        self.make_room(None)
    }

    /// The time that has gone to loading, evicting and flushing pages since the last call.
    pub fn take_time_in_store(&mut self) -> Duration {
        mem::take(&mut self.time_in_store)
    }

    /// Loads a page for use. Other pages may be evicted, but no place changes.
    #[inline]
    pub(super) fn visit(&mut self, place: Place) -> Result<&Page> {
        if !self.directory[place].is_loaded() || self.cached.abs_diff(self.reported) > self.step {
            self.prepare(place)?;
        }
        let node = &mut self.directory[place];
        *node.used.get_mut() = true;
        Ok(&node.page)
    }

    #[cold]
    fn prepare(&mut self, place: Place) -> Result<()> {
        self.load(place)?;
        if self.cached.abs_diff(self.reported) > self.step { self.make_room(Some(place)) } else { Ok(()) }
    }

    pub(super) fn load(&mut self, place: Place) -> Result<()> {
        let node = &mut self.directory[place];
        if let Some(id) = node.id.filter(|_| !node.is_loaded()) {
            let started = Instant::now();
            node.page = self.blobs.load(id)?;
            self.time_in_store += started.elapsed();
            self.cached += node.page.memory();
        }
        Ok(())
    }

    /// Changes a loaded page.
    #[inline]
    pub(super) fn edit<T>(&mut self, place: Place, change: impl FnOnce(&mut Page) -> T) -> T {
        let node = &mut self.directory[place];
        (node.dirty, self.changed) = (true, true);
        let before = node.page.memory();
        let result = change(&mut node.page);
        self.cached = self.cached - before + node.page.memory();
        result
    }

    pub(super) fn report(&mut self) {
        self.reported = self.cached;
        self.blobs.store.budget.report(&self.blobs.name, self.cached + self.directory.memory());
    }

    fn make_room(&mut self, spared: Option<Place>) -> Result<()> {
        if self.cached != self.reported {
            self.report();
        }
        let Some(share) = self.blobs.store.budget.share() else { return Ok(()) };
        // With hardly any pages loaded, each eviction would search the whole directory for one.
        let allowed = share.saturating_sub(self.directory.memory()).max(self.directory.memory() / 4);
        if self.cached > allowed {
            let started = Instant::now();
            self.evict(allowed.saturating_sub(self.step), spared)?;
            self.time_in_store += started.elapsed();
            self.report();
        }
        Ok(())
    }

    /// The clock algorithm: a page goes if it has not been used since the hand last passed it.
    fn evict(&mut self, target: usize, spared: Option<Place>) -> Result<()> {
        let Some(start) = self.directory.find(self.hand) else { return Ok(()) };
        let (mut place, mut laps) = (start, 0);
        while self.cached > target && laps < 2 {
            let node = &mut self.directory[place];
            if node.is_loaded() && Some(place) != spared && !mem::take(node.used.get_mut()) {
                self.blobs.save(node)?;
                self.cached -= mem::take(&mut node.page).memory();
            }
            place = self.directory.next(place).unwrap_or_default();
            laps += usize::from(place == start);
        }
        self.hand = self.directory.bound(place);
        self.blobs.send()
    }
}

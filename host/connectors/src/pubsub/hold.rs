//! When messages older than those so far may still come, so that the watermark has to wait.
//!
//! Pub/Sub keeps no order. A backlog comes shuffled, and what was leased to a process that was killed, or over a connection
//! that broke, comes again only when its lease ends.

use std::time::{Duration, Instant};

use dofn_engine::Feed;
use dofn_model::time::{Clock, START_OF_TIME};

/// The split that does the holding.
const SPLIT: usize = 1;
/// A message that was published longer ago than this, in microseconds, is part of a backlog.
const BACKLOG_AGE: i64 = 30_000_000;
/// A backlog is over when no message of it has come for this long.
const MARGIN: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Hold {
    until: Option<Instant>,
}

impl Hold {
    /// Holds for this long from now, and the margin.
    pub(super) fn extend(&mut self, time: Duration, feed: &Feed<'_>) {
        if self.until.is_none() {
            feed.reach(SPLIT, START_OF_TIME);
        }
        self.until = self.until.max(Some(Instant::now() + time + MARGIN));
    }

    /// Call it before sending messages that were published at these times.
    pub(super) fn observe(&mut self, published: &[i64], feed: &Feed<'_>) {
        if published.iter().min().is_some_and(|&oldest| oldest < Clock::default().now() - BACKLOG_AGE) {
            self.extend(Duration::ZERO, feed);
        }
    }

    pub(super) fn release_if_over(&mut self, feed: &Feed<'_>) {
        self.until.take_if(|until| *until < Instant::now()).inspect(|_| feed.rest(SPLIT));
    }
}

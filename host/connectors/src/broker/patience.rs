//! A wait for a system outside, which has no end until the job is stopped.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use dofn_engine::Link;

/// A longer wait is shown as an outage.
const USUAL: Duration = Duration::from_secs(3);
/// How long a wait goes on in a job that is stopping.
const GRACE: Duration = Duration::from_secs(10);

/// It ends the outage when it is dropped.
pub(crate) struct Patience<'a> {
    link: &'a Link,
    began: Instant,
    stopped: Option<Instant>,
    is_shown: bool,
}

impl<'a> Patience<'a> {
    pub(crate) fn new(link: &'a Link) -> Self {
        Self { link, began: Instant::now(), stopped: None, is_shown: false }
    }

    /// Call it now and then while waiting. It fails when the wait should be given up.
    pub(crate) fn check(&mut self, reason: impl Fn() -> String) -> Result<()> {
        if self.began.elapsed() > USUAL {
            self.is_shown = true;
            self.link.set_outage(Some(reason()));
        }
        let is_over = self.link.is_stopping() && self.stopped.get_or_insert_with(Instant::now).elapsed() > GRACE;
        self.is_shown &= !is_over;
        ensure!(!is_over, "the job stopped during an outage: {}", reason());
        Ok(())
    }
}

impl Drop for Patience<'_> {
    fn drop(&mut self) {
        if self.is_shown {
            self.link.set_outage(None);
        }
    }
}

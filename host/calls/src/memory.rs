//! One cap on the memory of all a step's instances, and of what the host buffers for their calls.
//!
//! Past the cap, an instance that needs more waits for it. One at a time may overdraw instead, so some element can always
//! finish, and no element fails for what its neighbours use. A step therefore has at most its cap and one instance's limit.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use dofn_model::units::show_size;
use dofn_telemetry::VersionMetrics;

use crate::Excuses;

const POLL: Duration = Duration::from_millis(5);

/// The memory of one version of a step's plugin.
pub struct Budget {
    cap: usize,
    usage: Mutex<Usage>,
    metrics: Arc<VersionMetrics>,
}

#[derive(Default)]
struct Usage {
    bytes: usize,
    /// The address of the account that may go past the cap.
    overdrawn_by: Option<usize>,
}

/// One instance's part of a [`Budget`].
pub struct Account {
    budget: Arc<Budget>,
    limit: usize,
    bytes: AtomicUsize,
    /// Its waits for memory, a rate limit, a connection or a retry.
    pub excused: Excuses,
}

/// Memory that is given back when this is dropped.
pub struct Held {
    account: Arc<Account>,
    bytes: usize,
}

/// An instance has reached its own limit.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the plugin needs more than its memory limit of {} (`limits.memory`)", show_size(*.0))]
pub struct OutOfMemory(usize);

impl Budget {
    /// A budget of `cap` bytes, whose use `metrics` show.
    pub fn new(cap: usize, metrics: Arc<VersionMetrics>) -> Arc<Self> {
        Arc::new(Self { cap, usage: Mutex::default(), metrics })
    }

    /// An account for an instance that may have `limit` bytes.
    pub fn account(self: &Arc<Self>, limit: usize) -> Arc<Account> {
        Arc::new(Account { budget: self.clone(), limit, bytes: 0.into(), excused: Excuses::default() })
    }

    /// Its bytes.
    pub fn cap(&self) -> usize {
        self.cap
    }

    /// Whether an instance should go as soon as it is idle.
    pub fn is_overdrawn(&self) -> bool {
        self.usage().bytes > self.cap
    }

    fn usage(&self) -> MutexGuard<'_, Usage> {
        self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Account {
    /// Nothing yet.
    pub fn hold(self: &Arc<Self>) -> Held {
        Held { account: self.clone(), bytes: 0 }
    }

    /// What it has now.
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    fn try_take(&self, bytes: usize) -> Result<bool, OutOfMemory> {
        let (mut usage, own) = (self.budget.usage(), std::ptr::from_ref(self).addr());
        if self.bytes().saturating_add(bytes) > self.limit {
            return Err(OutOfMemory(self.limit));
        }
        let may_take = usage.bytes + bytes <= self.budget.cap || *usage.overdrawn_by.get_or_insert(own) == own;
        if may_take {
            usage.bytes += bytes;
            self.budget.metrics.memory.raise(bytes);
            self.bytes.fetch_add(bytes, Relaxed);
        }
        Ok(may_take)
    }
}

impl Held {
    /// Takes more, as soon as the step has room.
    pub async fn grow(&mut self, bytes: usize) -> Result<(), OutOfMemory> {
        while bytes > 0 && !self.account.try_take(bytes)? {
            self.account.excused.during(tokio::time::sleep(POLL)).await;
        }
        self.bytes += bytes;
        Ok(())
    }

    pub(crate) async fn grow_to(&mut self, bytes: usize) -> Result<(), OutOfMemory> {
        self.grow(bytes.saturating_sub(self.bytes)).await
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let (account, mut usage) = (&self.account, self.account.budget.usage());
        usage.bytes -= self.bytes;
        account.budget.metrics.memory.lower(self.bytes);
        account.bytes.fetch_sub(self.bytes, Relaxed);
        if usage.bytes <= account.budget.cap {
            usage.overdrawn_by = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn past_the_cap_only_one_account_grows() {
        let budget = Budget::new(100, Arc::default());
        let [mut first, mut second, mut third] = [(); 3].map(|()| budget.account(80).hold());
        first.grow(70).await.unwrap();
        second.grow(40).await.unwrap();
        second.grow(40).await.unwrap();
        assert!(second.grow(1).await.is_err());
        assert!(
            budget.is_overdrawn() && third.grow(50).now_or_never().is_none() && first.grow(1).now_or_never().is_none()
        );
        drop(second);
        third.grow(50).await.unwrap();
        drop(first);
        assert!(!budget.is_overdrawn());
    }
}

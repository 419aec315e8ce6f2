//! A job with state needs all of a subscription's messages, and Pub/Sub does not say who else is reading. So the job puts
//! its name and an expiry in a label of the subscription, which every other job looks at.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use dofn_engine::Link;
use dofn_model::time::Clock;
use tonic::Status;

use super::api::subscriber_client::SubscriberClient;
use super::{api, unless_forbidden};
use crate::broker::google::{Google, is_passing};

const LABEL: &str = "dofn-state";
const LIFE_SECONDS: i64 = 60;
/// Labels cannot be compared and set at once, so of two jobs that start together, the earlier sees the other after this.
const SETTLING: Duration = Duration::from_millis(500);
const WATCH_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Claim {
    pub google: Google,
    pub subscription: String,
    /// None for a job that keeps no state from it, or is told that it is the only reader.
    pub owner: Option<String>,
    pub link: Link,
}

fn now() -> i64 {
    Clock::default().now() / 1_000_000
}

fn holder(subscription: &api::Subscription) -> Option<(&str, i64)> {
    let (owner, expiry) = subscription.labels.get(LABEL)?.split_once('-')?;
    Some((owner, expiry.parse().ok()?)).filter(|(_, expiry)| *expiry > now())
}

impl Claim {
    async fn get(&self) -> Result<Option<api::Subscription>, Status> {
        let request = api::GetSubscriptionRequest { subscription: self.subscription.clone() };
        let get = async |channel, request| SubscriberClient::new(channel).get_subscription(request).await;
        unless_forbidden(self.google.call(request, get).await)
    }

    async fn set(&self, mut subscription: api::Subscription, label: Option<String>) -> Result<(), Status> {
        subscription.labels.remove(LABEL);
        subscription.labels.extend(label.map(|label| (LABEL.into(), label)));
        let update_mask = Some(prost_types::FieldMask { paths: vec!["labels".into()] });
        let request = api::UpdateSubscriptionRequest { subscription: Some(subscription), update_mask };
        let update = async |channel, request| SubscriberClient::new(channel).update_subscription(request).await;
        self.google.call(request, update).await.map(drop)
    }

    /// Fails if another job has the subscription, and else renews its own claim. Says whether it has one.
    async fn renew(&self, found: Option<api::Subscription>) -> Result<bool> {
        let Some(found) = found else { return Ok(false) };
        let holder = holder(&found);
        ensure!(
            holder.is_none_or(|(holder, _)| Some(holder) == self.owner.as_deref()),
            "another job keeps windows or state from {}, and with its messages split between two processes the results would \
             be partial. Give this job a subscription of its own. If that job was killed, its label `{LABEL}` lapses within \
             {LIFE_SECONDS} s",
            self.subscription
        );
        Ok(match &self.owner {
            Some(_) if holder.is_some_and(|(_, expiry)| expiry - now() > LIFE_SECONDS / 2) => true,
            Some(owner) => self.set(found, Some(format!("{owner}-{}", now() + LIFE_SECONDS))).await.is_ok(),
            None => false,
        })
    }

    /// Fails if the subscription cannot be read.
    pub(super) async fn take(&self) -> Result<()> {
        let get = async || {
            self.get().await.map_err(|it| anyhow!("cannot read {}: {}", self.subscription, self.google.explain(&it)))
        };
        if self.renew(get().await?).await? {
            tokio::time::sleep(SETTLING).await;
            self.renew(get().await?).await?;
        } else {
            ensure!(
                self.owner.is_none(),
                "a job with windows or state labels its subscription, so that no other takes some of its messages, and this one \
                 may not. Grant it pubsub.subscriptions.get and .update, or set `sole_reader: true` if nothing else reads {}",
                self.subscription
            );
        }
        Ok(())
    }

    /// Shows outages, until another job takes the subscription.
    pub(super) async fn watch(self) -> anyhow::Error {
        loop {
            tokio::time::sleep(WATCH_INTERVAL).await;
            let found = self.get().await;
            self.link.set_outage(found.as_ref().err().filter(|it| is_passing(it)).map(|it| self.google.explain(it)));
            if let Err(error) = self.renew(found.ok().flatten()).await {
                return error;
            }
        }
    }

    pub(super) async fn release(&self) {
        if let Some(owner) = &self.owner
            && let Ok(Some(found)) = self.get().await
            && holder(&found).is_some_and(|(holder, _)| holder == owner)
        {
            let _ = self.set(found, None).await;
        }
    }
}

//! Exactly-once output: what the job writes between two barriers is one transaction, of one producer.
//!
//! In a job with no checkpoints it also commits the sources' offsets. In one with them it has a [`Log`] instead, and is
//! committed after its checkpoint. Whatever goes wrong, a new producer with the same id ends it one way or the other. Then
//! the sources go back to their committed offsets, or the log is sent again unless it got through.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use dofn_engine::{Link, Opening};
use dofn_telemetry::Level;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::producer::Producer as _;
use rdkafka::{Offset, TopicPartitionList};
use serde::Deserialize;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::client::{REQUEST_TIMEOUT, created};
use super::log::{Log, Place};
use super::producer::Producer;
use super::{Common, Consumption, Properties};
use crate::broker::{CONNECT_TIMEOUT, POLL, Patience, lock, new_owner};

/// The brokers were there for each of these, so the cause is not an outage.
const MAX_FAILURES: u32 = 5;

pub(super) struct Transaction {
    properties: Properties,
    link: Link,
    /// Each with its limit on bytes.
    topics: Vec<(String, usize)>,
    basis: Basis,
    /// None until it is first used, by when every sink has joined.
    producer: Option<Producer>,
    /// In the job's own group, if it has a log.
    group: Option<BaseConsumer>,
    is_open: bool,
    /// Why the open one cannot be committed.
    doom: Option<anyhow::Error>,
    failures: u32,
}

/// What tells whether a transaction was committed.
enum Basis {
    Offsets { sources: Vec<Arc<Consumption>>, id: String, _lock: Option<File> },
    Log(Log),
}

/// An id that no running process has, and that the next one on this machine gets, which then ends at once what a crash left
/// open. Otherwise readers of the output would wait for that to time out.
fn lease_id(name: &str) -> Option<(String, File)> {
    let folder = dofn_builder::cache_dir().ok()?.join("transactions");
    fs::create_dir_all(&folder).ok()?;
    let open = |slot| {
        let path = folder.join(format!("{:016x}-{slot}", xxh3_64(name.as_bytes())));
        File::options().read(true).append(true).create(true).open(path).ok()
    };
    let (mut file, mut id) = ((0..1_000).map_while(open).find(|file| file.try_lock().is_ok())?, String::new());
    if file.read_to_string(&mut id).ok()? == 0 {
        id = new_id();
        file.write_all(id.as_bytes()).ok()?;
    }
    Some((id, file))
}

fn new_id() -> String {
    format!("dofn-{:016x}", fastrand::u64(..))
}

impl Transaction {
    /// The job's one transaction, with this topic in it.
    pub(super) fn join(common: &Common, topic: &str, size: usize, opening: &Opening<'_>) -> Result<Arc<Mutex<Self>>> {
        let known = lock(&common.transaction).upgrade();
        let shared = known.map_or_else(|| Self::new(common, opening).map(Mutex::new).map(Arc::new), Ok)?;
        *lock(&common.transaction) = Arc::downgrade(&shared);
        let mut own = lock(&shared);
        own.topics.push((topic.into(), size));
        // A sink that reached the barrier before any had written marked no number.
        if let (Some(place), Basis::Log(log)) = (opening.resumption.and_then(|it| it.place), &mut own.basis)
            && log.place.number.is_none()
        {
            log.place = Place::deserialize(place)?;
        }
        drop(own);
        Ok(shared)
    }

    fn new(common: &Common, opening: &Opening<'_>) -> Result<Self> {
        let properties = common.exactly_once.get().context("no sink is exactly-once")?.clone();
        let basis = match &opening.resumption {
            Some(it) => Basis::Log(Log::new(
                it.folder,
                Place { id: format!("dofn-{}", new_owner(it)), topic: None, number: None },
            )),
            None => {
                let sources = lock(&common.consumptions).clone();
                let is_joined = |source: &&Arc<Consumption>| source.is_member && source.servers == properties.servers();
                ensure!(
                    sources.iter().filter(is_joined).count() == opening.sources.len(),
                    "`exactly_once` needs --state DIR, unless every source is a ReadFromKafka with a `group_id` and the same \
                     `bootstrap_servers`, and without `until_end`"
                );
                let groups: String = sources.iter().flat_map(|source| source.group.clone()).collect();
                let (id, _lock) = lease_id(&groups).map_or_else(|| (new_id(), None), |(id, lock)| (id, Some(lock)));
                Basis::Offsets { sources, id, _lock }
            }
        };
        let (link, topics) = (opening.link.clone(), Vec::new());
        Ok(Self {
            properties,
            link,
            topics,
            basis,
            producer: None,
            group: None,
            is_open: false,
            doom: None,
            failures: 0,
        })
    }

    /// Tries a request until it works or fails for good. The first producer's have only so long.
    fn persist<T>(&self, request: impl Fn() -> KafkaResult<T>) -> Result<T> {
        let (started, mut patience) = (Instant::now(), Patience::new(&self.link));
        loop {
            match request() {
                Err(KafkaError::Transaction(error)) if !error.is_retriable() => {
                    return Err(anyhow!("{}", error.string()));
                }
                Err(error) if self.producer.is_none() && started.elapsed() > CONNECT_TIMEOUT => {
                    return Err(error.into());
                }
                Err(error) => patience.check(|| error.to_string())?,
                Ok(answer) => return Ok(answer),
            }
            std::thread::sleep(POLL);
        }
    }

    /// Makes a new producer, which ends the transaction that the last one left.
    fn restart(&mut self) -> Result<()> {
        let id = match &self.basis {
            Basis::Offsets { id, .. } | Basis::Log(Log { place: Place { id, .. }, .. }) => id,
        };
        let sizes: Vec<usize> = self.topics.iter().map(|(_, size)| *size).collect();
        let producer = Producer::new(&self.properties, &sizes, Some(id), self.link.clone())?;
        self.persist(|| producer.client.init_transactions(REQUEST_TIMEOUT)).context("cannot begin transactions")?;
        (self.producer, self.is_open, self.doom) = (Some(producer), false, None);
        Ok(())
    }

    fn begin(&mut self) -> Result<&Producer> {
        let producer = self.producer.as_ref().context("the sink has not started")?;
        if !std::mem::replace(&mut self.is_open, true) {
            producer.client.begin_transaction()?;
        }
        Ok(producer)
    }

    pub(super) fn write(&mut self, topic: &str, messages: &[u8]) -> Result<()> {
        self.start()?;
        if let Basis::Log(log) = &mut self.basis {
            log.append(topic, messages)?;
        }
        if self.doom.is_none() {
            self.doom = self.begin().and_then(|producer| producer.send(topic, messages)).err();
        }
        Ok(())
    }

    /// Finishes what an earlier run left, before anything else is done. A timer may fire ahead of the first barrier.
    fn start(&mut self) -> Result<()> {
        if self.producer.is_some() {
            return Ok(());
        }
        self.restart()?;
        let Basis::Log(log) = &mut self.basis else { return Ok(()) };
        log.open()?;
        let mut config = self.properties.over(&[]);
        config.remove("transactional.id").set("group.id", &log.place.id).set("enable.auto.commit", "false");
        self.group = Some(created(config.create())?);
        self.doom = self.resend().err();
        self.commit()
    }

    /// A sink's mark.
    pub(super) fn place(&mut self) -> Result<Value> {
        self.start()?;
        Ok(if let Basis::Log(log) = &self.basis { json!(log.place) } else { Value::Null })
    }

    pub(super) fn sync(&mut self) -> Result<()> {
        if let Basis::Log(log) = &mut self.basis { log.sync() } else { Ok(()) }
    }

    /// Call it at a barrier.
    pub(super) fn commit(&mut self) -> Result<()> {
        let had_messages = self.is_open;
        while let Err(error) = self.doom.take().map_or_else(|| self.try_commit(), Err) {
            // Only the broker of one partition may be down.
            let is_outage = self.producer.as_ref().is_some_and(Producer::has_timed_out) && !self.link.is_stopping();
            self.failures += u32::from(!is_outage);
            ensure!(self.failures < MAX_FAILURES, "{MAX_FAILURES} transactions failed in a row: {error:#}");
            self.link.log(Level::Warn, format!("a transaction failed, and is made again: {error:#}"));
            self.restart()?;
            if let Basis::Offsets { sources, .. } = &self.basis {
                sources.iter().for_each(|source| source.rewind());
                return Ok(());
            }
            self.doom = self.resend().err();
        }
        self.failures = if had_messages { 0 } else { self.failures };
        match &mut self.basis {
            Basis::Offsets { sources, .. } => sources.iter().for_each(|source| source.note_committed()),
            Basis::Log(log) => log.clear()?,
        }
        Ok(())
    }

    /// The log's number, as an offset of the job's group.
    fn marker(&self) -> Option<(TopicPartitionList, &BaseConsumer)> {
        let Basis::Log(Log { place: Place { topic: Some(topic), number: Some(number), .. }, .. }) = &self.basis else {
            return None;
        };
        Some(([(topic.clone(), 0, Offset::Offset(*number))].into_iter().collect(), self.group.as_ref()?))
    }

    /// Sends the log again, unless it was committed.
    fn resend(&mut self) -> Result<()> {
        let Some((marker, group)) = self.marker() else { return Ok(()) };
        let committed = self.persist(|| {
            let committed = group.committed_offsets(marker.clone(), REQUEST_TIMEOUT)?;
            committed.elements().iter().try_for_each(|entry| entry.error()).map(|()| committed.to_topic_map())
        })?;
        if committed != marker.to_topic_map() {
            self.begin()?;
            if let (Basis::Log(log), Some(producer)) = (&self.basis, &self.producer) {
                log.replay(|topic, messages| producer.send(topic, messages))?;
            }
        }
        Ok(())
    }

    fn try_commit(&mut self) -> Result<()> {
        let mut offsets = Vec::new();
        if let Basis::Offsets { sources, .. } = &self.basis {
            for source in sources {
                offsets.extend(source.uncommitted()?.zip(source.consumer()?.group_metadata()));
            }
        } else if self.is_open {
            offsets.extend(self.marker().and_then(|(marker, group)| Some((marker, group.group_metadata()?))));
        }
        if offsets.is_empty() && !self.is_open {
            return Ok(());
        }
        self.begin()?.flush()?;
        let client = &self.producer.as_ref().context("the sink has not started")?.client;
        for (offsets, group) in &offsets {
            // After a timeout it is not known whether they were added, so the transaction is made again.
            client.send_offsets_to_transaction(offsets, group, CONNECT_TIMEOUT)?;
        }
        self.persist(|| client.commit_transaction(REQUEST_TIMEOUT))?;
        self.is_open = false;
        Ok(())
    }
}

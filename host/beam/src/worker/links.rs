//! A worker's streams of data and state, each of which all its bundles share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use tokio::sync::mpsc;

use super::state::{Session, StateStream};
use crate::host::lock;
use crate::proto::{Data, Elements, Timers};
use crate::rpc::Client;

/// The messages that may wait in each direction. A runner's have up to about a megabyte.
const QUEUE: usize = 8;
const GONE: &str = "the runner has closed its stream of data";

pub(crate) enum Inbound {
    Data(Data),
    Timers(Timers),
}

/// What one bundle reaches its runner through. Its calls block.
pub(crate) struct Lines {
    pub instruction: String,
    pub state: Option<Session>,
    inbox: mpsc::Receiver<Inbound>,
    outbox: mpsc::Sender<Elements>,
}

impl Lines {
    pub(crate) fn receive(&mut self) -> Result<Inbound> {
        self.inbox.blocking_recv().context(GONE)
    }

    pub(crate) fn send(&self, elements: Elements) -> Result<()> {
        self.outbox.blocking_send(elements).ok().context(GONE)
    }
}

/// A bundle's data may come before its instruction, so whichever is first makes its inbox.
struct Inbox {
    sender: mpsc::Sender<Inbound>,
    receiver: Option<mpsc::Receiver<Inbound>>,
}

/// By instruction. None once no more data can come.
type Inboxes = Mutex<Option<HashMap<String, Inbox>>>;

fn with_inbox<T>(all: &Inboxes, instruction: &str, action: impl FnOnce(&mut Inbox) -> T) -> Option<T> {
    let new = || {
        let (sender, receiver) = mpsc::channel(QUEUE);
        Inbox { sender, receiver: Some(receiver) }
    };
    Some(action(lock(all).as_mut()?.entry(instruction.into()).or_insert_with(new)))
}

async fn deliver(inboxes: Arc<Inboxes>, Elements { data, timers }: Elements) {
    for part in data.into_iter().map(Inbound::Data).chain(timers.into_iter().map(Inbound::Timers)) {
        let (Inbound::Data(Data { instruction_id, .. }) | Inbound::Timers(Timers { instruction_id, .. })) = &part;
        if let Some(sender) = with_inbox(&inboxes, instruction_id, |inbox| inbox.sender.clone()) {
            // A bundle that has failed takes no more.
            let _ = sender.send(part).await;
        }
    }
}

/// By address.
#[derive(Default)]
struct Streams {
    data: HashMap<String, mpsc::Sender<Elements>>,
    state: HashMap<String, Arc<StateStream>>,
}

pub(super) struct Links {
    worker: String,
    inboxes: Arc<Inboxes>,
    streams: tokio::sync::Mutex<Streams>,
}

impl Links {
    pub(super) fn new(worker: String) -> Self {
        Self { worker, inboxes: Arc::new(Some(HashMap::new()).into()), streams: Default::default() }
    }

    pub(super) async fn open(&self, instruction: String, data: &str, state: Option<&str>) -> Result<Lines> {
        let inbox = with_inbox(&self.inboxes, &instruction, |inbox| inbox.receiver.take()).context(GONE)?;
        let inbox = inbox.with_context(|| format!("the runner has sent the instruction `{instruction}` twice"))?;
        let mut streams = self.streams.lock().await;
        if !streams.data.contains_key(data) {
            let (client, inboxes) = (Client::connect(data, &self.worker).await?, self.inboxes.clone());
            let (outbox, outgoing) = mpsc::channel(QUEUE);
            tokio::spawn(async move {
                let _ =
                    client.exchange("BeamFnData/Data", outgoing, |elements| deliver(inboxes.clone(), elements)).await;
                *lock(&inboxes) = None;
            });
            streams.data.insert(data.into(), outbox);
        }
        if let Some(address) = state.filter(|address| !streams.state.contains_key(*address)) {
            streams.state.insert(address.into(), StateStream::start(Client::connect(address, &self.worker).await?));
        }
        let state = state.map(|address| Session::new(streams.state[address].clone(), &instruction));
        Ok(Lines { instruction, state, inbox, outbox: streams.data[data].clone() })
    }

    /// A bundle that failed leaves its inbox closed, since more may be on its way.
    pub(super) fn end(&self, instruction: &str, has_read_all: bool) {
        with_inbox(&self.inboxes, instruction, |inbox| inbox.receiver = None);
        if has_read_all {
            lock(&self.inboxes).as_mut().map(|all| all.remove(instruction));
        }
    }

    /// Has the bundles that wait for the runner fail. A stream ends with the last of those that use it.
    pub(super) async fn close(&self) {
        *lock(&self.inboxes) = None;
        std::mem::take(&mut *self.streams.lock().await).state.values().for_each(|stream| stream.close());
    }
}

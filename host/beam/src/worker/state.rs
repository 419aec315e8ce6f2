//! Calls to the runner's state service, for threads that can block. Many are sent before the first reply is awaited.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use dofn_model::units::show_size;
use tokio::sync::mpsc;

use crate::host::lock;
use crate::proto::{Empty, StateAppendRequest, StateGet, StateKey, StateRequest, StateResponse};
use crate::rpc::Client;

/// The most of one state or one window's side input, which is held in memory whole.
const MAX_BYTES: usize = 1 << 30;
const GONE: &str = "the runner has closed its stream of state";

pub(super) struct StateStream {
    requests: mpsc::Sender<StateRequest>,
    /// By the request's id. None once no more replies can come.
    waiting: Mutex<Option<HashMap<String, SyncSender<StateResponse>>>>,
    count: AtomicU64,
}

impl StateStream {
    pub(super) fn start(client: Client) -> Arc<Self> {
        // A guest's thread may be a runtime's, which must not wait here. Callers bound what they send at once.
        let (requests, outgoing) = mpsc::channel(tokio::sync::Semaphore::MAX_PERMITS);
        let stream = Arc::new(Self { requests, waiting: Some(HashMap::new()).into(), count: 0.into() });
        let own = Arc::downgrade(&stream);
        tokio::spawn(async move {
            let pass_on = |reply: StateResponse| {
                let caller = own.upgrade().and_then(|stream| lock(&stream.waiting).as_mut()?.remove(&reply.id));
                caller.map(|caller| caller.send(reply));
                async {}
            };
            let _ = client.exchange("BeamFnState/State", outgoing, pass_on).await;
            own.upgrade().inspect(|stream| stream.close());
        });
        stream
    }

    pub(super) fn close(&self) {
        *lock(&self.waiting) = None;
    }
}

/// A request whose reply has not been looked at.
pub(crate) struct Pending(Receiver<StateResponse>);

impl Pending {
    pub(crate) fn wait(self) -> Result<StateGet> {
        let StateResponse { error, get, .. } = self.0.recv().ok().context(GONE)?;
        ensure!(error.is_empty(), "the runner's state service failed: {error}");
        Ok(get.unwrap_or_default())
    }
}

/// The state service as one bundle uses it. Requests take effect in order.
#[derive(Clone)]
pub(crate) struct Session {
    stream: Arc<StateStream>,
    instruction: String,
}

impl Session {
    pub(super) fn new(stream: Arc<StateStream>, instruction: &str) -> Self {
        Self { stream, instruction: instruction.into() }
    }

    fn send(&self, key: &StateKey, request: StateRequest) -> Pending {
        let ((caller, reply), stream) = (sync_channel(1), &self.stream);
        let id = stream.count.fetch_add(1, Ordering::Relaxed).to_string();
        let (instruction_id, state_key) = (self.instruction.clone(), Some(key.clone()));
        if let Some(waiting) = lock(&stream.waiting).as_mut()
            && stream.requests.try_send(StateRequest { id: id.clone(), instruction_id, state_key, ..request }).is_ok()
        {
            waiting.insert(id, caller);
        }
        Pending(reply)
    }

    pub(crate) fn clear(&self, key: &StateKey) -> Pending {
        self.send(key, StateRequest { clear: Some(Empty {}), ..StateRequest::default() })
    }

    pub(crate) fn append(&self, key: &StateKey, data: Vec<u8>) -> Pending {
        self.send(
            key,
            StateRequest { append: Some(StateAppendRequest { data: data.into() }), ..StateRequest::default() },
        )
    }

    /// All the bytes at each key.
    pub(crate) fn read(&self, keys: &[StateKey]) -> Result<Vec<Vec<u8>>> {
        let ask = |key, continuation_token| {
            let get = Some(StateGet { continuation_token, ..StateGet::default() });
            self.send(key, StateRequest { get, ..StateRequest::default() })
        };
        let first: Vec<_> = keys.iter().map(|key| (key, ask(key, Default::default()))).collect();
        let finish = |(key, mut pending): (_, Pending)| {
            let mut all = Vec::new();
            loop {
                let StateGet { data, continuation_token } = pending.wait()?;
                all.extend_from_slice(&data);
                ensure!(all.len() <= MAX_BYTES, "a state or a side input is over {}", show_size(MAX_BYTES));
                if continuation_token.is_empty() {
                    return Ok(all);
                }
                pending = ask(key, continuation_token);
            }
        };
        first.into_iter().map(finish).collect()
    }
}

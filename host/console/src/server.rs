//! The listener, and the thread that serves it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use axum::Router;
use dofn_engine::Deployer;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::sync::{Semaphore, watch};

use crate::guard::Guard;
use crate::routes::{Served, router};
use crate::ticket::{Posted, Ticket};
use crate::{TOKEN_VARIABLE, Views, new_token, token_from_environment};

const MIN_TOKEN: usize = 16;
/// Callers must not be able to take the files and sockets that the job needs.
const MAX_CONNECTIONS: usize = 256;
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
/// A little more than the time between a page's refreshes.
const PAGE_INTERVAL: Duration = Duration::from_millis(2_500);

/// Serves a job until it is dropped.
pub struct Console {
    address: SocketAddr,
    runtime: Option<Runtime>,
    last_viewed: watch::Receiver<Option<Instant>>,
    _ticket: Option<Posted>,
}

impl Console {
    /// `names` are those that callers may know it by, beside its addresses and the machine's name.
    pub fn start(address: SocketAddr, names: &[String], views: Arc<Views>, deployer: Deployer) -> Result<Self> {
        let given = token_from_environment();
        let is_sound = |token: &String| token.len() >= MIN_TOKEN && token.bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(
            given.as_ref().is_none_or(is_sound),
            "{TOKEN_VARIABLE} must be one word of at least {MIN_TOKEN} characters"
        );
        let token = given.clone().map_or_else(new_token, Ok)?;

        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).thread_name("dofn-console").enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind(address));
        let listener =
            listener.with_context(|| format!("cannot listen on {address}; `--console 0` takes any free port"))?;
        let address = listener.local_addr()?;
        let ticket = match (Ticket { address, token: token.clone() }).post() {
            // Whoever set the token has it.
            Err(_) if given.is_some() => None,
            posted => Some(posted.with_context(|| format!("cannot save the console's token; set {TOKEN_VARIABLE}"))?),
        };

        let is_loopback = address.ip().is_loopback();
        let machine = (!is_loopback).then(|| rustix::system::uname().nodename().to_string_lossy().into_owned());
        let guard = Guard { token, is_loopback, names: names.iter().cloned().chain(machine).collect() };
        let (viewed, last_viewed) = watch::channel(None);
        runtime.spawn(accept(listener, router(Arc::new(Served { views, deployer, guard, last_viewed: viewed }))));
        Ok(Self { address, runtime: Some(runtime), last_viewed, _ticket: ticket })
    }

    /// Once the job has ended, lets a page that is open see how.
    pub fn linger(mut self) {
        let is_open = self.last_viewed.borrow_and_update().is_some_and(|last| last.elapsed() < PAGE_INTERVAL);
        if let Some(runtime) = self.runtime.as_ref().filter(|_| is_open) {
            let _ = runtime.block_on(async { tokio::time::timeout(PAGE_INTERVAL, self.last_viewed.changed()).await });
            // It goes on to ask for what its view shows.
            std::thread::sleep(PAGE_INTERVAL / 5);
        }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Console {
    /// It does not wait for a plugin that is being compiled.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// Not `axum::serve`, which bounds neither the connections nor the time that a caller may take to speak.
async fn accept(mut listener: TcpListener, router: Router) {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = room.clone().acquire_owned().await {
        let ((stream, _), service) = (axum::serve::Listener::accept(&mut listener).await, router.clone());
        tokio::spawn(async move {
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
            let _ = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(service)).await;
            drop(place);
        });
    }
}

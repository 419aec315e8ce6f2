//! What the expansion service and all the workers of one process share.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use anyhow::{Context, Result, ensure};
use dofn_engine::{DoFnConfig, Plugins};
use dofn_sandbox::{Plugin, StepSettings, digest_of};
use dofn_telemetry::{Logs, Tracing};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::runtime::{Handle, Runtime};

use crate::spec::Spec;
use crate::{Allowance, Endpoints, Environment, server, worker};

/// Serves runners and SDKs.
pub struct Host {
    pub(crate) plugins: Plugins,
    pub(crate) tracing: Arc<Tracing>,
    /// For the lines that no runner takes.
    pub(crate) logs: Logs,
    allowance: Allowance,
    /// Where guests' calls and timeouts run. A guest that waits for the runner blocks its thread, so these are not the
    /// threads that talk to the runner.
    pub(crate) guest_threads: Handle,
    guest_runtime: Option<Runtime>,
    compiled: Mutex<HashMap<String, Weak<Plugin>>>,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs work that blocks. A panic there costs only that work.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.context("a thread of the host panicked, which is a bug in dofn")?
}

impl Host {
    /// No step gets more than the `allowance`.
    pub fn new(plugins: Plugins, allowance: Allowance, tracing: Arc<Tracing>, logs: Logs) -> Result<Arc<Self>> {
        let runtime = tokio::runtime::Builder::new_multi_thread().thread_name("dofn-pool").enable_all().build()?;
        let (guest_threads, guest_runtime) = (runtime.handle().clone(), Some(runtime));
        Ok(Arc::new(Self {
            plugins,
            tracing,
            logs,
            allowance,
            guest_threads,
            guest_runtime,
            compiled: Mutex::default(),
        }))
    }

    /// Expands transforms and starts workers for whoever connects, until `stop`. Without an `environment`, its
    /// transforms ask for their workers here.
    pub async fn serve(
        self: Arc<Self>,
        listener: TcpListener,
        environment: Option<Environment>,
        stop: impl Future<Output = ()>,
    ) -> Result<()> {
        let address: SocketAddr = listener.local_addr()?;
        server::Server::new(self, address, environment).run(listener, stop).await;
        Ok(())
    }

    /// Is one worker of a runner, until that lets it go or `stop`.
    pub async fn work(self: Arc<Self>, id: &str, endpoints: Endpoints, stop: impl Future<Output = ()>) -> Result<()> {
        worker::Connection::open(id, endpoints).await?.run(self, stop).await
    }

    /// A step's plugin, which it carries or has the digest of.
    pub(crate) fn load(&self, spec: &Spec, config: &DoFnConfig) -> Result<Arc<Plugin>> {
        let pulled;
        let wasm = if spec.wasm.is_empty() {
            let is_pinned = dofn_oci::is_reference(&config.plugin) && config.plugin.contains("@sha256:");
            ensure!(is_pinned, "name `{}` by its digest, so that every worker runs the same plugin", config.plugin);
            pulled = self.plugins.read(Path::new(&config.plugin))?;
            &pulled[..]
        } else {
            &spec.wasm
        };
        // Held meanwhile, so that the bundles that start together compile it once.
        let (mut compiled, digest) = (lock(&self.compiled), digest_of(wasm));
        if let Some(plugin) = compiled.get(&digest).and_then(Weak::upgrade) {
            return Ok(plugin);
        }
        let plugin = self.plugins.compile(wasm, &config.limits);
        let plugin = plugin.with_context(|| format!("cannot use {} as a plugin", config.plugin))?;
        compiled.retain(|_, plugin| plugin.strong_count() > 0);
        compiled.insert(digest, Arc::downgrade(&plugin));
        Ok(plugin)
    }

    /// A step's settings with the grants that it gets here, and its concurrency if its elements run in a pool.
    pub(crate) fn grant(
        &self,
        spec: &Spec,
        config: &DoFnConfig,
        plugin: &Plugin,
    ) -> Result<(StepSettings, Option<usize>)> {
        let asked = spec.config.get("allow").filter(|allow| **allow != Value::Null);
        let allow =
            asked.map(|asked| self.allowance.pick(asked, spec.token.as_deref().unwrap_or_default())).transpose()?;
        Ok(config.grant(&spec.name, allow.as_ref(), Path::new(""), &plugin.description)?)
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // The last reference may go on an async thread, where a runtime cannot wait for its own.
        self.guest_runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

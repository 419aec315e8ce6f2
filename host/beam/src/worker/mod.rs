//! One worker of a runner: takes its instructions, and runs each bundle on a thread of its own.

mod links;
mod logging;
pub(crate) mod metrics;
mod state;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::sync::{OnceCell, mpsc};
use tokio::time::timeout;

use self::links::Links;
pub(crate) use self::links::{Inbound, Lines};
use self::logging::Logging;
use self::metrics::ShortIds;
pub(crate) use self::state::Session;
use crate::Host;
use crate::environment::ELEMENT_METADATA;
use crate::host::{blocking, lock};
use crate::proto::{
    ApiServiceDescriptor, Empty, GetProcessBundleDescriptorRequest, GetProvisionInfoResponse, InstructionRequest,
    InstructionResponse, ProcessBundleDescriptor, ProcessBundleRequest, ProcessBundleResponse,
};
use crate::rpc::Client;
use crate::stage::Stage;

const PROVISION_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a worker that stops waits for its bundles to fail, and for the runner to take its last log lines.
const GRACE: Duration = Duration::from_secs(2);

/// A runner's services, each as `HOST:PORT`.
pub struct Endpoints {
    /// It gives instructions.
    pub control: Option<String>,
    /// It takes logs.
    pub logging: Option<String>,
    /// It says what the runner can do, and may name the others.
    pub provision: Option<String>,
}

pub(crate) fn url(endpoint: Option<ApiServiceDescriptor>) -> Option<String> {
    endpoint.map(|endpoint| endpoint.url).filter(|url| !url.is_empty())
}

/// A worker that has reached its runner.
pub(crate) struct Connection {
    id: String,
    control: Client,
    logging: Option<Client>,
    carries_metadata: bool,
}

/// What a worker's stages are made with.
pub(crate) struct Worker {
    pub host: Arc<Host>,
    pub logging: Logging,
    /// Whether the runner keeps elements' metadata.
    pub carries_metadata: bool,
    control: Client,
    links: Links,
    registered: Mutex<HashMap<String, ProcessBundleDescriptor>>,
    stages: Mutex<HashMap<String, Arc<OnceCell<Arc<Stage>>>>>,
    short_ids: Mutex<ShortIds>,
}

impl Connection {
    pub(crate) async fn open(id: &str, Endpoints { control, logging, provision }: Endpoints) -> Result<Self> {
        let ask = async {
            let client = Client::connect(&provision.context("the runner has named no control service")?, id).await?;
            let reply = timeout(PROVISION_TIMEOUT, client.call("ProvisionService/GetProvisionInfo", Empty {}));
            reply.await.context("the runner's provision service does not answer")?
        };
        let info = match ask.await {
            Ok(GetProvisionInfoResponse { info }) => info.unwrap_or_default(),
            // Python's runner may not have one.
            Err(_) if control.is_some() => Default::default(),
            Err(error) => return Err(error),
        };
        let control = url(info.control_endpoint).or(control).context("the runner has named no control service")?;
        let logging = match url(info.logging_endpoint).or(logging) {
            Some(address) => Some(Client::connect(&address, id).await?),
            None => None,
        };
        let carries_metadata = info.runner_capabilities.iter().any(|it| it == ELEMENT_METADATA);
        Ok(Self { id: id.into(), control: Client::connect(&control, id).await?, logging, carries_metadata })
    }

    pub(crate) async fn run(self, host: Arc<Host>, stop: impl Future<Output = ()>) -> Result<()> {
        let (logging, logged) = Logging::start(self.logging, host.logs.clone());
        let worker = Arc::new(Worker {
            host,
            logging,
            carries_metadata: self.carries_metadata,
            control: self.control.clone(),
            links: Links::new(self.id),
            registered: Mutex::default(),
            stages: Mutex::default(),
            short_ids: Mutex::default(),
        });
        let ((reply, replies), (is_busy, mut idle)) = (mpsc::channel(64), mpsc::channel::<()>(1));
        let instructions = self.control.exchange("BeamFnControl/Control", replies, |request| {
            let (worker, reply, is_busy) = (worker.clone(), reply.clone(), is_busy.clone());
            tokio::spawn(async move { drop((reply.send(worker.answer(request).await).await, is_busy)) });
            async {}
        });
        let result = tokio::select! { result = instructions => result, () = stop => Ok(()) };

        drop((reply, is_busy));
        worker.links.close().await;
        let _ = timeout(GRACE, idle.recv()).await;
        let stages = std::mem::take(&mut *lock(&worker.stages));
        for stage in stages.into_values().filter_map(|stage| stage.get().cloned()) {
            stage.tear_down().await;
        }
        drop(worker);
        let _ = timeout(GRACE, logged).await;
        result
    }
}

impl Worker {
    async fn answer(self: Arc<Self>, request: InstructionRequest) -> InstructionResponse {
        let InstructionRequest { instruction_id, register, process_bundle, monitoring_infos, .. } = request;
        // A worker may say nothing of its progress, and refuse to split a bundle.
        let mut response = InstructionResponse {
            instruction_id,
            process_bundle_progress: request.process_bundle_progress,
            process_bundle_split: request.process_bundle_split,
            harness_monitoring_infos: request.harness_monitoring_infos,
            monitoring_infos: monitoring_infos.map(|asked| lock(&self.short_ids).explain(asked)),
            ..InstructionResponse::default()
        };
        if let Some(register) = register {
            lock(&self.registered).extend(register.process_bundle_descriptor.into_iter().map(|it| (it.id.clone(), it)));
            response.register = Some(Empty {});
        } else if let Some(bundle) = process_bundle {
            let result = self.clone().process(response.instruction_id.clone(), bundle).await;
            self.links.end(&response.instruction_id, result.is_ok());
            response.process_bundle = result.map_err(|error| response.error = format!("{error:#}")).ok();
        } else if (InstructionResponse { instruction_id: String::new(), ..response.clone() }) == Default::default() {
            response.error = "a dofn worker does not take this kind of instruction".into();
        }
        response
    }

    async fn process(
        self: Arc<Self>,
        instruction: String,
        request: ProcessBundleRequest,
    ) -> Result<ProcessBundleResponse> {
        let id = &request.process_bundle_descriptor_id;
        let stage = lock(&self.stages).entry(id.clone()).or_default().clone();
        let stage = stage.get_or_try_init(|| self.clone().plan(id.clone())).await?.clone();
        let lines = self.links.open(instruction, &stage.data_address, stage.state_address.as_deref()).await?;
        let infos = blocking(move || stage.process(lines, &request.cache_tokens)).await?;
        Ok(lock(&self.short_ids).report(infos))
    }

    async fn plan(self: Arc<Self>, id: String) -> Result<Arc<Stage>> {
        let registered = lock(&self.registered).get(&id).cloned();
        let descriptor = match registered {
            Some(descriptor) => descriptor,
            None => {
                self.control
                    .clone()
                    .call("BeamFnControl/GetProcessBundleDescriptor", GetProcessBundleDescriptorRequest { id })
                    .await?
            }
        };
        if descriptor.transforms.is_empty() {
            bail!("the runner's stage `{}` is empty", descriptor.id);
        }
        blocking(move || Stage::new(&descriptor, &self).map(Arc::new)).await
    }
}

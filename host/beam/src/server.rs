//! The expansion service and the pool of workers, on one port.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tonic::body::Body;
use tonic::server::Grpc;
use tonic_prost::ProstCodec;

use crate::expansion::{self, Expander};
use crate::host::blocking;
use crate::proto::{Empty, ExpansionRequest, ExpansionResponse, StartWorkerRequest, WorkerResponse};
use crate::rpc::{FN_API, MAX_MESSAGE};
use crate::worker::{self, Connection};
use crate::{Endpoints, Environment, Host};

const EXPANSION: &str = "/org.apache.beam.model.expansion.v1.";
/// After a connection could not be accepted, as when no more files can be open.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Server {
    host: Arc<Host>,
    environment: Environment,
    has_the_workers: bool,
    /// Each worker has a receiver until it has ended. It stops when this says so.
    stopping: watch::Sender<bool>,
}

async fn unary<Asked, Answer, Answering>(
    request: http::Request<Incoming>,
    mut answer: impl FnMut(Asked) -> Answering,
) -> http::Response<Body>
where
    Asked: Message + Default + 'static,
    Answer: Message + 'static,
    Answering: Future<Output = Answer>,
{
    let answer = |asked: tonic::Request<Asked>| answer(asked.into_inner()).map(|it| Ok(tonic::Response::new(it)));
    let mut grpc = Grpc::new(ProstCodec::default()).max_decoding_message_size(MAX_MESSAGE);
    grpc.unary(tower::service_fn(answer), request).await
}

impl Server {
    pub(crate) fn new(host: Arc<Host>, mut address: SocketAddr, environment: Option<Environment>) -> Arc<Self> {
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let has_the_workers = environment.is_none();
        let environment = environment.unwrap_or_else(|| Environment::External(address.to_string()));
        Arc::new(Self { host, environment, has_the_workers, stopping: watch::Sender::new(false) })
    }

    pub(crate) async fn run(self: Arc<Self>, listener: TcpListener, stop: impl Future<Output = ()>) {
        let mut stop = pin!(stop);
        loop {
            let accepted = tokio::select! { accepted = listener.accept() => accepted, () = &mut stop => break };
            let Ok((socket, peer)) = accepted else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let (_, server) = (socket.set_nodelay(true), self.clone());
            let answer = move |request| server.clone().answer(request, peer).map(Ok::<_, Infallible>);
            let service = hyper::service::service_fn(answer);
            tokio::spawn(http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(socket), service));
        }
        self.stopping.send_replace(true);
        self.stopping.closed().await;
    }

    async fn answer(self: Arc<Self>, request: http::Request<Incoming>, peer: SocketAddr) -> http::Response<Body> {
        let (path, server) = (request.uri().path().to_owned(), &self);
        match path.strip_prefix(EXPANSION).or_else(|| path.strip_prefix(FN_API)).unwrap_or_default() {
            "ExpansionService/DiscoverSchemaTransform" => {
                unary(request, |Empty {}| async { expansion::discover() }).await
            }
            "ExpansionService/Expand" => unary(request, |asked| server.clone().expand(asked, peer)).await,
            "BeamFnExternalWorkerPool/StartWorker" => {
                let reply = |started: Result<()>| WorkerResponse { error: started.err().map(show).unwrap_or_default() };
                unary(request, |asked| server.clone().start_worker(asked).map(reply)).await
            }
            // Each of Flink's task managers gives out the same ids, so a worker ends only when its runner hangs up.
            "BeamFnExternalWorkerPool/StopWorker" => unary(request, |Empty {}| async { Empty {} }).await,
            _ => tonic::Status::unimplemented(format!("dofn has no method {path}")).into_http(),
        }
    }

    async fn expand(self: Arc<Self>, request: ExpansionRequest, peer: SocketAddr) -> ExpansionResponse {
        let expand = move || {
            let Self { host, environment, has_the_workers, .. } = &*self;
            let reads_files = peer.ip().to_canonical().is_loopback();
            Expander { host, environment, checks_grants: *has_the_workers, reads_files }.expand(request)
        };
        blocking(expand).await.unwrap_or_else(|error| ExpansionResponse { error: show(error), ..Default::default() })
    }

    async fn start_worker(self: Arc<Self>, request: StartWorkerRequest) -> Result<()> {
        let StartWorkerRequest { worker_id, control_endpoint, logging_endpoint, provision_endpoint } = request;
        let [control, logging, provision] = [control_endpoint, logging_endpoint, provision_endpoint].map(worker::url);
        let connection = Connection::open(&worker_id, Endpoints { control, logging, provision }).await?;
        let (mut stopping, host) = (self.stopping.subscribe(), self.host.clone());
        // A runner that has gone is no news here: most end a job that way.
        tokio::spawn(async move { drop(connection.run(host, stopping.wait_for(|&it| it).map(drop)).await) });
        Ok(())
    }
}

fn show(error: anyhow::Error) -> String {
    format!("{error:#}")
}

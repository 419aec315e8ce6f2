//! A worker's calls to its runner.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::StreamExt;
use http::uri::PathAndQuery;
use prost::Message;
use tokio::sync::{mpsc, oneshot};
use tonic::client::Grpc;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status, Streaming};
use tonic_prost::ProstCodec;

pub(crate) const FN_API: &str = "/org.apache.beam.model.fn_execution.v1.";
/// A stage's description holds its plugins, and Beam sets no limit below that of protocol buffers.
pub(crate) const MAX_MESSAGE: usize = i32::MAX as usize;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// So that a worker ends when its runner's machine has.
const KEEPALIVE: Duration = Duration::from_secs(60);

/// One connection. Each stream gets its own, so that one that is not read holds up no other.
#[derive(Clone)]
pub(crate) struct Client {
    grpc: Grpc<Channel>,
    worker: AsciiMetadataValue,
}

fn failed(method: &str, status: Status) -> anyhow::Error {
    anyhow!("the runner's {method} failed: {:?}: {}", status.code(), status.message())
}

impl Client {
    pub(crate) async fn connect(address: &str, worker: &str) -> Result<Self> {
        let connect = async {
            let endpoint = Endpoint::from_shared(format!("http://{address}"))?;
            endpoint.connect_timeout(CONNECT_TIMEOUT).tcp_keepalive(Some(KEEPALIVE)).connect().await
        };
        let channel = connect.await.with_context(|| format!("cannot reach the runner at {address}"))?;
        let worker = worker.parse().context("the worker's id is not printable")?;
        Ok(Self { grpc: Grpc::new(channel).max_decoding_message_size(MAX_MESSAGE), worker })
    }

    async fn prepare<T>(&mut self, method: &str, body: T) -> Result<(Request<T>, PathAndQuery)> {
        self.grpc.ready().await?;
        let mut request = Request::new(body);
        request.metadata_mut().insert("worker_id", self.worker.clone());
        Ok((request, format!("{FN_API}{method}").parse()?))
    }

    pub(crate) async fn call<Reply>(mut self, method: &str, message: impl Message + 'static) -> Result<Reply>
    where
        Reply: Message + Default + 'static,
    {
        let (request, path) = self.prepare(method, message).await?;
        let reply = self.grpc.unary(request, path, ProstCodec::default()).await;
        reply.map(|reply| reply.into_inner()).map_err(|status| failed(method, status))
    }

    /// Sends all `messages`, and has `receive` take each reply, until the runner ends the stream.
    pub(crate) async fn exchange<Reply, Received>(
        mut self,
        method: &str,
        mut messages: mpsc::Receiver<impl Message + 'static>,
        mut receive: impl FnMut(Reply) -> Received,
    ) -> Result<()>
    where
        Reply: Message + Default + 'static,
        Received: Future<Output = ()>,
    {
        // Our half ends with the runner's, or Flink's would wait a minute for it.
        let (_is_open, closed) = oneshot::channel::<()>();
        let messages = futures::stream::poll_fn(move |context| messages.poll_recv(context)).take_until(closed);
        let (request, path) = self.prepare(method, messages).await?;
        let replies = self.grpc.streaming(request, path, ProstCodec::default()).await;
        let mut replies: Streaming<Reply> = replies.map_err(|status| failed(method, status))?.into_inner();
        while let Some(reply) = replies.message().await.map_err(|status| failed(method, status))? {
            receive(reply).await;
        }
        Ok(())
    }
}

//! An OTLP/gRPC receiver that only counts spans. It shares the cores with what is measured, so it steps over each span
//! by its length and decodes nothing.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use h2::RecvStream;
use h2::server::SendResponse;
use http::{HeaderMap, HeaderValue, Request, Response};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;

const EXPORT: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";

/// The field numbers of `resource_spans`, `scope_spans` and `spans`, which lead from a request to its spans.
const PATH_TO_SPANS: &[u64] = &[1, 2, 2];

/// Large enough that flow control never holds the sender back.
const WINDOW: u32 = 8 << 20;

/// Listens on loopback until it is dropped.
pub struct Receiver {
    pub address: SocketAddr,
    spans: Arc<AtomicU64>,
    _runtime: Runtime,
}

impl Receiver {
    pub fn start() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_io().build()?;
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
        let address = listener.local_addr()?;
        let spans = Arc::<AtomicU64>::default();
        let counter = spans.clone();
        runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                // A connection that breaks shows as missing spans.
                tokio::spawn(serve(socket, counter.clone()));
            }
        });
        Ok(Self { address, spans, _runtime: runtime })
    }

    /// The spans acknowledged since the last call.
    pub fn take_count(&self) -> u64 {
        self.spans.swap(0, Ordering::SeqCst)
    }
}

async fn serve(socket: TcpStream, spans: Arc<AtomicU64>) -> Result<()> {
    socket.set_nodelay(true)?;
    let mut settings = h2::server::Builder::new();
    settings.initial_window_size(WINDOW).initial_connection_window_size(WINDOW).max_frame_size(1 << 20);
    let mut connection = settings.handshake(socket).await?;
    while let Some((request, reply)) = connection.accept().await.transpose()? {
        let spans = spans.clone();
        tokio::spawn(async move {
            if let Err(error) = export(request, reply, &spans).await {
                eprintln!("The span receiver refused a request: {error:#}");
            }
        });
    }
    Ok(())
}

async fn export(request: Request<RecvStream>, mut reply: SendResponse<Bytes>, spans: &AtomicU64) -> Result<()> {
    let has_spans = request.uri().path() == EXPORT;
    let mut stream = request.into_body();
    let mut body = Vec::new();
    while let Some(chunk) = stream.data().await.transpose()? {
        stream.flow_control().release_capacity(chunk.len())?;
        body.extend_from_slice(&chunk);
    }
    // gRPC puts a compression flag and a four-byte length before each message.
    let [0, _, _, _, _, message @ ..] = &body[..] else { bail!("the message is compressed or cut short") };
    spans.fetch_add(if has_spans { count(message, PATH_TO_SPANS)? } else { 0 }, Ordering::SeqCst);

    let mut stream =
        reply.send_response(Response::builder().header("content-type", "application/grpc").body(())?, false)?;
    stream.send_data(Bytes::from_static(&[0; 5]), false)?;
    stream.send_trailers(HeaderMap::from_iter([("grpc-status".parse()?, HeaderValue::from(0))]))?;
    Ok(())
}

/// Counts the messages found by following the field numbers in `path`. On the way to spans, all fields are
/// length-delimited.
fn count(mut message: &[u8], path: &[u64]) -> Result<u64> {
    const LENGTH_DELIMITED: u64 = 2;
    let Some((&wanted, deeper)) = path.split_first() else { return Ok(1) };
    let mut found = 0;
    while !message.is_empty() {
        let tag = varint(&mut message)?;
        ensure!(tag & 7 == LENGTH_DELIMITED, "field {} has an unexpected wire type", tag >> 3);
        let length = varint(&mut message)? as usize;
        let field = message.split_off(..length).context("a field is cut short")?;
        if tag >> 3 == wanted {
            found += count(field, deeper)?;
        }
    }
    Ok(found)
}

fn varint(bytes: &mut &[u8]) -> Result<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first().context("a number is cut short")?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    bail!("a number is too long")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Encodes a field of under 16 KiB, always with a two-byte length.
    fn field(number: u8, contents: &[u8]) -> Vec<u8> {
        [&[(number << 3) | 2, contents.len() as u8 | 0x80, (contents.len() >> 7) as u8], contents].concat()
    }

    #[test]
    fn counts_spans_and_not_what_surrounds_them() {
        let span = field(2, &[0x12; 300]);
        let scope_spans = field(2, &[field(1, b"scope"), span.repeat(3), field(3, b"schema")].concat());
        let request = field(1, &[field(1, &span), scope_spans.repeat(2)].concat()).repeat(2);
        assert_eq!(count(&request, PATH_TO_SPANS).unwrap(), 12);
        assert!(count(&request[..request.len() - 1], PATH_TO_SPANS).is_err());
    }
}

//! Addresses as people type them.

use std::net::{SocketAddr, ToSocketAddrs};

/// Where a console listens unless it is told otherwise.
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7171";

/// `HOST:PORT` for that or for a bare `PORT` or `:PORT`, which are on loopback.
pub(crate) fn with_host(text: &str) -> String {
    match text.strip_prefix(':').unwrap_or(text).parse::<u16>() {
        Ok(port) => format!("127.0.0.1:{port}"),
        Err(_) => text.into(),
    }
}

/// Reads an address to listen on.
pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let found = with_host(text).to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| format!("`{text}` is not a PORT or a HOST:PORT; for the default, put --console last"))
}

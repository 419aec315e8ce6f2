//! The admin API of a running job. A [`Console`] serves it, and a [`Client`] calls it. All calls block.

mod address;
pub mod api;
mod client;
mod guard;
mod routes;
mod server;
mod ticket;

pub use address::{DEFAULT_ADDRESS, parse_address};
pub use client::{Client, Refusal};
pub use server::Console;

/// The variable that gives a job its token, and a client the token of a job on another machine.
const TOKEN_VARIABLE: &str = "DOFN_TOKEN";

fn token_from_environment() -> Option<String> {
    std::env::var(TOKEN_VARIABLE).ok().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty())
}

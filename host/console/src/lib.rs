//! The console and the admin API of a job. A [`Console`] serves its [`Views`], a [`ReportFile`] saves them, and a
//! [`Client`] calls the API. All calls block.

#![cfg_attr(not(test), warn(unused_crate_dependencies))]

mod address;
pub mod api;
mod client;
mod critical_path;
mod guard;
mod layout;
mod page;
mod prometheus;
mod reads;
mod redaction;
mod report;
mod routes;
mod server;
mod ticket;
mod traces;
mod views;

pub use address::{DEFAULT_ADDRESS, parse_address};
use base64::Engine;
pub use client::{Client, Refusal};
pub use report::ReportFile;
pub use server::Console;
pub use views::Views;

/// Who will see a view.
#[derive(Clone, Copy, PartialEq)]
enum Audience {
    Live,
    /// A file gets passed around, so it holds no element.
    Saved,
}

/// The variable that gives a job its token, and a client the token of a job on another machine.
const TOKEN_VARIABLE: &str = "DOFN_TOKEN";

fn token_from_environment() -> Option<String> {
    std::env::var(TOKEN_VARIABLE).ok().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty())
}

fn new_token() -> anyhow::Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| anyhow::anyhow!("cannot make a token: {error}"))?;
    Ok(base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

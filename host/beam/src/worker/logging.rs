//! Gives plugins' log lines to the runner.

use std::sync::Arc;
use std::time::SystemTime;

use dofn_telemetry::{Channel, Level, LogLine, Logs};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::proto::{Empty, LogEntries, LogEntry};
use crate::rpc::Client;

/// In bundles' worth of lines.
const QUEUE: usize = 256;

pub(crate) struct Logging {
    entries: mpsc::Sender<LogEntries>,
    /// For when the runner is behind, or takes no logs.
    fallback: Logs,
}

fn severity(channel: Channel) -> i32 {
    match channel {
        Channel::Log(Level::Trace) => 1,
        Channel::Log(Level::Debug) => 2,
        Channel::Log(Level::Info) | Channel::Stdout | Channel::Stderr => 3,
        Channel::Log(Level::Warn) => 5,
        Channel::Log(Level::Error) => 6,
    }
}

impl Logging {
    /// The task ends when this and all its [`Logs`] are gone, and the runner has their lines.
    pub(super) fn start(client: Option<Client>, fallback: Logs) -> (Self, JoinHandle<()>) {
        let (entries, outgoing) = mpsc::channel(QUEUE);
        let task = tokio::spawn(async move {
            if let Some(client) = client {
                let _ = client.exchange("BeamFnLogging/Logging", outgoing, |Empty {}| async {}).await;
            }
        });
        (Self { entries, fallback }, task)
    }

    /// Where one transform's lines go.
    pub(crate) fn of(&self, transform: &str) -> Logs {
        let (entries, transform, Logs { threshold, write }) =
            (self.entries.clone(), transform.to_owned(), self.fallback.clone());
        let write = move |lines: &[LogLine]| {
            let entry = |line: &LogLine| LogEntry {
                severity: severity(line.channel),
                timestamp: Some(SystemTime::now().into()),
                message: line.to_string().trim_end().into(),
                transform_id: transform.clone(),
            };
            if entries.try_send(LogEntries { log_entries: lines.iter().map(entry).collect() }).is_err() {
                write(lines);
            }
        };
        Logs { threshold, write: Arc::new(write) }
    }
}

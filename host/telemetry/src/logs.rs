//! What steps and their plugins say while they run.

use std::fmt;
use std::sync::Arc;

use crate::Identity;
use crate::version::Word;

/// How much a line matters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Every detail.
    Trace,
    /// Help in finding a fault.
    Debug,
    /// Normal events.
    #[default]
    Info,
    /// Something is odd, but the work goes on.
    Warn,
    /// Some work failed.
    Error,
}

impl std::str::FromStr for Level {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let levels = [Self::Trace, Self::Debug, Self::Info, Self::Warn, Self::Error];
        let level = levels.into_iter().find(|&level| Channel::Log(level).label().eq_ignore_ascii_case(word));
        level.ok_or_else(|| format!("`{word}` is not one of trace, debug, info, warn and error"))
    }
}

/// How a line was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// Through the logging interface.
    Log(Level),
    /// To the guest's standard output.
    Stdout,
    /// To the guest's standard error.
    Stderr,
}

impl Channel {
    /// What a line shows for it.
    pub fn label(self) -> &'static str {
        match self {
            Self::Log(Level::Trace) => "TRACE",
            Self::Log(Level::Debug) => "DEBUG",
            Self::Log(Level::Info) => "INFO",
            Self::Log(Level::Warn) => "WARN",
            Self::Log(Level::Error) => "ERROR",
            Self::Stdout => "stdout",
            Self::Stderr => "stderr",
        }
    }
}

/// One message from a step.
#[derive(Clone, Debug)]
pub struct LogLine {
    /// The step's name.
    pub step: Arc<str>,
    /// The plugin that wrote it, or that it is about.
    pub plugin: Option<Arc<Identity>>,
    /// How it was written.
    pub channel: Channel,
    /// The trace of the element that it is about.
    pub trace_id: Option<u128>,
    /// Untrusted text, which may have several lines.
    pub message: String,
}

/// Every line of the message gets the tags, so a guest cannot pass its text off as the host's or another step's.
impl fmt::Display for LogLine {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for line in self.message.lines() {
            write!(out, "{:<6} [{}] ", self.channel.label(), self.step)?;
            if let Some(plugin) = &self.plugin {
                write!(
                    out,
                    "plugin={}@{} digest={} ",
                    Word(&plugin.name),
                    Word(&plugin.version),
                    plugin.short_digest()
                )?;
            }
            if let Some(trace_id) = self.trace_id {
                write!(out, "trace_id={trace_id:032x} ")?;
            }
            writeln!(out, "{}", Printable(line))?;
        }
        Ok(())
    }
}

/// Shows untrusted text on one line of a terminal, with its control characters spelled out.
#[derive(Clone, Copy, Debug)]
pub struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        use fmt::Write;
        self.0.chars().try_for_each(|character| match character {
            control if control.is_control() && control != '\t' => write!(out, "{}", control.escape_default()),
            plain => out.write_char(plain),
        })
    }
}

/// Takes log lines, from any thread.
pub type LogWriter = Arc<dyn Fn(&[LogLine]) + Send + Sync>;

/// Where a job's log lines go.
#[derive(Clone)]
pub struct Logs {
    /// The lowest level that is kept.
    pub threshold: Level,
    /// Writes the lines of one bundle.
    pub write: LogWriter,
}

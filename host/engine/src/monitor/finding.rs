//! What can be wrong with a step, and what to do about it.

use serde::Serialize;

/// A bottleneck, or a misuse of a side input.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// The step at fault.
    pub step: String,
    /// What is wrong.
    pub cause: Problem,
    /// What that does to the job, if it is a bottleneck.
    pub status: Option<Backlog>,
    /// Those two in words.
    pub title: String,
    /// The figures that show it.
    pub evidence: String,
    /// What to change.
    pub remedy: &'static str,
}

/// The cause of a [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs)]
pub enum Problem {
    SlowPluginCode,
    SlowOutsideCall,
    HotKey,
    TooFewKeys,
    TooFewPartitions,
    SlowState,
    SlowSink,
    TooFewCores,
    Reiteration,
    SideInputJoin,
}

/// What is happening to the input that waits for a bottleneck.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs)]
pub enum Backlog {
    Stuck,
    FallingBehind,
    SteadyBacklog,
    CatchingUp,
}

/// What JSON calls a variant with no fields.
pub(super) fn name_of(variant: impl Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|name| Some(name.as_str()?.to_owned())).unwrap_or_default()
}

impl Finding {
    pub(super) fn new(step: &str, cause: Problem, status: Option<Backlog>, evidence: String) -> Self {
        let words = name_of(cause).replace("side_input", "side-input");
        let title = status.map_or(words.clone(), |status| format!("{words} ({})", name_of(status))).replace('_', " ");
        Self { step: step.into(), cause, status, title, evidence, remedy: cause.remedy(status == Some(Backlog::Stuck)) }
    }
}

impl Problem {
    fn remedy(self, is_stuck: bool) -> &'static str {
        match self {
            Self::SlowPluginCode | Self::SlowOutsideCall if is_stuck => {
                "A lower `limits.timeout` fails such an element sooner."
            }
            Self::SlowPluginCode => "Find the cost with `dofn profile`, or run on more cores.",
            Self::SlowOutsideCall => {
                "Raise the step's `concurrency` and any `rate_limit`, or make fewer calls with GroupIntoBatches."
            }
            Self::HotKey => "Split that key, or use a Combine, which adds up ahead of the shuffle.",
            Self::TooFewKeys => "Use a finer key, or put a Redistribute before the costly steps that follow.",
            Self::TooFewPartitions => "Share the input among more sources or more processes.",
            Self::SlowState => "Raise --state-memory, or keep less state.",
            Self::SlowSink => "Check what it writes to, or write less.",
            Self::TooFewCores => {
                "Give the job more cores and a worker for each, or trim its plugins with `dofn profile`."
            }
            Self::Reiteration => "Batch the main elements with GroupIntoBatches, so that one pass serves many.",
            Self::SideInputJoin => "Join the two with CoGroupByKey.",
        }
    }
}

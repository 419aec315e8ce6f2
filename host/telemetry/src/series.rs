//! Metrics as Prometheus and OTLP both take them.

/// What tells the series of a family apart.
pub type Labels = Vec<(&'static str, String)>;

/// The series with one name.
#[derive(Clone, Debug)]
pub struct Family {
    /// With dots, as in `dofn.step.failures`.
    pub name: &'static str,
    /// `s`, `By`, or empty for a count.
    pub unit: &'static str,
    /// One sentence.
    pub description: &'static str,
    /// What its values are.
    pub reading: Reading,
    /// Each with its value now.
    pub series: Vec<(Labels, f64)>,
}

/// The kind of a family's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// A total since the job started.
    Counter,
    /// An amount that may rise or fall.
    Gauge,
}

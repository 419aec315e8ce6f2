//! What a finished program left, and assertions about it.

use serde_json::Value;

use crate::{assert_panes, sorted};

/// How a program ended. Its assertions return it, so that they chain.
pub struct Outcome {
    /// The exit status.
    pub status: i32,
    /// All of standard output.
    pub stdout: String,
    /// All of standard error.
    pub stderr: String,
}

impl Outcome {
    /// Asserts the exit status.
    #[track_caller]
    pub fn exited(self, status: i32) -> Self {
        assert_eq!(self.status, status, "the wrong exit status; standard error:\n{:.8000}", self.stderr);
        self
    }

    /// Asserts that standard output is exactly these lines.
    #[track_caller]
    pub fn prints(self, lines: &[impl AsRef<str>]) -> Self {
        assert_lines(&self.stdout, lines);
        self
    }

    /// Asserts that standard output is empty.
    #[track_caller]
    pub fn prints_nothing(self) -> Self {
        self.prints(&[""; 0])
    }

    /// Asserts that standard output is these panes, as [`assert_panes`] writes them.
    #[track_caller]
    pub fn fires(self, panes: &[&str]) -> Self {
        assert_panes(&self.stdout, panes);
        self
    }

    /// Asserts that standard output is exactly these lines, in any order.
    #[track_caller]
    pub fn prints_unordered(self, lines: &[impl AsRef<str>]) -> Self {
        assert_unordered(&self.stdout, lines);
        self
    }

    /// Asserts that standard error holds this text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "{text:?} is not in standard error:\n{:.8000}", self.stderr);
        self
    }

    /// Asserts how often standard error holds this text.
    #[track_caller]
    pub fn says_times(self, text: &str, times: usize) -> Self {
        assert_eq!(self.stderr.matches(text).count(), times, "{text:?} in standard error:\n{:.8000}", self.stderr);
        self
    }

    /// Asserts a step's elements in, out and failed, as the closing table shows them.
    #[track_caller]
    pub fn counts(self, step: &str, expected: [usize; 3]) -> Self {
        let numbers = |row: &str| {
            let before_time = row.split_whitespace().rev().skip(2).take(3);
            before_time.map(|cell| cell.replace(',', "").parse().ok()).collect::<Option<Vec<usize>>>()
        };
        let rows = self.stderr.lines().filter(|line| line.starts_with(&format!("{step}  ")));
        let found: Vec<usize> = rows.filter_map(numbers).flatten().rev().collect();
        assert_eq!(found, expected, "the row of `{step}` in:\n{:.8000}", self.stderr);
        self
    }

    /// Takes the plugin's name, version and digest out of each log line.
    pub fn unattributed(mut self) -> Self {
        let plain = |line: &str| {
            let (before, tagged) = line.split_once("] plugin=")?;
            Some(format!("{before}] {}", tagged.splitn(3, ' ').nth(2)?))
        };
        self.stderr = self.stderr.split_inclusive('\n').map(|line| plain(line).unwrap_or(line.into())).collect();
        self
    }

    /// Standard output, read as JSON Lines.
    pub fn json(&self) -> Vec<Value> {
        json_lines(&self.stdout)
    }

    /// The lines of standard error that have this prefix, without it.
    pub fn messages(&self, prefix: &str) -> Vec<&str> {
        self.stderr.lines().filter_map(|line| line.strip_prefix(prefix)).collect()
    }
}

/// The value on each line.
pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"))).collect()
}

/// Asserts that `text` is exactly these lines, each ended by `\n`. It shows only the first difference.
#[track_caller]
pub fn assert_lines(text: &str, expected: &[impl AsRef<str>]) {
    let lines: Vec<&str> = text.split_terminator('\n').collect();
    for index in 0..lines.len().max(expected.len()) {
        let (line, wanted) = (lines.get(index).copied(), expected.get(index).map(AsRef::as_ref));
        assert_eq!(line, wanted, "line {} of {}, where {} are expected", index + 1, lines.len(), expected.len());
    }
    assert!(text.is_empty() || text.ends_with('\n'), "the last line has no end");
}

/// As [`assert_lines`], in any order.
#[track_caller]
pub fn assert_unordered(text: &str, expected: &[impl AsRef<str>]) {
    let in_order: String = sorted(text.lines()).into_iter().map(|line| line + "\n").collect();
    assert_lines(&in_order, &sorted(expected.iter().map(AsRef::as_ref)));
}

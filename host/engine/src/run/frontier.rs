//! One watermark from several: those of a source's partitions, or of the lanes into a stage.

use dofn_model::time::{END_OF_TIME, START_OF_TIME};

/// How far an input has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Progress {
    pub watermark: i64,
    /// Whether it has been silent for so long that it should hold back no other.
    pub idle: bool,
}

impl Progress {
    pub(super) const START: Self = Self::at(START_OF_TIME);
    pub(super) const IDLE: Self = Self { idle: true, ..Self::START };

    pub(super) const fn at(watermark: i64) -> Self {
        Self { watermark, idle: false }
    }
}

/// The least watermark of the inputs that are not idle. It never goes back.
pub(super) struct Frontier {
    inputs: Vec<Progress>,
    combined: Progress,
    /// The last of the inputs that are furthest behind. Others can move without a look at all, of which there may be many.
    slowest: Option<usize>,
}

impl Frontier {
    pub(super) fn new(inputs: usize) -> Self {
        Self { inputs: vec![Progress::START; inputs], combined: Progress::START, slowest: inputs.checked_sub(1) }
    }

    pub(super) fn get(&self) -> Progress {
        self.combined
    }

    pub(super) fn inputs(&self) -> &[Progress] {
        &self.inputs
    }

    /// As far as one input can move the watermark by itself.
    pub(super) fn reach_of(&self, input: usize) -> i64 {
        if let Some(slowest) = self.slowest.filter(|&slowest| slowest != input) {
            return self.inputs[slowest].watermark;
        }
        let others = self.inputs.iter().enumerate().filter(|(other, progress)| *other != input && !progress.idle);
        others.map(|(_, progress)| progress.watermark).min().unwrap_or(END_OF_TIME)
    }

    /// Adds inputs up to this one. They hold back none until they are set.
    pub(super) fn make_room(&mut self, input: usize) {
        self.inputs.resize(self.inputs.len().max(input + 1), Progress::IDLE);
    }

    pub(super) fn set(&mut self, input: usize, progress: Progress) {
        let watermark = progress.watermark.max(self.inputs[input].watermark);
        self.inputs[input] = Progress { watermark, idle: progress.idle && watermark < END_OF_TIME };
        if self.slowest.is_some_and(|slowest| slowest != input && self.inputs[slowest].watermark <= watermark) {
            return;
        }
        let active = (0..self.inputs.len()).rev().filter(|&input| !self.inputs[input].idle);
        self.slowest = active
            .min_by_key(|&input| self.inputs[input].watermark)
            .filter(|&it| self.inputs[it].watermark < END_OF_TIME);
        let idle = self.inputs.iter().filter(|input| input.idle).map(|input| input.watermark).max();
        self.combined = match (self.slowest.map_or(END_OF_TIME, |slowest| self.inputs[slowest].watermark), idle) {
            // The furthest, so that it does not matter which fell silent first. An idle input may yet speak.
            (END_OF_TIME, Some(idle)) => Progress { watermark: idle.max(self.combined.watermark), idle: true },
            (active, _) => Progress::at(active.max(self.combined.watermark)),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_idle_input_holds_back_no_other_but_keeps_time_from_ending() {
        let idle = |watermark| Progress { watermark, idle: true };
        let mut frontier = Frontier::new(2);
        let steps = [
            (0, Progress::at(100), Progress::START),
            (1, Progress::at(10), Progress::at(10)),
            (0, idle(100), Progress::at(10)),
            (1, idle(10), idle(100)),
            (1, Progress::at(20), Progress::at(100)),
            (1, Progress::at(END_OF_TIME), idle(100)),
            (0, Progress::at(END_OF_TIME), Progress::at(END_OF_TIME)),
        ];
        for (input, progress, expected) in steps {
            frontier.set(input, progress);
            assert_eq!(frontier.get(), expected);
        }
    }

    #[test]
    fn it_follows_the_slowest_active_input_whichever_moves() {
        let (mut random, mut frontier, mut reached) = (fastrand::Rng::with_seed(14), Frontier::new(5), START_OF_TIME);
        for step in 0..10_000 {
            frontier
                .set(random.usize(..5), Progress { watermark: step + random.i64(0..20), idle: random.u8(..4) == 0 });
            let least_without = |left_out| {
                let others = frontier.inputs().iter().enumerate().filter(|(at, input)| *at != left_out && !input.idle);
                others.map(|(_, input)| input.watermark).min()
            };
            let furthest = frontier.inputs().iter().map(|input| input.watermark).max().unwrap();
            reached = reached.max(least_without(5).unwrap_or(furthest));
            assert_eq!(frontier.get(), Progress { watermark: reached, idle: least_without(5).is_none() });
            (0..5).for_each(|at| assert_eq!(frontier.reach_of(at), least_without(at).unwrap_or(END_OF_TIME)));
        }
    }
}

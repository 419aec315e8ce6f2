//! A plugin as a transform of a stage.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use dofn_engine::callbacks;
use dofn_model::{Bundle, Element, Failure};
use dofn_sandbox::{Cursor, Entry, Kind, PluginStep, Pool, Processed, Seat, SharedBackend, Switch, Task, Wiring};
use dofn_telemetry::{Channel, Level, LogLine, Metric, Rejection, StepMetrics, VersionMetrics};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::needs::Needs;
use super::plan::StepPlan;
use super::processor::Run;
use super::timers::Due;
use crate::Host;
use crate::host::lock;
use crate::proto::{CacheToken, Elements, MonitoringInfo};
use crate::worker::{Session, metrics};

/// The elements that a pool has or has finished, for each that it runs at once.
const POOL_AHEAD: usize = 4;

pub(super) struct Step {
    pub plan: Arc<StepPlan>,
    node: usize,
    switch: Arc<Switch>,
    executor: Executor,
    threads: Handle,
    needs: Arc<Mutex<Needs>>,
    metrics: Arc<VersionMetrics>,
    /// In this bundle.
    failures: usize,
}

enum Executor {
    Own(Seat),
    Pooled(Arc<Pool>),
}

impl Step {
    pub(super) fn start(plan: &Arc<StepPlan>, node: usize, host: &Host) -> Result<Self> {
        let StepPlan { settings, plugin, params, logs, .. } = &**plan;
        let (tags, slots) = (plugin.description.outputs.len(), plugin.description.needs.len());
        let wiring = Wiring { tags: (0..tags).map(Some).collect(), slots: (0..slots).collect(), checks_json: false };
        let (metrics, threads) = (Arc::<VersionMetrics>::default(), host.guest_threads.clone());
        let step =
            PluginStep::new(settings.clone(), plugin.clone(), params.clone(), wiring, logs.clone(), metrics.clone());
        let switch = Switch::new(step, threads.clone());
        let executor = match plan.concurrency {
            None => threads.block_on(switch.seat()).map(Executor::Own),
            Some(concurrency) => {
                let figures = StepMetrics::new(tags).into();
                let pool = Pool::new(switch.clone(), concurrency, threads.clone(), host.tracing.clone(), figures);
                threads.block_on(pool.start()).map(|()| Executor::Pooled(pool))
            }
        };
        let (executor, needs) = (executor.with_context(|| plan.title())?, Arc::new(Needs::new(plan.clone()).into()));
        Ok(Self { plan: plan.clone(), node, switch, executor, threads, needs, metrics, failures: 0 })
    }

    pub(super) fn begin(&mut self, session: Option<Session>, tokens: &[CacheToken]) {
        lock(&self.needs).begin(session, tokens);
    }

    pub(super) fn process(&mut self, input: &Arc<Bundle>, run: &mut Run<'_>) -> Result<()> {
        let has_key = |row: &usize| input.keys.get(*row).is_some();
        if self.plan.plugin.description.needs(Kind::is_keyed) && !(0..input.len()).all(|row| has_key(&row)) {
            let keyless = input.select((0..input.len()).filter(|row| !has_key(row)));
            self.fail_all(&keyless, Entry::Process, |_| "the element has no key, which state needs".into(), run)?;
            return self.process(&input.select((0..input.len()).filter(has_key)).into(), run);
        }
        lock(&self.needs).set_rows(input.clone(), Vec::new(), &mut run.recorder.ids);
        self.run(input, Entry::Process, run)
    }

    /// Takes timers of one family that the runner has fired.
    pub(super) fn fire(&mut self, family: &str, bytes: &[u8], run: &mut Run<'_>) -> Result<()> {
        let mut reached = self.plan.read_fired(family, bytes)?;
        while !reached.is_empty() {
            let Due { timers, causes, runaways } = lock(&self.needs).take_due(&mut reached)?;
            self.fail_all(&runaways, Entry::Timers, |row| callbacks::runaway_reason(&runaways, row), run)?;
            let timers = Arc::new(timers);
            lock(&self.needs).set_rows(timers.clone(), causes, &mut run.recorder.ids);
            self.run(&timers, Entry::Timers, run)?;
        }
        Ok(())
    }

    fn run(&mut self, input: &Arc<Bundle>, entry: Entry, run: &mut Run<'_>) -> Result<()> {
        let (mut lineup, mut cursor) = (self.switch.lineup()?, Cursor::new(entry, 0..input.len()));
        let mut next = 0;
        loop {
            let backend = self.needs.clone().into();
            let processed = match &self.executor {
                Executor::Own(seat) => {
                    self.threads.block_on(seat.advance(&mut lineup, input, &mut cursor, Some(&backend), run.recorder))
                }
                Executor::Pooled(pool) => self.wave(pool, (input, entry), &mut next, run),
            };
            let Some(mut processed) = processed.with_context(|| self.plan.title())? else { return Ok(()) };
            if entry == Entry::Timers {
                callbacks::finish(&mut processed, input);
            }
            self.reject(input, processed.rejections, run)?;
            for (output, bundle) in processed.outputs.into_iter().enumerate() {
                run.emit(self.node, output, &bundle.into())?;
            }
            if lock(&self.needs).is_full() {
                self.save(run)?;
            }
        }
    }

    /// Runs some rows from `next` on at once, but no two with the same state.
    fn wave(
        &self,
        pool: &Arc<Pool>,
        (input, entry): (&Arc<Bundle>, Entry),
        next: &mut usize,
        run: &mut Run<'_>,
    ) -> Result<Option<Processed>> {
        let (is_keyed, mut keys) = (self.plan.plugin.description.needs(Kind::is_keyed), HashSet::new());
        let rows = (*next..input.len()).take(pool.concurrency() * POOL_AHEAD);
        let ((reply, mut replies), backend) = (mpsc::unbounded_channel(), SharedBackend::from(self.needs.clone()));
        for row in rows.take_while(|&row| !is_keyed || keys.insert(input.keys.get(row))) {
            pool.submit(
                Task { input: input.clone(), row, entry, backend: Some(backend.for_row(row)), number: row },
                &reply,
            );
            *next = row + 1;
        }
        drop(reply);
        let mut finished = BTreeMap::new();
        while let Some(one) = replies.blocking_recv() {
            run.recorder.keep(one.spans);
            finished.insert(one.task.row, one.result?);
        }
        Ok(finished.into_values().reduce(|mut all, more| {
            all.append(more);
            all
        }))
    }

    fn fail_all(
        &mut self,
        rows: &Bundle,
        entry: Entry,
        why: impl Fn(usize) -> String,
        run: &mut Run<'_>,
    ) -> Result<()> {
        let span = *self.switch.lineup()?.serving.span(entry);
        let rejections = (0..rows.len()).map(|row| run.recorder.reject(&span, rows, row, None, why(row).into()));
        self.reject(rows, rejections.collect(), run)
    }

    /// Sends rows of `input` to the error output, or fails the bundle.
    fn reject(&mut self, input: &Bundle, rejections: Vec<Rejection>, run: &mut Run<'_>) -> Result<()> {
        let mut letters = Bundle::default();
        for Rejection { row, reason, context, trace_id, .. } in rejections {
            let (step, trace_id) = (self.plan.spec.name.clone(), format!("{trace_id:032x}"));
            if self.plan.spec.error_output.is_none() {
                bail!("{} failed on an element: {reason}\ntrace id: {trace_id}", self.plan.title());
            }
            let failure = Failure { step, message: reason.message, trace_id, origin: None };
            letters.push(Element { context: context.as_ref(), failure: Some(&failure), ..input.get(row) });
        }
        self.failures += letters.len();
        run.emit(self.node, 1 + self.plan.plugin.description.outputs.len(), &letters.into())
    }

    /// Gives the runner the changes to state and timers.
    fn save(&self, run: &Run<'_>) -> Result<()> {
        let set = lock(&self.needs).save()?.into_iter();
        let timers: Vec<_> = set.map(|(family, bytes)| run.timers(self.node, family, bytes)).collect();
        if timers.is_empty() { Ok(()) } else { run.lines.send(Elements { data: Vec::new(), timers }) }
    }

    /// Ends a bundle, and gives its metrics.
    pub(super) fn finish(&mut self, run: &Run<'_>) -> Result<Vec<MonitoringInfo>> {
        self.save(run)?;
        lock(&self.needs).end();
        let (StepPlan { id, plugin, .. }, reported) = (&*self.plan, self.metrics.take_reported());
        let failures =
            metrics::user(id, "dofn", "failures", &Metric::Counter(std::mem::take(&mut self.failures) as u64));
        let own = reported.iter().map(|(name, metric)| metrics::user(id, &plugin.identity.name, name, metric));
        Ok(own.chain([failures]).collect())
    }

    pub(super) async fn tear_down(self) {
        if let Err(error) = self.switch.close().await {
            let (step, plugin) = (self.plan.settings.name.clone(), Some(self.plan.plugin.identity.clone()));
            let (channel, message) = (Channel::Log(Level::Error), format!("{error:#}"));
            (self.plan.logs.write)(&[LogLine { step, plugin, channel, trace_id: None, message }]);
        }
    }
}

//! A plugin as a transform of a stage.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use dofn_engine::callbacks;
use dofn_model::{Bundle, Element, Failure};
use dofn_sandbox::{
    Cursor, Entry, Finished, Kind, PluginStep, Pool, Processed, Seat, SharedBackend, Switch, Task, Wiring,
};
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
const POOL_AHEAD: usize = 2;
/// About the most of a pool's outputs to pass on at once.
const BUNDLE_BYTES: usize = 1 << 20;

pub(super) struct Step {
    pub plan: Arc<StepPlan>,
    node: usize,
    switch: Arc<Switch>,
    executor: Arc<Executor>,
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
        let (executor, needs) =
            (executor.with_context(|| plan.title())?.into(), Arc::new(Needs::new(plan.clone()).into()));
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
        let (executor, backend) = (self.executor.clone(), SharedBackend::from(self.needs.clone()));
        let seat = match &*executor {
            Executor::Own(seat) => seat,
            Executor::Pooled(pool) => return self.run_at_once(pool, (input, entry), &backend, run),
        };
        let (mut lineup, mut cursor) = (self.switch.lineup()?, Cursor::new(entry, 0..input.len()));
        loop {
            let attempt = seat.advance(&mut lineup, input, &mut cursor, Some(&backend), run.recorder);
            let Some(processed) = self.threads.block_on(attempt).with_context(|| self.plan.title())? else {
                return Ok(());
            };
            self.pass_on(processed, (input, entry), run)?;
            self.save_if_full(run)?;
        }
    }

    /// Keeps the pool busy, but with no two rows of one key. Results go on as they come.
    fn run_at_once(
        &mut self,
        pool: &Arc<Pool>,
        (input, entry): (&Arc<Bundle>, Entry),
        backend: &SharedBackend,
        run: &mut Run<'_>,
    ) -> Result<()> {
        let is_keyed = self.plan.plugin.description.needs(Kind::is_keyed);
        let turn_of = |row: usize| if is_keyed { (input.keys.get(row), 0) } else { (None, row) };
        let ((reply, mut replies), mut rows) = (mpsc::unbounded_channel(), (0..input.len()).peekable());
        let (mut running, mut all) = (HashSet::new(), Processed::default());
        while rows.peek().is_some() || !running.is_empty() {
            if running.is_empty() {
                self.save_if_full(run)?;
            }
            // State can be saved only with nothing running.
            while running.len() < POOL_AHEAD * pool.concurrency()
                && (running.is_empty() || !lock(&self.needs).is_full())
                && let Some(row) = rows.next_if(|&row| running.insert(turn_of(row)))
            {
                let backend = Some(backend.for_row(row));
                pool.submit(Task { input: input.clone(), row, entry, backend, number: row }, &reply);
            }
            let Finished { task, result, spans, .. } = replies.blocking_recv().context("the pool has ended")?;
            running.remove(&turn_of(task.row));
            run.recorder.keep(spans);
            all.append(result.with_context(|| self.plan.title())?);
            if all.outputs.iter().map(Bundle::bytes).sum::<usize>() >= BUNDLE_BYTES {
                self.pass_on(std::mem::take(&mut all), (input, entry), run)?;
            }
        }
        self.pass_on(all, (input, entry), run)
    }

    fn pass_on(&mut self, mut processed: Processed, (input, entry): (&Bundle, Entry), run: &mut Run<'_>) -> Result<()> {
        if entry == Entry::Timers {
            callbacks::finish(&mut processed, input);
        }
        self.reject(input, processed.rejections, run)?;
        (0..).zip(processed.outputs).try_for_each(|(output, bundle)| run.emit(self.node, output, &bundle.into()))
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

    fn save_if_full(&self, run: &Run<'_>) -> Result<()> {
        let is_full = lock(&self.needs).is_full();
        if is_full { self.save(run) } else { Ok(()) }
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

//! `DoFn`: runs a plugin on each element.
//!
//! It is fused with the steps around it, unless it keeps state or may have to hold elements for a side input. Then it
//! is a keyed step: see `partition`. If it may call out, its elements run in a pool: see `pooled`.

mod backend;
mod config;
mod executor;
mod held;
mod journal;
mod partition;
mod pooled;
mod state;
mod timers;

use std::sync::{Arc, Mutex, OnceLock};

use anyhow::Result;
use async_trait::async_trait;
use dofn_model::pipeline::{Error, Input, suggest};
use dofn_model::time::NO_TIMESTAMP;
use dofn_model::{Bundle, WindowFn, Windowing};
use dofn_sandbox::{Entry, Kind, Need, Pool};

use self::backend::{Binding, Host};
pub use self::config::DoFnConfig;
use self::config::Settings;
use self::executor::Executor;
pub(crate) use self::pooled::{Relayed, deliver};
use super::{Operator, Start, Transform};
use crate::Setup;
use crate::deploy::PluginUse;
use crate::keyed::Lateness;
use crate::plan::Collection;
use crate::registry::Role;
use crate::run::{Halt, Outlet};

struct DoFn {
    plugin: Arc<PluginUse>,
    /// One for each of the plugin's needs.
    bindings: Vec<Binding>,
    concurrency: Option<usize>,
    pool: OnceLock<Arc<Pool>>,
}

pub(super) fn plan(setup: &Setup<'_>) -> Result<Role, Error> {
    let Settings { plugin, drop_late, concurrency, ordered } = config::read(setup)?;
    let description = &plugin.description;
    let refuse = |problem: &str| Err(setup.config.error_in("plugin", problem));
    if description.needs(|kind| kind == Kind::Combiner) {
        return refuse("the plugin is a combiner; name it in the `fn` of a `Combine`");
    }
    let bindings = description.needs.iter().map(|need| bind(setup, need)).collect::<Result<Vec<_>, _>>()?;
    let side_names =
        || description.needs.iter().filter(|need| need.kind.is_side_input()).map(|need| need.name.as_str());
    if let Some(unused) = setup.step.side_inputs.iter().find(|side| !side_names().any(|name| is_called(side, name))) {
        let name = unused.label.as_deref().unwrap_or_default();
        return Err(Error::new(
            unused.line,
            format!("its plugin has no side input `{name}`; {}", suggest(name, side_names())),
        ));
    }

    let sides = setup.step.side_inputs.iter().map(|side| &setup.earlier[side.step]);
    let views: Vec<_> = sides.filter_map(|side| Some((side.role.keyed()?.view()?.clone(), &side.output))).collect();
    let has_windowed_views = views.iter().any(|(view, _)| !view.windowing.is_global());
    let holds = !views.is_empty() && (has_windowed_views || !setup.gates.try_add(setup.input, &views));
    let is_stateful = description.needs(Kind::is_keyed);
    let do_fn = DoFn { plugin, bindings, concurrency, pool: OnceLock::new() };
    if !holds && !is_stateful {
        return Ok(if concurrency.is_some() && !do_fn.iterates_groups() {
            Role::Relayed(Arc::new(Relayed { do_fn, name: setup.step.name.as_str().into(), ordered }))
        } else {
            Role::Transform(Arc::new(do_fn))
        });
    }

    if do_fn.iterates_groups() {
        return refuse("a plugin that iterates groups can have no state or timers, and no side input that holds it up");
    }
    let is_by_window = is_stateful || has_windowed_views;
    let windowing = if is_by_window { setup.input.one_windowing()? } else { Windowing::default() };
    if is_stateful && matches!(windowing.function, WindowFn::Sessions { .. }) {
        return refuse("state cannot be kept in sessions, which merge; give this step another `windowing`");
    }
    if has_windowed_views && windowing.is_global() {
        return Err(Error::new(0, "a side input is in windows and the main input is not, so no window matches"));
    }
    Ok(Role::Keyed(Arc::new(partition::Partitioned {
        do_fn,
        windowing,
        is_stateful,
        awaited: views.into_iter().filter(|_| holds).map(|(view, _)| view).collect(),
        has_moving_watermark: setup.input.has_moving_watermark,
        latest: Arc::new(NO_TIMESTAMP.into()),
        lateness: (!windowing.is_global()).then(|| Lateness::of(setup.input, &windowing, drop_late)),
    })))
}

fn is_called(side: &Input, name: &str) -> bool {
    side.label.as_deref() == Some(name)
}

fn bind(setup: &Setup<'_>, Need { kind, name }: &Need) -> Result<Binding, Error> {
    let refuse = |problem: String| Err(setup.config.error_in("plugin", problem));
    if kind.is_side_input() {
        let side =
            setup.step.side_inputs.iter().find(|side| is_called(side, name)).map(|side| &setup.earlier[side.step]);
        let Some((view, side)) = side.and_then(|side| Some((side.role.keyed()?.view()?, side))) else {
            return refuse(format!("the plugin needs the side input `{name}`; add `side_inputs: {{{name}: STEP}}`"));
        };
        view.kind.get_or_init(|| *kind);
        return Ok(Binding::view(view.clone(), side.info.metrics.clone()));
    }
    for input in setup.step.inputs.iter().filter(|_| *kind == Kind::Group) {
        let step = &setup.earlier[input.step];
        let known = step.role.keyed().filter(|_| input.tag.is_none()).map_or(&[][..], |keyed| keyed.group_names());
        if known.is_empty() {
            return refuse(format!(
                "the plugin iterates the group `{name}`, so it must read a GroupByKey, CoGroupByKey or GroupIntoBatches \
                 directly, and not `{}`",
                step.info.name
            ));
        } else if !known.contains(name) {
            let advice = suggest(name, known.iter().map(String::as_str));
            return refuse(format!(
                "the plugin iterates the group `{name}`, which `{}` lacks; {advice}",
                step.info.name
            ));
        }
    }
    Ok(if *kind == Kind::Group { Binding::Group(name.clone()) } else { Binding::Own })
}

#[async_trait(?Send)]
impl Transform for DoFn {
    fn plugin(&self) -> Option<&Arc<PluginUse>> {
        Some(&self.plugin)
    }

    fn output(&self, input: Collection) -> Collection {
        let sets_times = self.plugin.description.needs(|kind| kind == Kind::EventTime);
        Collection { untimed: input.untimed.filter(|_| !sets_times), ..input }
    }

    fn iterates_groups(&self) -> bool {
        self.plugin.description.needs(|kind| kind == Kind::Group)
    }

    fn concurrency(&self) -> Option<usize> {
        self.concurrency
    }

    async fn start(&self, start: &Start<'_>) -> Result<Box<dyn Operator>> {
        let host = self.needs_host().then(|| Host::new(start.step.info.name.clone(), self.bindings.clone(), None));
        let host = host.map(|host| Arc::new(Mutex::new(host)));
        Ok(Box::new(Fused { executor: Executor::start(self, start, host.clone().map(Into::into)).await?, host }))
    }
}

impl DoFn {
    fn needs_host(&self) -> bool {
        self.plugin.description.needs(|kind| kind != Kind::EventTime && kind.grant_key().is_none())
    }

    /// The one that all workers share, if it has a concurrency.
    fn pool(&self, start: &Start<'_>) -> Option<Arc<Pool>> {
        let (concurrency, switch) = (self.concurrency?, start.deployment?.switch.clone());
        let (threads, metrics) = (start.pool_threads.clone(), start.step.info.metrics.clone());
        let make = || Pool::new(switch, concurrency, threads, start.tracing.clone(), metrics);
        Some(self.pool.get_or_init(make).clone())
    }
}

struct Fused {
    executor: Executor,
    host: Option<Arc<Mutex<Host>>>,
}

#[async_trait(?Send)]
impl Operator for Fused {
    async fn process(&mut self, input: &Bundle, out: &mut Outlet<'_>) -> Result<(), Halt> {
        if let Some(host) = &self.host {
            let mut host = backend::lock(host);
            host.rows =
                Arc::new(Bundle { windows: input.windows.clone(), ids: input.ids.clone(), ..Bundle::default() });
            host.groups.clone_from(out.groups());
        }
        self.executor.run(input, Entry::Process, out).await
    }
}

//! What the host keeps for one instance. The files in `interfaces` implement the imports on this.

use std::sync::Arc;

use dofn_calls::{Budget, Call, Caller};
use dofn_model::TraceContext;
use dofn_telemetry::{Level, StepSpan};
use opentelemetry::InstrumentationScope;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::WasiCtx;
use wasmtime_wasi_http::WasiHttpCtx;

use crate::attempt::Attempt;
use crate::call::Clock;
use crate::interfaces::http::{MAX_HEADER_BYTES, Outbound};
use crate::interfaces::profiling::Frames;
use crate::interfaces::wasi::{self, Stdio};
use crate::limits::MemoryLimiter;
use crate::plugin::Exports;
use crate::{Entry, Limits, PluginStep, Profile, SharedBackend};

pub(crate) struct Guest {
    pub wasi: WasiCtx,
    pub http: WasiHttpCtx,
    pub outbound: Outbound,
    pub resources: ResourceTable,
    pub stdio: Stdio,
    pub limits: Limits,
    pub memory: MemoryLimiter,
    pub clock: Clock,
    /// None while the plugin only describes itself.
    pub step: Option<Arc<PluginStep>>,
    pub backend: Option<SharedBackend>,
    /// The scopes that the guest has named. A tracer's handle is one more than its position.
    pub tracers: Vec<Arc<InstrumentationScope>>,
    pub profile: Option<Arc<Profile>>,
    pub frames: Frames,
    /// What the call in progress has done so far.
    pub attempt: Attempt,
}

impl Guest {
    pub(crate) fn new(limits: Limits, step: Option<Arc<PluginStep>>, exports: &Exports) -> anyhow::Result<Self> {
        let (grants, metrics, span, budget) = match &step {
            Some(step) => {
                (step.settings.grants.clone(), step.metrics.clone(), *step.span(Entry::Process), step.budget.clone())
            }
            None => {
                let budget = Budget::new(limits.memory, Arc::default());
                (Arc::default(), Arc::default(), StepSpan::new("Describe", "", &[]), budget)
            }
        };
        let (stdio, account) = (Stdio::default(), budget.account(limits.memory));
        let mut http = WasiHttpCtx::new();
        http.set_field_size_limit(MAX_HEADER_BYTES);
        Ok(Self {
            wasi: wasi::context(&stdio, &grants, &exports.conditions.clock)?,
            http,
            resources: wasi::resources(),
            stdio,
            limits,
            memory: MemoryLimiter::new(account.hold(), limits.memory),
            clock: Clock::start(exports.uptime.clone(), account.clone(), limits.lifecycle_timeout()),
            outbound: Outbound {
                caller: Caller::new(grants, span, metrics, account.clone()),
                parent: None,
                account,
                request_size: limits.element_size,
            },
            step,
            backend: None,
            tracers: Vec::new(),
            profile: exports.conditions.profile.clone(),
            frames: Frames::default(),
            attempt: Attempt::default(),
        })
    }

    /// A step that may call has bundles of one, so a guest need not say which element is calling.
    pub(crate) fn parent_of_calls(&self) -> Option<&TraceContext> {
        let Attempt { spans, contexts, .. } = &self.attempt;
        let of_the_element = || spans.as_ref().and_then(|spans| spans.context(0, 0)).or(contexts.get(0));
        self.attempt.current_context().or_else(of_the_element).filter(|_| self.outbound.caller.grants().allows_calls())
    }

    pub(crate) fn begin_call(&mut self) -> Call {
        let parent = self.parent_of_calls().cloned();
        self.outbound.caller.begin(parent.as_ref())
    }

    pub(crate) fn log_threshold(&self) -> Level {
        self.step.as_ref().map(|step| step.logs.threshold).unwrap_or_default()
    }

    /// Takes all that the guest has done since the last time.
    pub(crate) fn take_attempt(&mut self) -> Attempt {
        let mut attempt = std::mem::take(&mut self.attempt);
        attempt.exit();
        attempt.printed = self.stdio.take();
        (attempt.has_called, attempt.call_spans) = self.outbound.caller.end_element();
        attempt
    }
}

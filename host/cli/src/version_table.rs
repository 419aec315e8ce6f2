//! The versions of a step's plugin, side by side.

use std::time::Duration;

use dofn_console::api::{Status, Version, Versions};
use dofn_model::units::{show_size, show_time};
use indicatif::HumanCount;

use crate::summary::table;

pub fn render(all: &Versions) -> String {
    let time = |seconds: f64| Duration::try_from_secs_f64(seconds).map(show_time).unwrap_or_default();
    let row = |version: &Version| {
        let status = match (version.status, all.canary) {
            (Status::Serving, _) => "serving".into(),
            (Status::Canary, Some(canary)) => format!("canary {}", canary.shown_share()),
            _ => String::new(),
        };
        let [median, p99] = version.latency_seconds.as_ref().map(|it| [it.p50, it.p99].map(time)).unwrap_or_default();
        let [elements, failures, rescued, restarts] =
            [version.elements, version.failures, version.rescued, version.restarts]
                .map(|it| HumanCount(it).to_string());
        let params = if version.has_own_params { ", own params" } else { "" };
        let (name, memory) =
            (format!("#{} {}{params}", version.number, version.plugin), show_size(version.peak_memory_bytes as usize));
        let [in_guest, in_calls] = [version.seconds_in_guest, version.seconds_in_calls].map(time);
        [name, status, elements, failures, rescued, in_guest, in_calls, median, p99, memory, restarts]
    };
    let head =
        ["Version", "", "Elements", "Failed", "Rescued", "In guest", "In calls", "Median", "p99", "Memory", "Restarts"];
    table(&[head.map(String::from)].into_iter().chain(all.versions.iter().map(row)).collect::<Vec<_>>(), 2)
}

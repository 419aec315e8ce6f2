//! A bundle's metrics, in Beam's terms. Runners take only whole numbers.

use std::collections::HashMap;

use dofn_model::time::Clock;
use dofn_telemetry::Metric;
use prost::Message;
use xxhash_rust::xxh3::xxh3_128;

use crate::coders::{Writer, millis};
use crate::proto::{
    MonitoringInfo, MonitoringInfosMetadataRequest, MonitoringInfosMetadataResponse, ProcessBundleResponse,
};

/// A plugin can make up new names for ever.
const MAX_METRICS: usize = 10_000;

fn info(urn: &str, kind: &str, labels: &[(&str, &str)], numbers: &[i64]) -> MonitoringInfo {
    let mut payload = Vec::new();
    numbers.iter().for_each(|&number| payload.varint(number));
    MonitoringInfo {
        urn: format!("beam:metric:{urn}:v1"),
        encoding: format!("beam:metrics:{kind}:v1"),
        payload: payload.into(),
        labels: labels.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
    }
}

pub(crate) fn element_count(collection: &str, count: usize) -> MonitoringInfo {
    info("element_count", "sum_int64", &[("PCOLLECTION", collection)], &[count as i64])
}

/// One that shows in a pipeline's results.
pub(crate) fn user(transform: &str, namespace: &str, name: &str, metric: &Metric) -> MonitoringInfo {
    let whole = |number: f64| number.round() as i64;
    let (kind, numbers) = match metric {
        Metric::Counter(total) => ("sum_int64", vec![(*total).try_into().unwrap_or(i64::MAX)]),
        Metric::Gauge(latest) => ("latest_int64", vec![millis(Clock::default().now()), whole(*latest)]),
        Metric::Histogram(all) => {
            ("distribution_int64", vec![all.count as i64, whole(all.sum), whole(all.min), whole(all.max)])
        }
    };
    let labels = [("PTRANSFORM", transform), ("NAMESPACE", namespace), ("NAME", name)];
    info(&format!("user:{kind}"), kind, &labels, &numbers)
}

/// Some runners read metrics whole, and others by ids that they later ask about. Prism takes an id to mean the same from
/// every worker, so it is a hash.
#[derive(Default)]
pub(super) struct ShortIds(HashMap<String, MonitoringInfo>);

impl ShortIds {
    pub(super) fn report(&mut self, infos: Vec<MonitoringInfo>) -> ProcessBundleResponse {
        let mut response = ProcessBundleResponse::default();
        for info in infos {
            let blank = MonitoringInfo { payload: Default::default(), ..info.clone() };
            let id = format!("{:032x}", xxh3_128(&blank.encode_to_vec()));
            if self.0.len() < MAX_METRICS || self.0.contains_key(&id) {
                self.0.insert(id.clone(), blank);
                response.monitoring_data.insert(id, info.payload.to_vec());
                response.monitoring_infos.push(info);
            }
        }
        response
    }

    pub(super) fn explain(&self, asked: MonitoringInfosMetadataRequest) -> MonitoringInfosMetadataResponse {
        let find = |id: String| self.0.get(&id).map(|info| (id, info.clone()));
        MonitoringInfosMetadataResponse {
            monitoring_info: asked.monitoring_info_id.into_iter().filter_map(find).collect(),
        }
    }
}

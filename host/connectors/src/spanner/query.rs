//! The query for one partition.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use prost_types::value::Kind;
use tokio::sync::{Mutex, mpsc};
use tonic::{Code, Request, Status};

use super::api::spanner_client::SpannerClient;
use super::api::{self, TypeCode};
use super::chunks::Rows;
use super::progress::ROOT;
use super::records::{ChangeRecord, Time};
use crate::broker::CONNECT_TIMEOUT;
use crate::broker::google::{Google, is_passing};

const MAX_MESSAGE: usize = 128 << 20;

/// What a query tells the source.
pub(super) enum Report {
    Record(ChangeRecord),
    Ended,
    /// It should be made again, from where the partition has come to.
    Interrupted(String),
    Failed(anyhow::Error),
}

pub(super) struct Stream {
    pub google: Google,
    pub database: String,
    pub name: String,
    pub end: Option<Time>,
    pub heartbeat: Duration,
    pub session: Mutex<Option<String>>,
}

impl Stream {
    fn addressed<T>(&self, mut request: Request<T>) -> Request<T> {
        if let Ok(database) = self.database.parse() {
            request.metadata_mut().insert("google-cloud-resource-prefix", database);
        }
        request
    }

    /// The one multiplexed session of all its queries.
    pub(super) async fn session(&self) -> Result<String, Status> {
        let mut session = self.session.lock().await;
        if session.is_none() {
            let multiplexed = Some(api::Session { multiplexed: true, ..Default::default() });
            let request = api::CreateSessionRequest { database: self.database.clone(), session: multiplexed };
            let create =
                async |channel, request| SpannerClient::new(channel).create_session(self.addressed(request)).await;
            *session = Some(self.google.call(request, create).await?.name);
        }
        Ok(session.clone().unwrap_or_default())
    }

    /// With no transaction named, it is a strong read of a single use, as a change stream needs.
    fn request(&self, session: String, token: &str, start: Time) -> api::ExecuteSqlRequest {
        let sql = format!(
            "SELECT ChangeRecord FROM READ_{}(start_timestamp => @start, end_timestamp => @end, partition_token => @token, \
             heartbeat_milliseconds => @heartbeat)",
            self.name
        );
        let params = [
            ("start", TypeCode::Timestamp, Some(start.0.to_string())),
            ("end", TypeCode::Timestamp, self.end.map(|end| end.0.to_string())),
            ("token", TypeCode::String, (token != ROOT).then(|| token.into())),
            ("heartbeat", TypeCode::Int64, Some(self.heartbeat.as_millis().to_string())),
        ];
        let mut request = api::ExecuteSqlRequest { session, sql, ..Default::default() };
        for (name, code, value) in params {
            request
                .params
                .get_or_insert_default()
                .fields
                .insert(name.into(), value.map_or(Kind::NullValue(0), Kind::StringValue).into());
            request.param_types.insert(name.into(), api::Type { code: code.into(), ..Default::default() });
        }
        request
    }

    /// Reports a partition's records from `start` on, and then how the query ended.
    pub(super) async fn read(self: Arc<Self>, token: Arc<str>, start: Time, reports: mpsc::Sender<(Arc<str>, Report)>) {
        let ending = match self.try_read(&token, start, &reports).await {
            Ok(()) => Report::Ended,
            // Spanner deletes a session after 28 days.
            Err(status) if status.code() == Code::NotFound && status.message().to_lowercase().contains("session") => {
                *self.session.lock().await = None;
                Report::Interrupted(self.google.explain(&status))
            }
            Err(status) if is_passing(&status) => Report::Interrupted(self.google.explain(&status)),
            Err(status) => Report::Failed(anyhow!(
                "cannot read the change stream `{}`: {}",
                self.name,
                self.google.explain(&status)
            )),
        };
        let _ = reports.send((token, ending)).await;
    }

    async fn try_read(
        &self,
        token: &Arc<str>,
        start: Time,
        reports: &mpsc::Sender<(Arc<str>, Report)>,
    ) -> Result<(), Status> {
        if self.end.is_some_and(|end| start > end) {
            return Ok(());
        }
        let execute = async |channel, request| {
            SpannerClient::new(channel)
                .max_decoding_message_size(MAX_MESSAGE)
                .execute_streaming_sql(self.addressed(request))
                .await
        };
        let (request, mut rows) = (self.request(self.session().await?, token, start), Rows::default());
        // The reply may begin only with the first heartbeat.
        let silence = 3 * self.heartbeat + 3 * CONNECT_TIMEOUT;
        let mut parts = self.google.call_within(silence, request, execute).await?;
        let strange = |error: anyhow::Error| Status::data_loss(format!("{error:#}"));
        loop {
            let part = tokio::time::timeout(silence, parts.message()).await;
            let Some(part) = part.map_err(|_| Status::deadline_exceeded("its heartbeats have stopped"))?? else {
                return if rows.is_whole() { Ok(()) } else { Err(Status::unavailable("the reply ended within a row")) };
            };
            for row in rows.add(part).map_err(strange)? {
                for record in serde_json::from_value::<Vec<ChangeRecord>>(row).map_err(|error| strange(error.into()))? {
                    reports
                        .send((token.clone(), Report::Record(record)))
                        .await
                        .map_err(|_| Status::cancelled("the job has ended"))?;
                }
            }
        }
    }
}

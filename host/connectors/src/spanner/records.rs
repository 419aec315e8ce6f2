//! The records of a change stream, and the element that a changed row becomes.

use anyhow::Result;
use dofn_model::Bundle;
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_128_with_seed;

/// A time to the nanosecond, as RFC 3339.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Time(pub Timestamp);

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Self).map_err(serde::de::Error::custom)
    }
}

#[derive(Deserialize)]
pub(super) struct ChangeRecord {
    pub data_change_record: Option<Vec<Change>>,
    pub heartbeat_record: Option<Vec<Heartbeat>>,
    pub child_partitions_record: Option<Vec<Children>>,
}

#[derive(Deserialize)]
pub(super) struct Change {
    pub commit_timestamp: Time,
    record_sequence: String,
    server_transaction_id: String,
    table_name: String,
    mods: Vec<Modification>,
    mod_type: String,
    transaction_tag: Option<String>,
}

/// Each field is the text of a JSON object.
#[derive(Deserialize)]
struct Modification {
    keys: String,
    new_values: Option<String>,
    old_values: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Heartbeat {
    pub timestamp: Time,
}

#[derive(Deserialize)]
pub(super) struct Children {
    pub start_timestamp: Time,
    pub child_partitions: Vec<Child>,
}

#[derive(Deserialize)]
pub(super) struct Child {
    pub token: String,
    pub parent_partition_tokens: Option<Vec<Option<String>>>,
}

#[derive(Serialize)]
struct Row<'a> {
    table: &'a str,
    mod_type: &'a str,
    keys: &'a RawValue,
    new_values: &'a RawValue,
    old_values: &'a RawValue,
    commit_timestamp: Time,
    transaction_id: &'a str,
    transaction_tag: &'a str,
    record_sequence: &'a str,
}

impl Change {
    /// What tells it from the others of its partition.
    pub(super) fn id(&self) -> String {
        format!("{}/{}", self.server_transaction_id, self.record_sequence)
    }

    /// Adds an element for each of its rows.
    pub(super) fn push_rows(&self, bundle: &mut Bundle) -> Result<()> {
        fn object(text: Option<&str>) -> serde_json::Result<&RawValue> {
            serde_json::from_str(text.unwrap_or("{}"))
        }

        for Modification { keys, new_values, old_values } in &self.mods {
            let row = Row {
                table: &self.table_name,
                mod_type: &self.mod_type,
                keys: object(Some(keys))?,
                new_values: object(new_values.as_deref())?,
                old_values: object(old_values.as_deref())?,
                commit_timestamp: self.commit_timestamp,
                transaction_id: &self.server_transaction_id,
                transaction_tag: self.transaction_tag.as_deref().unwrap_or_default(),
                record_sequence: &self.record_sequence,
            };
            let (at, key, time) = (bundle.len(), format!("{}{keys}", self.table_name), self.commit_timestamp.0);
            bundle.values.push_with(|out| serde_json::to_writer(out, &row))?;
            bundle.keys.put(at, Some(key.as_bytes()));
            bundle.timestamps.push(time.as_microsecond());
            bundle.lines.push(at as u64 + 1);
            bundle.ids.push(xxh3_128_with_seed((self.id() + &key).as_bytes(), time.as_nanosecond() as u64));
        }
        Ok(())
    }
}

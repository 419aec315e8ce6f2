//! `key_field` and `timestamp_field`, which every source takes.

use std::borrow::Cow;

use dofn_model::time::{self, NO_TIMESTAMP};
use dofn_model::{BytesColumn, Picked, Picker, json};

use crate::Decoded;

/// The fields of a JSON value that give an element its key and its event time. `a.b` is a nested field.
#[derive(Clone, Debug, Default)]
pub struct Fields {
    picker: Picker,
    /// Positions among the picked fields.
    key: Option<usize>,
    timestamp: Option<usize>,
}

/// What the steps after a source will do with its values.
#[derive(Clone, Debug, Default)]
pub struct Foresight {
    /// Whether they all fail what is not JSON, so that the source need not check.
    pub parses_json: bool,
    /// Whether a plugin will ask for elements' ids.
    pub needs_ids: bool,
    /// The fields that they will pick.
    pub(crate) fields: Vec<String>,
}

type Found<'a> = (Option<Cow<'a, str>>, Option<i64>);

impl Fields {
    /// From the `key_field` and the `timestamp_field`.
    pub fn new(key: Option<&str>, timestamp: Option<&str>) -> Self {
        let mut picker = Picker::default();
        let [key, timestamp] = [key, timestamp].map(|name| name.map(|name| picker.add(name)));
        Self { picker, key, timestamp }
    }

    /// Whether no field is named.
    pub fn is_empty(&self) -> bool {
        self.picker.is_empty()
    }

    /// Whether it gives event times.
    pub fn has_timestamp(&self) -> bool {
        self.timestamp.is_some()
    }

    /// Sets each element's key and event time, and fails those that lack the fields.
    ///
    /// A value that is not JSON at all is left for a plugin to fail, if one will parse it.
    pub fn apply(&self, decoded: &mut Decoded, later: &Foresight) {
        if self.is_empty() {
            return;
        }
        let Decoded { bundle, failures } = decoded;
        let mut earlier = std::mem::take(failures).into_iter().peekable();
        let (mut keys, mut timestamps) = (BytesColumn::default(), Vec::with_capacity(bundle.len()));
        let (mut picker, mut found) = (self.picker.clone(), Vec::new());
        later.fields.iter().for_each(|field| _ = picker.add(field));
        let mut picked = (!later.fields.is_empty()).then(|| Picked::new(picker.clone(), bundle.len()));
        for (row, text) in bundle.values.texts().enumerate() {
            let value = text.map(|text| text.map_or_else(|bytes| bytes, str::as_bytes)).unwrap_or_default();
            found.clear();
            let (key, timestamp) = match (earlier.next_if(|(failed, _)| *failed == row), text) {
                (None, Some(text)) => self.find(&picker, text, &mut found).unwrap_or_else(|reason| {
                    if !later.parses_json || json::check(value).is_ok() {
                        failures.push((row, reason));
                    }
                    (None, None)
                }),
                (failure, _) => {
                    failures.extend(failure);
                    (None, None)
                }
            };
            picked.iter_mut().for_each(|picked| picked.push(value, &found));
            keys.put(row, key.as_deref().map(str::as_bytes).or_else(|| bundle.keys.get(row)));
            timestamps.push(timestamp.or_else(|| bundle.timestamp(row)).unwrap_or(NO_TIMESTAMP));
        }
        (bundle.keys, bundle.picked) = (keys, picked.unwrap_or_default());
        if self.has_timestamp() {
            bundle.timestamps = timestamps;
        }
    }

    #[inline]
    fn find<'a>(
        &self,
        picker: &Picker,
        text: Result<&'a str, &'a [u8]>,
        picked: &mut Vec<&'a str>,
    ) -> Result<Found<'a>, String> {
        picker.pick_some(text, self.picker.len(), picked)?;
        let key = self.key.map(|field| json::unquote(picked[field])).transpose()?.flatten();
        let timestamp = self.timestamp.map(|field| {
            let name = self.picker.name(field);
            let text = json::unquote(picked[field])?.ok_or_else(|| format!("the record's `{name}` is null"))?;
            time::parse(&text).map_err(|cause| format!("in the record's `{name}`: {cause}"))
        });
        Ok((key, timestamp.transpose()?))
    }
}

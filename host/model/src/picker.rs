//! Takes named fields from JSON objects, in one pass over each.

use std::collections::BTreeMap;

use jiter::Jiter;
use serde_json::value::RawValue;

use crate::json;
use crate::pipeline::suggest;

/// The fields to take. `a.b` is a nested one, and letter case matters only if it has to.
#[derive(Clone, Debug, Default)]
pub struct Picker {
    names: Vec<String>,
}

impl Picker {
    /// Adds a field unless it has it, and gives its position among those picked.
    pub fn add(&mut self, name: &str) -> usize {
        self.names.iter().position(|known| known == name).unwrap_or_else(|| {
            self.names.push(name.into());
            self.names.len() - 1
        })
    }

    /// Whether no field is named.
    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// How many are.
    #[inline]
    pub fn len(&self) -> usize {
        self.names.len()
    }

    /// The fields' names.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    /// A field's name.
    pub fn name(&self, position: usize) -> &str {
        &self.names[position]
    }

    /// Sets `found` to the JSON of each field. It fails unless the value is a JSON object with them all.
    #[inline]
    pub fn pick<'a>(&self, value: &'a [u8], found: &mut Vec<&'a str>) -> Result<(), String> {
        self.pick_some(Err(value), self.len(), found)
    }

    /// As [`Picker::pick`], from one of [`BytesColumn::texts`](crate::BytesColumn::texts). Only the first `required` fields
    /// must be there. The others are left empty unless they are at the top and spelt exactly.
    #[inline]
    pub fn pick_some<'a>(
        &self,
        value: Result<&'a str, &'a [u8]>,
        required: usize,
        found: &mut Vec<&'a str>,
    ) -> Result<(), String> {
        let text = value.or_else(json::text).map_err(not_an_object)?;
        found.clear();
        found.resize(self.names.len(), "");
        if self.scan(text, found).is_none() {
            found.fill("");
        }
        for (name, field) in self.names.iter().zip(found).take(required).filter(|(_, field)| field.is_empty()) {
            let fields = serde_json::from_str(text).map_err(|error| not_an_object(json::describe(&error)))?;
            *field = search(fields, name)?;
        }
        Ok(())
    }

    /// Finds the fields that are at the top and spelt exactly, in half the time that serde takes.
    #[inline]
    fn scan<'a>(&self, text: &'a str, found: &mut [&'a str]) -> Option<()> {
        let position = |name: &[u8]| {
            self.names.iter().position(|wanted| wanted.len() == name.len() && wanted.bytes().eq(name.iter().copied()))
        };
        let mut parser = Jiter::new(text.as_bytes());
        let mut field = parser.next_object_bytes().ok()?.map(position);
        while let Some(wanted) = field {
            let (first, start) = (parser.peek().ok()?, parser.current_index());
            parser.known_skip(first).ok()?;
            if let Some(wanted) = wanted {
                found[wanted] = text.get(start..parser.current_index())?;
            }
            field = parser.next_key_bytes().ok()?.map(position);
        }
        parser.finish().ok()
    }
}

fn not_an_object(cause: String) -> String {
    format!("the record is not a JSON object: {cause}")
}

fn search<'a>(fields: BTreeMap<String, &'a RawValue>, path: &str) -> Result<&'a str, String> {
    let field = |wanted: &str| {
        let lower = wanted.to_lowercase();
        let mut in_any_case = fields.iter().filter(|(name, _)| name.to_lowercase() == lower).map(|(_, value)| value);
        fields.get(wanted).or_else(|| in_any_case.next().filter(|_| in_any_case.next().is_none()))
    };
    match (field(path), path.split_once('.').and_then(|(first, rest)| Some((field(first)?, rest)))) {
        (Some(found), _) => Ok(found.get()),
        (None, Some((inner, rest))) => search(serde_json::from_str(inner.get()).unwrap_or_default(), rest),
        (None, None) => {
            Err(format!("the record has no field `{path}`; {}", suggest(path, fields.keys().map(String::as_str))))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_object_is_picked_from_only_if_serde_reads_it_and_then_alike() {
        let (mut random, mut picker, mut accepted) = (fastrand::Rng::with_seed(13), Picker::default(), 0);
        picker.add("b");
        for _ in 0..50_000 {
            let mut text = br#"{"a": [1.5e3, {"b": null}], "b" : -10.5, "c": "x\n\u00e9", "d": true}"#.to_vec();
            for _ in 0..random.usize(1..3) {
                let at = random.usize(..text.len());
                text[at] = random.choice(*b"\"\\{}[],: 0-e.bN\t\x01").unwrap();
            }
            let expected = serde_json::from_slice::<BTreeMap<String, &RawValue>>(&text).ok();
            let mut found = Vec::new();
            let picked = picker.pick(&text, &mut found).ok().map(|()| found[0]);
            assert_eq!(picked, expected.and_then(|fields| Some(fields.get("b")?.get())), "{}", text.escape_ascii());
            accepted += usize::from(picked.is_some());
        }
        assert!((1_000..25_000).contains(&accepted), "{accepted}");
    }
}

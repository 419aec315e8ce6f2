//! Sizes and durations as a pipeline file spells them, for `#[serde(deserialize_with)]`.

use std::time::Duration;

use bytesize::ByteSize;
use serde::de::{Deserialize, Deserializer, Error};

/// Reads `256MiB`, `1 GB` or a number of bytes.
pub fn parse_size(text: &str) -> Result<usize, String> {
    match text.parse::<ByteSize>() {
        Ok(size) if size.0 > 0 => Ok(size.0 as usize),
        _ => Err(format!("`{text}` is not a size such as 256MiB")),
    }
}

/// Reads a size.
pub fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    parse_size(&String::deserialize(deserializer)?).map_err(Error::custom)
}

/// Reads `30s`, `1m 30s`, `250ms` or a number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let seconds = || Duration::try_from_secs_f64(text.parse().ok()?).ok();
    humantime::parse_duration(text)
        .ok()
        .or_else(seconds)
        .ok_or_else(|| format!("`{text}` is not a duration such as 30s"))
}

/// Reads a duration that is not zero.
pub fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let text = String::deserialize(deserializer)?;
    let duration = parse_duration(&text).map_err(Error::custom)?;
    if duration.is_zero() {
        Err(Error::custom(format!("`{text}` is not a duration such as 30s")))
    } else {
        Ok(duration)
    }
}

/// Reads a duration as microseconds, of which a few can be added to an event time without overflow.
pub fn micros<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<i64>, D::Error> {
    to_micros(&String::deserialize(deserializer)?).map(Some).map_err(Error::custom)
}

/// As [`micros`], with an optional minus sign.
pub fn signed_micros<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<i64>, D::Error> {
    let text = String::deserialize(deserializer)?;
    let (sign, text) = text.strip_prefix('-').map_or((1, text.as_str()), |rest| (-1, rest));
    to_micros(text).map(|micros| Some(sign * micros)).map_err(Error::custom)
}

fn to_micros(text: &str) -> Result<i64, String> {
    const LONGEST: Duration = Duration::from_secs(10_000 * 366 * 24 * 3600);
    match parse_duration(text)? {
        duration if duration > LONGEST => Err(format!("`{text}` is over the limit of 10,000 years")),
        duration => Ok(((duration.as_nanos() + 500) / 1_000) as i64),
    }
}

/// Shows a size as in `256 MiB`.
pub fn show_size(bytes: usize) -> String {
    ByteSize(bytes as u64).display().iec().to_string().replace(".0 ", " ")
}

/// Shows a time in three significant digits, and a unit.
pub fn show_time(time: Duration) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (scale, unit) = units.into_iter().find(|(scale, _)| time.as_secs_f64() >= *scale).unwrap_or((1e-9, "ns"));
    let amount = time.as_secs_f64() / scale;
    let decimals = if unit == "ns" { 0 } else { usize::from(amount < 100.0) + usize::from(amount < 10.0) };
    format!("{amount:.decimals$} {unit}")
}

//! The console as one file, with its styles and its modules inside. It fetches its data unless that is inside too.

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};

macro_rules! web {
    ($($file:literal),*) => { [$(($file, include_str!(concat!("../web/", $file)))),*] };
}

const STYLES: &[(&str, &str)] = &web!["base.css", "graph.css", "panel.css", "timelines.css"];
const MODULES: &[(&str, &str)] = &web![
    "arrange.js",
    "chart.js",
    "data.js",
    "dom.js",
    "execution.js",
    "format.js",
    "graph.js",
    "job-info.js",
    "main.js",
    "parts.js",
    "plugin-info.js",
    "route.js",
    "step-info.js",
    "trace-list.js",
    "trace.js"
];

pub(crate) fn render(data: Option<&Value>) -> Result<String> {
    let module = |(name, source): &(&str, &str)| {
        (format!("#{name}"), json!(format!("data:text/javascript;base64,{}", BASE64_STANDARD.encode(source))))
    };
    Ok(format!(
        include_str!("../web/page.html"),
        nonce = crate::new_token()?,
        styles = String::from_iter(STYLES.iter().map(|(_, text)| *text)),
        modules = json!({"imports": Map::from_iter(MODULES.iter().map(module))}),
        // No text in it can then end its element.
        data = json!(data).to_string().replace('<', "\\u003c"),
    ))
}

//! A plugin of which tests make many versions, by writing `KEY=VALUE` words over the blanks of [`TRAITS`] in its file.
//!
//! For each element it emits its version with its params, the value, and the new count in each of its value states.

wit_bindgen::generate!({ path: "../../../wit", world: "element-plugin" });

use std::sync::OnceLock;

use dofn::plugin::output::{Change, emit};
use dofn::plugin::tracing::{Kind, start_span};
use dofn::plugin::{http, logging, metrics, state};
use exports::dofn::plugin::{element, lifecycle};

static TRAITS: &str = concat!(
    "traits: ................................................................................................",
    "........................................................................................................",
);
static PARAMS: OnceLock<String> = OnceLock::new();

fn all(key: &str) -> impl Iterator<Item = &'static str> {
    std::hint::black_box(TRAITS).split(' ').filter_map(move |word| word.strip_prefix(key)?.strip_prefix('='))
}

fn one(key: &str) -> Option<&'static str> {
    all(key).next()
}

fn version() -> &'static str {
    one("v").unwrap_or("none")
}

fn needs() -> impl Iterator<Item = (&'static str, &'static str)> {
    all("need").map(|need| need.split_once(':').unwrap_or((need, "")))
}

/// Each state's name and count, in the order of their names.
fn count() -> String {
    let add_one = |(slot, (_, name)): (u32, (&str, &str))| {
        let count = state::get(slot).map_or(0, |bytes| u64::from_le_bytes(bytes.try_into().unwrap())) + 1;
        state::set(slot, &count.to_le_bytes());
        format!(" {name}={count}")
    };
    let mut counts: Vec<String> = (0..).zip(needs()).filter(|(_, (kind, _))| *kind == "value").map(add_one).collect();
    counts.sort();
    counts.concat()
}

struct Chameleon;

impl lifecycle::Guest for Chameleon {
    fn describe() -> lifecycle::Description {
        let need =
            |(kind, name): (&str, &str)| lifecycle::Need { kind: kind.into(), name: name.into(), detail: "".into() };
        lifecycle::Description {
            name: one("name").unwrap_or("chameleon").into(),
            version: version().into(),
            input: one("input").unwrap_or_default().into(),
            outputs: all("output").map(Into::into).collect(),
            needs: needs().map(need).collect(),
            state_version: one("state").map_or(0, |number| number.parse().unwrap()),
        }
    }

    fn setup(params: String) -> Result<(), String> {
        let is_refused = one("setup") == Some("fail") || params.contains("refuse");
        PARAMS.get_or_init(|| params.replace("{}", ""));
        if is_refused { Err("told not to start".into()) } else { Ok(()) }
    }

    fn teardown() {
        println!("torn down");
        assert_ne!(one("teardown"), Some("fail"));
    }
}

impl element::Guest for Chameleon {
    fn start_bundle() -> Result<(), String> {
        Ok(())
    }

    fn process(element: element::Input) -> Result<(), String> {
        let value = String::from_utf8(element.value.unwrap_or_default()).unwrap();
        let is_hit = |key| all(key).any(|end| value.ends_with(end));
        if element.sampled {
            start_span(0, &format!("In {}", version()), Kind::Internal, &[]);
        }
        if is_hit("log") {
            logging::log(logging::Level::Info, &format!("{} has {value}", version()));
        }
        metrics::count("seen", 1);
        let output = format!("{}{} {value}{}", version(), PARAMS.get().unwrap(), count());
        emit(Some(output.as_bytes()), &[]);
        all("output").for_each(|tag| emit(Some(format!("{tag} {output}").as_bytes()), &[Change::Tag(tag.into())]));
        all("sleep").for_each(|millis| std::thread::sleep(std::time::Duration::from_millis(millis.parse().unwrap())));
        if is_hit("trap") {
            std::process::abort();
        }
        let fail_if = |key| if is_hit(key) { Err(format!("{} was told to fail", version())) } else { Ok(()) };
        fail_if("fail")?;
        all("call").try_for_each(|url| http::send("POST", url, &[], output.as_bytes()).map(drop))?;
        fail_if("fail-after-call")
    }

    fn finish_bundle() -> Result<(), String> {
        Ok(())
    }
}

export!(Chameleon);

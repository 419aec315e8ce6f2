//! The score job over records of other shapes and sizes.

use std::slice::from_ref;

use anyhow::Result;

use super::dofn::{Dofn, INVESTIGATE};
use super::native::Native;
use crate::Options;
use crate::dofn::{Runner, Sampling};
use crate::measure::Trial;
use crate::peers::Flink;
use crate::report::Target::AtLeast;
use crate::report::{RATIO, Report};
use crate::scratch::Scratch;
use crate::transactions::Input;

/// About the bytes of a plain transaction. Each shape's file is as large as `--records` of those.
const PLAIN_BYTES: u64 = 120;

/// Each with the fields that it adds.
fn shapes() -> [(&'static str, String); 6] {
    let note = |text: &str, times| format!(r#""note":"{}","#, text.repeat(times));
    let nested = (0..30).fold("null".to_owned(), |inner, level| format!(r#"{{"a":[{level},2.5,{inner}],"b":"x"}}"#));
    [
        ("1 KB", note("lorem ipsum ", 75)),
        ("1 MB", note("lorem ipsum ", 87_000)),
        ("100 more fields", String::from_iter((0..100).map(|field| format!(r#""f{field}":{},"#, field * 7_919)))),
        ("nested 60 deep", format!(r#""tree":{nested},"#)),
        ("text beyond ASCII", note("支払いテストéü😀", 8)),
        ("escaped text", note(r"\u652f\u6255\n\ud83d\ude00", 16)),
    ]
}

pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    let scratch = Scratch::create()?;
    let (dofn, native, flink) =
        (Dofn::new(&scratch, Runner::new(options, &scratch)?), Native::compile()?, Flink::compile(report)?);
    dofn.warm_up(INVESTIGATE)?;
    for (shape, more) in shapes() {
        let records = (options.records * PLAIN_BYTES).div_ceil(PLAIN_BYTES + more.len() as u64);
        let input = Input::generate_with(scratch.path("shaped.jsonl"), records, |_| false, &more)?;
        let names = ["dofn", "Flink", "native Rust"].map(|who| format!("{who}, {shape}"));
        let trials: [Trial; 3] = [
            (&names[0], &|| dofn.score(&input, Sampling::Default)),
            (&names[1], &|| flink.run("Score", None, &[&input.path], &scratch, &input.scored)),
            (&names[2], &|| native.score(&scratch, &input)),
        ];
        let costs = report.compare(records, from_ref(&input.path), &trials)?;
        for (peer, target) in [(1, 2.0), (2, 0.67)] {
            let speed = costs[peer].wall_seconds / costs[0].wall_seconds;
            report.figure(&format!("Speed against {}", names[peer]), speed, RATIO, AtLeast(target));
        }
    }
    Ok(())
}

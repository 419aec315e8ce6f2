//! The most that a worker grants any step.
//!
//! A pipeline comes from whoever can reach the runner, so its `allow` only picks from what the worker was started with.
//! Secrets, connection strings and paths are always the worker's.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use dofn_model::pipeline::Node;
use dofn_sandbox::{Grants, Policy};
use serde_json::{Map, Value};
use subtle::ConstantTimeEq;

/// Grants in the shape of a step's `allow`. The default is none.
#[derive(Default)]
pub struct Allowance {
    grants: Value,
    /// Without one, whoever can connect gets them, even another user of the machine.
    token: Option<String>,
}

/// The grants of one kind, each with what a step calls it.
fn named<'a>(kind: &str, grants: &'a Value) -> Vec<(&'a str, &'a Value)> {
    let name = |grant: &'a Value| (grant.get("origin").unwrap_or(grant).as_str().unwrap_or_default(), grant);
    match grants {
        Value::Null => Vec::new(),
        Value::Object(connections) if kind == "sql" => connections.iter().map(|(name, it)| (&**name, it)).collect(),
        Value::Array(list) => list.iter().map(name).collect(),
        one => vec![name(one)],
    }
}

impl Allowance {
    /// Reads a YAML file, whose paths are relative to the working directory, and checks its secrets. With a `token`, only
    /// the steps that have it get any grant.
    pub fn read(file: &Path, token: Option<String>) -> Result<Self> {
        let text = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
        let read = Node::parse(&text, &|name| std::env::var(name).ok())
            .and_then(|node| Grants::read(&node, Path::new(""), Policy::default()).and_then(|_| node.read()));
        Ok(Self { grants: read.map_err(|error| anyhow!("{}:{}: {error}", file.display(), error.line))?, token })
    }

    /// The `allow` that a step gets for the one that it asks for.
    pub(crate) fn pick(&self, asked: &Value, token: &str) -> Result<Node> {
        let is_known = self.token.as_ref().is_none_or(|own| own.as_bytes().ct_eq(token.as_bytes()).into());
        ensure!(is_known, "the worker has grants only for a step whose `token` is its DOFN_BEAM_TOKEN");
        let mut picked = Map::new();
        for (kind, grants) in asked.as_object().context("`allow` must be a mapping")? {
            let offered = named(kind, &self.grants[kind]);
            let find = |(name, grant): (&str, &Value)| match offered.iter().find(|(own, _)| *own == name) {
                Some(&(name, own)) if grant.is_string() || grant == own => Ok((name, own.clone())),
                Some(_) => bail!("`allow.{kind}` has other settings for `{name}` than the worker; give only its name"),
                None => bail!("`allow.{kind}` has `{name}`, which is not in the file that the worker's --allow names"),
            };
            let found = named(kind, grants).into_iter().map(find).collect::<Result<Vec<_>>>()?.into_iter();
            picked.insert(kind.clone(), if kind == "sql" { found.collect() } else { found.map(|it| it.1).collect() });
        }
        Ok(Value::Object(picked).into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_step_gets_only_the_workers_grants_that_it_names() {
        let secret = json!({"origin": "https://b", "headers": {"x-key": {"env": "KEY"}}});
        let grants = json!({"http": ["https://a", secret], "sql": {"db": {"postgres": "URL"}}, "env": "HOME"});
        let allowance = Allowance { grants, token: None };
        let pick =
            |asked| allowance.pick(&asked, "").map(|node| node.read::<Value>().unwrap()).map_err(|it| it.to_string());

        let picked = pick(json!({"http": "https://b", "sql": ["db"]}));
        assert_eq!(picked, Ok(json!({"http": [secret], "sql": {"db": {"postgres": "URL"}}})));
        assert_eq!(pick(json!({"http": [secret], "env": ["HOME"]})), Ok(json!({"http": [secret], "env": ["HOME"]})));
        for (asked, refusal) in [
            (json!({"http": ["https://c"]}), "not in the file"),
            (json!({"grpc": ["https://a"]}), "not in the file"),
            (json!({"env": ["KEY"]}), "not in the file"),
            (json!({"http": {"origin": "https://a", "headers": {"x": {"env": "KEY"}}}}), "other settings"),
            (json!({"sql": {"db": {"postgres": "ELSEWHERE"}}}), "other settings"),
        ] {
            assert!(pick(asked).unwrap_err().contains(refusal));
        }
    }
}

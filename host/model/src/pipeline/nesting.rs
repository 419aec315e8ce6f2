//! Unfolds chains and composites into plain steps, whose inputs are still names.

use std::collections::{HashMap, HashSet};

use super::node::Node;
use super::windows::Declared;
use super::{Error, SIDE_INPUT, Step};

const MAX_STEPS: usize = 1_000;
pub(super) const STEP_KEYS: &[&str] = &["type", "name", "input", "config", "windowing"];
pub(super) const GROUP_KEYS: &[&str] =
    &["transforms", "type", "name", "input", "output", "source", "sink", "extra_transforms", "windowing"];
pub(super) const ROOT_KEYS: &[&str] =
    &["transforms", "type", "name", "source", "sink", "extra_transforms", "windowing"];

/// A name as the file wrote it, such as `Score.errors`.
#[derive(Clone, Debug)]
pub(super) struct Reference {
    /// What the names of its composite's members start with: empty, or `Outer/`.
    pub scope: String,
    pub name: String,
    /// Its key, if it was given in a map.
    pub label: Option<String>,
    pub line: usize,
}

impl Reference {
    /// One that is not looked up by type, which may be ambiguous.
    fn exactly(name: String, line: usize) -> Self {
        Self { scope: name, name: String::new(), label: None, line }
    }
}

/// A name that stands for others: a composite's outputs or, inside it, its inputs.
#[derive(Debug, Default)]
pub(super) struct Alias {
    pub main: Vec<Reference>,
    pub tagged: HashMap<String, Vec<Reference>>,
}

#[derive(Debug, Default)]
pub(super) struct Unfolded {
    /// Each with its inputs and its side inputs.
    pub steps: Vec<(Step, [Vec<Reference>; 2])>,
    pub composites: Vec<String>,
    pub windowings: Vec<Declared>,
    pub aliases: HashMap<String, Alias>,
    /// Types that several unnamed steps share, so that the type names none of them.
    pub ambiguous: HashSet<String>,
    names: HashSet<String>,
}

pub(super) fn unfold(pipeline: &Node) -> Result<Unfolded, Error> {
    pipeline.expect_keys(ROOT_KEYS)?;
    let kind = pipeline.get("type").map(Node::read::<String>).transpose()?;
    if kind.as_deref().is_some_and(|kind| !is_group(kind)) {
        return Err(pipeline.error_in("type", "a pipeline's type is `chain` or `composite`"));
    }
    let mut unfolded = Unfolded::default();
    unfolded.declare_windowing(pipeline, "");
    unfolded.members(pipeline, "", kind.as_deref() == Some("chain"), Vec::new())?;
    Ok(unfolded)
}

fn is_group(kind: &str) -> bool {
    kind == "chain" || kind == "composite"
}

/// The names in `input: A`, `input: [A, B]` or `input: {left: A, right: B}`.
fn references(node: Option<&Node>, scope: &str) -> Result<Vec<Reference>, Error> {
    let Some(node) = node else { return Ok(Vec::new()) };
    let items: Vec<(Option<&String>, &Node)> = match node.entries() {
        Some(entries) => {
            entries.iter().flat_map(|(label, node)| node.items().iter().map(move |item| (Some(label), item))).collect()
        }
        None => node.items().iter().map(|item| (None, item)).collect(),
    };
    let reference = |(label, item): (Option<&String>, &Node)| {
        Ok(Reference { scope: scope.into(), name: item.read()?, label: label.cloned(), line: item.line })
    };
    items.into_iter().map(reference).collect()
}

impl Unfolded {
    /// Adds the transforms of a chain or composite, and returns what the last one in a chain gives.
    fn members(
        &mut self,
        group: &Node,
        scope: &str,
        chained: bool,
        mut previous: Vec<Reference>,
    ) -> Result<Vec<Reference>, Error> {
        let listed = |key: &str| group.get(key).map(Node::items).unwrap_or_default();
        let members: Vec<&Node> = ["source", "transforms", "sink"].into_iter().flat_map(listed).collect();
        if members.is_empty() {
            return Err(Error::new(group.line, "`transforms` is missing or empty"));
        }
        for (position, member) in members.into_iter().enumerate() {
            let mut inputs = references(member.get("input"), scope)?;
            if chained && inputs.is_empty() {
                inputs = previous;
            } else if chained && position > 0 {
                let advice = "a step in a chain reads the one before it; to give an `input`, use `extra_transforms`";
                return Err(member.error_in("input", advice));
            }
            previous = vec![self.transform(member, scope, inputs)?];
        }
        for member in listed("extra_transforms") {
            self.transform(member, scope, references(member.get("input"), scope)?)?;
        }
        Ok(if chained { previous } else { Vec::new() })
    }

    fn transform(&mut self, node: &Node, scope: &str, inputs: Vec<Reference>) -> Result<Reference, Error> {
        let kind = match node.get("type") {
            Some(kind) => Some(kind.read::<String>()?),
            None => node.get("transforms").map(|_| "composite".into()),
        };
        node.expect_keys(if kind.as_deref().is_some_and(is_group) { GROUP_KEYS } else { STEP_KEYS })?;
        let kind = kind.map_or_else(|| node.require("type")?.read(), Ok)?;
        let name = self.claim_name(node, &kind, scope)?;
        self.declare_windowing(node, &name);
        if is_group(&kind) {
            self.group(node, scope, &name, kind == "chain", inputs)?;
        } else {
            let mut step = Step { name: name.clone(), ..Step::new(&kind, node.line) };
            step.config = node.get("config").cloned().unwrap_or(step.config);
            step.error_handling =
                step.config.take(&["error_handling"])?.get("error_handling").map(Node::read).transpose()?;
            let side_inputs = self.side_inputs(&step.config.take(&["side_inputs"])?, scope, &name)?;
            self.steps.push((step, [inputs, side_inputs]));
        }
        Ok(Reference::exactly(name, node.line))
    }

    fn declare_windowing(&mut self, node: &Node, owner: &str) {
        let declared = |windowing: &Node| Declared { owner: owner.into(), windowing: windowing.clone() };
        self.windowings.extend(node.get("windowing").map(declared));
    }

    /// Adds a step for each side input of `reader`, and returns them.
    fn side_inputs(&mut self, config: &Node, scope: &str, reader: &str) -> Result<Vec<Reference>, Error> {
        let Some(node) = config.get("side_inputs") else { return Ok(Vec::new()) };
        let not_a_map = || Error::new(node.line, "`side_inputs` maps the plugin's name for each to a step");
        let mut views = Vec::new();
        for (label, source) in node.entries().ok_or_else(not_a_map)? {
            let name = self.claim_name(source, label, &format!("{reader}/"))?;
            let step = Step { name: name.clone(), ..Step::new(SIDE_INPUT, source.line) };
            self.steps.push((step, [references(Some(source), scope)?, Vec::new()]));
            views.push(Reference { label: Some(label.clone()), ..Reference::exactly(name, source.line) });
        }
        Ok(views)
    }

    fn group(
        &mut self,
        node: &Node,
        outer: &str,
        name: &str,
        chained: bool,
        inputs: Vec<Reference>,
    ) -> Result<(), Error> {
        let scope = format!("{name}/");
        self.composites.push(name.into());
        for (input, source) in node.get("input").and_then(Node::entries).unwrap_or_default() {
            self.alias(format!("{scope}{input}"), references(Some(source), outer)?);
        }
        if !inputs.is_empty() && !self.names.contains(&format!("{scope}input")) {
            self.alias(format!("{scope}input"), inputs.clone());
        }
        let mut outputs = Alias { main: self.members(node, &scope, chained, inputs)?, ..Alias::default() };
        match node.get("output").map(|output| (output, output.entries())) {
            Some((_, Some(entries))) => {
                for (tag, source) in entries {
                    outputs.tagged.insert(tag.clone(), references(Some(source), &scope)?);
                }
                outputs.main = outputs.tagged.get("output").cloned().unwrap_or(outputs.main);
            }
            Some((output, None)) => outputs.main = references(Some(output), &scope)?,
            None => {}
        }
        self.aliases.insert(name.into(), outputs);
        Ok(())
    }

    fn alias(&mut self, name: String, main: Vec<Reference>) {
        self.names.insert(name.clone());
        self.aliases.insert(name, Alias { main, ..Alias::default() });
    }

    /// The full name of a transform. One without a `name` is called by its type, then `Type#2`, and so on.
    fn claim_name(&mut self, node: &Node, kind: &str, scope: &str) -> Result<String, Error> {
        if self.names.len() >= MAX_STEPS {
            return Err(Error::new(node.line, format!("a pipeline has at most {MAX_STEPS} transforms")));
        }
        let given = node.get("name").map(Node::read::<String>).transpose()?;
        let own = given.as_deref().unwrap_or(kind);
        if own.is_empty() || own.len() > 200 || own.contains(char::is_control) {
            return Err(node.error_in("name", "a name is one line of 1 to 200 bytes"));
        }
        let wanted = format!("{scope}{own}");
        let mut name = wanted.clone();
        let mut count = 1;
        while !self.names.insert(name.clone()) {
            if given.is_some() {
                return Err(node.error_in("name", format!("the name `{name}` is already used")));
            }
            self.ambiguous.insert(wanted.clone());
            count += 1;
            name = format!("{wanted}#{count}");
        }
        Ok(name)
    }
}

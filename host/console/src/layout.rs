//! Where the job graph's boxes go. The job and each composite are laid out by themselves, with the composites in them
//! closed. The page opens one by moving the others apart, so a saved report needs no layout of its own.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, anyhow};
use dagre::graph::Graph;
use dagre::{EdgeLabel, LayoutOptions, NodeLabel};
use dofn_engine::figures::{JobFigures, StepFigures};
use serde::Serialize;

const BOX: [f64; 2] = [224.0, 72.0];
/// An edge past more rows than this, at a box with more edges than this, gets no route. A hundred error outputs that
/// lead to one sink would otherwise be most of the picture.
const FAR: usize = 4;
/// The most rows that the routes of one scope pass in all, which bounds the time that it takes.
const MAX_ROWS: usize = 2_500;
/// The library recurses along chains.
const STACK_SIZE: usize = 256 << 20;

#[derive(Serialize)]
pub(crate) struct Layout {
    #[serde(rename = "box")]
    size: [f64; 2],
    scopes: Vec<Scope>,
}

#[derive(Serialize)]
struct Scope {
    /// None for the job.
    composite: Option<String>,
    /// Each with its centre.
    boxes: Vec<(String, [f64; 2])>,
    /// From, to, and the points between them.
    routes: Vec<(String, String, Vec<[f64; 2]>)>,
}

pub(crate) fn lay_out(job: &JobFigures) -> Result<Layout> {
    let all = || {
        let parents =
            HashMap::from_iter(job.steps.iter().chain(&job.composites).map(|it| (&*it.name, it.parent.as_deref())));
        let scopes = [None].into_iter().chain(job.composites.iter().map(|composite| Some(&*composite.name)));
        Layout { size: BOX, scopes: scopes.map(|composite| scope(job, &parents, composite)).collect() }
    };
    std::thread::scope(|threads| {
        let thread = std::thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(threads, all)?;
        thread.join().map_err(|_| anyhow!("cannot lay out the job graph, which is a bug in dofn"))
    })
}

fn scope(job: &JobFigures, parents: &HashMap<&str, Option<&str>>, composite: Option<&str>) -> Scope {
    let (mut names, mut box_of) = (Vec::<&str>::new(), HashMap::new());
    for StepFigures { name, .. } in &job.steps {
        let mut holders = std::iter::successors(Some(&**name), |inner| parents[inner]);
        if let Some(holder) = holders.find(|holder| parents[holder] == composite) {
            let known = names.iter().position(|known| *known == holder);
            box_of.insert(name, known.unwrap_or(names.len()));
            names.extend(known.is_none().then_some(holder));
        }
    }
    let ends = job.collections.iter().flat_map(|it| it.readers.iter().map(|reader| (&it.step, reader)));
    let edges =
        ends.filter_map(|(from, to)| Some((*box_of.get(from)?, *box_of.get(to)?))).filter(|(from, to)| from != to);
    let edges = worth_routing(names.len(), edges.collect());

    let mut graph = Graph::<NodeLabel, EdgeLabel>::new();
    for at in 0..names.len() {
        graph.set_node(at.to_string(), Some(NodeLabel { width: BOX[0], height: BOX[1], ..NodeLabel::default() }));
    }
    for (from, to) in &edges {
        graph.set_edge(from.to_string(), to.to_string(), Some(EdgeLabel::default()), None);
    }
    dagre::layout(
        &mut graph,
        Some(LayoutOptions { nodesep: 32.0, ranksep: 52.0, edgesep: 16.0, tie_keep_first: true, ..Default::default() }),
    );

    let centre = |at: usize| graph.node(&at.to_string()).and_then(|it| Some([it.x?, it.y?])).unwrap_or_default();
    let route = |&(from, to): &(usize, usize)| {
        let points = graph.edge(&from.to_string(), &to.to_string(), None).map_or(&[][..], |edge| &edge.points);
        let between = points.iter().take(points.len().saturating_sub(1)).skip(1);
        (names[from].into(), names[to].into(), between.map(|point| [point.x, point.y]).collect())
    };
    Scope {
        composite: composite.map(Into::into),
        boxes: names.iter().enumerate().map(|(at, name)| (name.to_string(), centre(at))).collect(),
        routes: edges.iter().map(route).collect(),
    }
}

/// Boxes are numbered so that nearly all edges go upwards.
fn worth_routing(boxes: usize, edges: BTreeSet<(usize, usize)>) -> Vec<(usize, usize)> {
    let (mut rows, mut degrees) = (vec![0_usize; boxes], vec![0; boxes]);
    for &(from, to) in &edges {
        rows[to] = rows[to].max(if from < to { rows[from] + 1 } else { 0 });
        [from, to].into_iter().for_each(|end| degrees[end] += 1);
    }
    let length = |&(from, to): &(usize, usize)| rows[from].abs_diff(rows[to]).max(1);
    let is_clutter = |edge: &(usize, usize)| length(edge) > FAR && degrees[edge.0].max(degrees[edge.1]) > 2 * FAR;
    let (mut edges, mut passed) = (Vec::from_iter(edges.into_iter().filter(|edge| !is_clutter(edge))), 0);
    edges.sort_by_key(length);
    edges.retain(|edge| {
        passed += length(edge);
        passed <= MAX_ROWS
    });
    edges
}

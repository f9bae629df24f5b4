//! Laying a graph out: nodes push each other away, and edges pull them together. The same edges give the same picture.

use schemas::graph::{Edge, Node};

/// The length that an edge tends to.
const SPAN: f64 = 130.0;
const ROUNDS: u32 = 200;
/// Room for the names.
const MARGIN: [f64; 2] = [110.0, 40.0];
/// Spreads the first places evenly over a disc.
const GOLDEN_ANGLE: f64 = 2.399_963;

type Point = [f64; 2];

pub(super) struct Drawing {
    pub(super) nodes: Vec<(Node, [i32; 2])>,
    /// Each edge's start, middle and end, in the order of the edges.
    pub(super) lines: Vec<[[i32; 2]; 3]>,
    pub(super) size: [i32; 2],
}

impl Drawing {
    pub(super) fn of(edges: &[Edge]) -> Self {
        let mut nodes: Vec<Node> = Vec::new();
        let mut place_of = |node: &Node| {
            nodes.iter().position(|known| known.id == node.id).unwrap_or_else(|| {
                nodes.push(node.clone());
                nodes.len() - 1
            })
        };
        let ends: Vec<_> = edges.iter().map(|edge| [place_of(&edge.from), place_of(&edge.to)]).collect();
        let points = settle(nodes.len(), &ends);
        let least = [0, 1].map(|axis| points.iter().map(|point| point[axis]).fold(0.0, f64::min));
        let shown = |point: Point| [0, 1].map(|axis| (point[axis] - least[axis] + MARGIN[axis]) as i32);
        let line = |(place, &[from, to]): (usize, &[usize; 2])| {
            // The names of edges between the same two nodes stand one below another.
            let earlier = ends[..place].iter().filter(|other| other.contains(&from) && other.contains(&to)).count();
            let middle = [
                points[from][0].midpoint(points[to][0]),
                points[from][1].midpoint(points[to][1]) + 13.0 * earlier as f64,
            ];
            [points[from], middle, points[to]].map(shown)
        };
        let most = [0, 1].map(|axis| points.iter().map(|point| point[axis]).fold(0.0, f64::max) + MARGIN[axis]);
        Self {
            lines: ends.iter().enumerate().map(line).collect(),
            nodes: nodes.into_iter().zip(points.iter().copied().map(shown)).collect(),
            size: shown(most),
        }
    }
}

fn settle(count: usize, edges: &[[usize; 2]]) -> Vec<Point> {
    let on_spiral = |place: f64| {
        [(place * GOLDEN_ANGLE).cos(), (place * GOLDEN_ANGLE).sin()].map(|part| part * SPAN * (place + 0.5).sqrt())
    };
    let mut points: Vec<Point> = (0..count).map(|place| on_spiral(place as f64)).collect();
    for round in 0..ROUNDS {
        // The pull to the middle keeps separate parts near, and the picture wider than it is tall.
        let mut forces: Vec<Point> = points.iter().map(|&[x, y]| [-0.25 * x, -0.9 * y]).collect();
        let mut part = |a: usize, b: usize, strength: fn(f64) -> f64| {
            let gap = [0, 1].map(|axis| points[a][axis] - points[b][axis]);
            let distance = gap[0].hypot(gap[1]).max(1.0);
            for axis in 0..2 {
                forces[a][axis] += gap[axis] / distance * strength(distance);
                forces[b][axis] -= gap[axis] / distance * strength(distance);
            }
        };
        (0..count).for_each(|a| (0..a).for_each(|b| part(a, b, |distance| SPAN * SPAN / distance)));
        edges.iter().for_each(|&[a, b]| part(a, b, |distance| -distance * distance / SPAN));
        let step = SPAN / 2.0 * f64::from(ROUNDS - round) / f64::from(ROUNDS);
        for (point, force) in points.iter_mut().zip(forces) {
            let scale = (step / force[0].hypot(force[1])).min(1.0);
            *point = [0, 1].map(|axis| point[axis] + force[axis] * scale);
        }
    }
    points
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_nodes_overlap_in_a_star_with_a_loop_and_a_part_apart() {
        let edges: Vec<_> = (0..12).map(|leaf| [0, leaf]).chain([[12, 13]]).collect();
        let points = settle(14, &edges);
        for (a, b) in (0..14).flat_map(|a| (0..a).map(move |b| (a, b))) {
            assert!(
                (points[a][0] - points[b][0]).hypot(points[a][1] - points[b][1]) > 50.0,
                "{a} and {b} in {points:?}"
            );
        }
    }
}

//! Splits a session at some point of its time, so that a run can join it there as if it had been going on.

use super::script::{Node, Wait};
use crate::record::Nanos;
use std::collections::{BTreeSet, HashMap};

/// Some of a session's requests, each with its turn in the whole session and with waits among themselves.
pub type Selection = Vec<(usize, Vec<Wait>)>;

pub struct Split {
    /// Those that bring each agent's context into the cache.
    pub priming: Selection,
    /// Never none.
    pub rest: Selection,
}

/// `share` is of the time up to its last request. So many `further_turns` from there on are used for priming too.
pub fn split(nodes: &[Node], share: f64, further_turns: usize) -> Split {
    let mut starts = Vec::new();
    for node in nodes {
        starts.push(node.waits.iter().map(|wait| end_of(wait, nodes, &starts)).max().unwrap_or_default());
    }
    let mut order = Vec::from_iter(0..nodes.len());
    order.sort_by_key(|&turn| starts[turn]);
    let last = nodes.len() - 1;
    let mut joined_at = starts[order[last]].times(share);
    let earlier = match joined_at {
        // A session with no times at all.
        Nanos::ZERO => (nodes.len() as f64 * share) as usize,
        _ => order.partition_point(|&turn| starts[turn] < joined_at),
    };
    let earlier = earlier.min(last);
    let primed = (earlier + further_turns).min(last);
    if primed > earlier {
        joined_at = (starts[order[primed - 1]] + nodes[order[primed - 1]].took).min(starts[order[primed]]);
    }

    let rest = &order[primed..];
    let places = HashMap::<usize, usize>::from_iter(rest.iter().copied().zip(0..));
    let within_rest = |wait: &Wait| match wait.turn.and_then(|turn| places.get(&turn)) {
        Some(&place) => Wait { turn: Some(place), ..*wait },
        None => Wait::after(None, end_of(wait, nodes, &starts).since(joined_at)),
    };
    Split {
        priming: priming(nodes, &order, earlier, primed),
        rest: rest.iter().map(|&turn| (turn, nodes[turn].waits.iter().map(within_rest).collect())).collect(),
    }
}

/// On the session's recorded clock.
fn end_of(wait: &Wait, nodes: &[Node], starts: &[Nanos]) -> Nanos {
    match wait.turn {
        None => wait.delay,
        Some(turn) if wait.is_from_send => starts[turn] + wait.delay.max(nodes[turn].took),
        Some(turn) => starts[turn] + nodes[turn].took + wait.delay,
    }
}

/// The last earlier request of each agent that goes on, and then the further ones, with no delays.
fn priming(nodes: &[Node], order: &[usize], earlier: usize, primed: usize) -> Selection {
    let mut going_on = BTreeSet::from_iter(order[earlier..].iter().map(|&turn| nodes[turn].agent));
    let last_of_each = order[..earlier].iter().rev().filter(|&&turn| going_on.remove(&nodes[turn].agent));
    let mut latest = HashMap::new();
    let chained = |(&turn, place): (&usize, usize)| {
        (turn, vec![Wait::after(latest.insert(nodes[turn].agent, place), Nanos::ZERO)])
    };
    last_of_each.chain(&order[earlier..primed]).zip(0..).map(chained).collect()
}

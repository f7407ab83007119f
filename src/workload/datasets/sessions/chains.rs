//! Separates the agents whose requests a capture has interleaved in one list, by how their blocks grow.

use crate::record::Nanos;
use std::collections::HashMap;

/// Times in the original corpus are whole seconds, so a request may seem to start before the reply that it holds.
const ROUNDING: Nanos = Nanos::millis(1_000);
/// After a longer gap, a request that keeps little of a history is more likely another agent's.
const LONG_GAP: Nanos = Nanos::millis(3_600_000);
/// Only so many of the agents that were last heard of are tried.
const MOST_TRIED: usize = 512;

pub struct Link<'a> {
    /// Its full blocks, each standing for all up to it.
    pub prefixes: &'a [u64],
    pub model: &'a str,
    pub start: Nanos,
    pub end: Nanos,
}

/// For each request, which are in the order of their starts, the one before it in its own agent's chain.
pub fn predecessors(links: &[Link]) -> Vec<Option<usize>> {
    let mut last_use =
        HashMap::<u64, usize>::from_iter(links.iter().filter_map(|link| Some((*link.prefixes.last()?, 0))));
    let mut tails: Vec<usize> = Vec::new();
    let mut all = Vec::new();
    let mut knows_uses = false;
    for (turn, link) in links.iter().enumerate() {
        let is_free = |&tail: &usize| links[tail].model == link.model && links[tail].end <= link.start + ROUNDING;
        let with_kept = |tail: usize| (common_blocks(links[tail].prefixes, link.prefixes), tail);
        let tried = Vec::from_iter(tails.iter().rev().take(MOST_TRIED).copied().filter(is_free).map(with_kept));
        // A request that only repeats a prompt while that is in flight is another agent's.
        let extends = |&(kept, tail): &(usize, usize)| {
            kept > 0
                && kept == links[tail].prefixes.len()
                && (kept < link.prefixes.len() || links[tail].end <= link.start)
        };
        let mut found = tried.iter().copied().filter(extends).max();
        if found.is_none() && !tried.is_empty() {
            if !std::mem::replace(&mut knows_uses, true) {
                note_uses(links, &mut last_use);
            }
            let is_compacted = |&(kept, tail): &(usize, usize)| {
                let Link { prefixes, end, .. } = links[tail];
                let is_given_up = prefixes.last().is_none_or(|whole| last_use[whole] <= turn);
                is_given_up && end <= link.start && (link.start - end <= LONG_GAP || 2 * kept >= prefixes.len())
            };
            found = tried.iter().copied().filter(is_compacted).max();
        }
        let predecessor = found.map(|(_, tail)| tail);
        if let Some(place) = predecessor.and_then(|earlier| tails.iter().rposition(|&tail| tail == earlier)) {
            tails.remove(place);
        }
        tails.push(turn);
        all.push(predecessor);
    }
    all
}

/// For each prompt's whole prefix, the last request that begins with it.
fn note_uses(links: &[Link], last_use: &mut HashMap<u64, usize>) {
    let mut lengths = Vec::from_iter(links.iter().filter_map(|link| link.prefixes.len().checked_sub(1)));
    lengths.sort_unstable();
    lengths.dedup();
    for (turn, link) in links.iter().enumerate() {
        for prefix in lengths.iter().map_while(|&last| link.prefixes.get(last)) {
            last_use.entry(*prefix).and_modify(|last| *last = turn);
        }
    }
}

fn common_blocks(one: &[u64], other: &[u64]) -> usize {
    let mut same = 0;
    let mut differing = one.len().min(other.len());
    while same < differing {
        let middle = same.midpoint(differing);
        if one[middle] == other[middle] { same = middle + 1 } else { differing = middle }
    }
    same
}

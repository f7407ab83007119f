//! What each request of a recorded session waits for, given only when each began and ended.

use crate::record::Nanos;
use crate::workload::sessions::Wait;
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// More streams than this that end between two requests of another would add nothing but memory.
const MOST_BARRIERS: usize = 256;

#[derive(Debug, Clone, Copy)]
pub struct Call {
    pub agent: u32,
    pub start: Nanos,
    pub end: Nanos,
    /// The earlier call whose reply started its agent, where the trace says so.
    pub spawned_by: Option<usize>,
}

/// The calls are in the order of their starts.
///
/// Each follows its own agent's last one by the recorded gap. It also waits for the last call of each other agent that
/// had ended by then, which is what makes a parent wait for its sub-agents.
pub fn waits(calls: &[Call]) -> Vec<Vec<Wait>> {
    let first_start = calls.first().map_or(Nanos::ZERO, |call| call.start);
    let mut by_end = BTreeSet::new();
    let mut latest = HashMap::new();
    let mut all = Vec::new();
    for (turn, call) in calls.iter().enumerate() {
        let ended = by_end.range(..=(call.start, usize::MAX)).rev().map(|&(_, earlier)| earlier);
        let spawner = call.spawned_by.filter(|&spawner| spawner < turn);
        let anchor = latest.insert(call.agent, turn).or(spawner).or(ended.clone().next());
        let gap = call.start.since(anchor.map_or(first_start, |anchor| calls[anchor].end));
        // Those that ended before the anchor began are among its own waits.
        let is_news = |earlier: &usize| {
            anchor.is_some_and(|anchor| calls[*earlier].end > calls[anchor].start || *earlier > anchor)
        };
        let mut barriers = BTreeMap::new();
        for earlier in ended.take(MOST_BARRIERS).filter(is_news) {
            barriers.entry(calls[earlier].agent).or_insert(earlier);
        }
        barriers.retain(|&agent, &mut earlier| agent != call.agent && Some(earlier) != anchor);
        let others = barriers.into_values().map(|earlier| Wait::after(Some(earlier), Nanos::ZERO));
        all.push([Wait::after(anchor, gap)].into_iter().chain(others).collect());
        by_end.insert((call.end, turn));
    }
    all
}

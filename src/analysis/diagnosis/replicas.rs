//! Whether one of several engines was behind, while another had room.

use super::pace::Pace;
use crate::record::ReplicaLoad;
use crate::words::rounded;

const SLOWER: f64 = 1.4;
/// With fewer requests for each server, a larger difference may be chance: it must be this, over the root of their number.
const CHANCE: f64 = 2.0;
/// A server has room if less than this share of its requests' time went to waiting.
const LITTLE_WAITING: f64 = 0.2;
const BUSIER: f64 = 2.0;
const MORE_REQUESTS: f64 = 3.0;

/// Of the servers of `--base-url`, which take turns.
pub fn uneven_servers(paces: &[(&String, Pace)]) -> Option<String> {
    let by_time = |one: &&(&String, Pace), other: &&(&String, Pace)| one.1.e2el.total_cmp(&other.1.e2el);
    let (quick_name, quick) = paces.iter().min_by(by_time)?;
    let (slow_name, slow) = paces.iter().max_by(by_time)?;
    // Replies of other lengths take other times on the same server.
    let as_long = quick.ttft + (quick.e2el - quick.ttft) * slow.later_events.max(1.0) / quick.later_events.max(1.0);
    let least = SLOWER.max(1.0 + CHANCE / slow.requests.min(quick.requests).sqrt());
    let has_room = quick.overdue < quick.e2el * LITTLE_WAITING || slow.lone_step >= quick.lone_step * SLOWER;
    (slow.e2el >= as_long * least && has_room).then(|| {
        let [slow_ms, quick_ms] = [slow, quick].map(|pace| rounded(pace.e2el * 1e3));
        format!("a request took {slow_ms} ms on {slow_name}, and {quick_ms} ms on {quick_name}")
    })
}

/// Of the engines that the metrics tell apart.
pub fn uneven_engines(loads: &[ReplicaLoad]) -> Option<String> {
    let held = |load: &ReplicaLoad| load.running + load.waiting;
    let least = loads.iter().min_by(|one, other| held(one).total_cmp(&held(other)))?;
    let most = loads.iter().map(held).fold(0.0, f64::max);
    let has_room = least.waiting <= held(least) * LITTLE_WAITING;
    (most >= (held(least) * BUSIER).max(held(least) + MORE_REQUESTS) && has_room).then(|| {
        format!("one of {} engines held {most:.1} requests on average, and another {:.1}", loads.len(), held(least))
    })
}

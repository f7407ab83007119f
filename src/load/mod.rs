//! Executes a plan. This is the only part that reads a clock or a measured socket.
//!
//! A feeder thread builds requests ahead, event loops send them and stamp the replies, and the calling thread takes
//! the records. Nobody blocks on a queue, so an event loop never has to wake another thread.

mod backoff;
mod clock;
mod connection;
mod drafts;
mod feed;
mod play;
mod plays;
mod pool;
mod request;
mod shared;
mod simulated;
mod slots;
mod turns;
mod worker;

pub use feed::Arrival;
pub use play::Play;
pub use request::Request;
pub use shared::Activity;
pub use simulated::play_out;

use crate::error::{Error, Result, require};
use crate::net::Route;
use crate::record::{Nanos, Record, RunFacts, Share};
use crate::settings::LoadSettings;
use crate::sys;
use clock::RunClock;
use feed::Feed;
use shared::{Shared, StopOnDrop};
use slots::Slots;
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{OnceLock, mpsc};
use std::thread;
use std::time::Duration;
use worker::Worker;

const REPORT_EVERY: Duration = Duration::from_millis(100);
/// Another loop for fewer streams would only take processor time from a server on the same machine.
const STREAMS_PER_THREAD: usize = 32;
const MOST_THREADS: usize = 16;
/// Files that the process needs besides its connections.
const SPARE_FILES: u64 = 64;

/// How the arrivals are to be sent.
#[derive(Clone, Copy)]
pub struct Load<'a> {
    /// With this rank's own count and cap.
    pub settings: &'a LoadSettings,
    pub rank: Option<Share>,
    /// Between two sessions of one user.
    pub think_time: Nanos,
}

/// Called once the first requests are built. It returns the earliest start, on the monotonic clock.
pub type Gate<'a> = &'a mut dyn FnMut() -> Result<Nanos>;

pub fn most_connections() -> u64 {
    sys::raise_open_file_limit().saturating_sub(SPARE_FILES)
}

/// Raises the limit on open files, and refuses a load that is sure to exceed it.
pub fn check_capacity(settings: &LoadSettings) -> Result<()> {
    let limit = sys::raise_open_file_limit();
    let streams = settings.most_streams() as u64;
    require!(
        !settings.is_closed_loop() || streams <= most_connections(),
        "this load needs {streams} connections at once, and this machine lets the client open only {limit} files; \
         raise the hard limit (ulimit -Hn), or set a lower --max-concurrency"
    );
    Ok(())
}

/// Each loop's part of the concurrency cap. All take from one queue, so a request waits only when every slot is taken.
fn slots_by_thread(Load { settings, rank, think_time }: Load) -> Vec<Slots> {
    let streams = settings.most_streams();
    // Timers that move up together are those of one loop.
    let most = if settings.idle_caps.is_some() { 1 } else { MOST_THREADS };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let automatic = cores.min(most).min(streams.div_ceil(STREAMS_PER_THREAD));
    let threads = settings.threads.unwrap_or(automatic).min(streams).max(1) as u32;
    (0..threads).map(|thread| Slots::new(settings, Share { rank: thread, ranks: threads }, rank, think_time)).collect()
}

/// Sends the requests. `report` gets the records as they end, several at a time, and may cut the run short.
pub fn execute(
    load: Load,
    routes: &[Route],
    mut arrivals: impl Iterator<Item = Result<Arrival>> + Send,
    gate: Option<Gate>,
    mut report: impl FnMut(Vec<Record>, Activity) -> ControlFlow<()>,
) -> Result<RunFacts> {
    let settings = load.settings;
    let clock = RunClock::start();
    let mut facts = RunFacts { think_time: load.think_time, ..RunFacts::default() };
    let mut first_start = None;
    let mut used_from = (Nanos::ZERO, sys::process_cpu_time());
    // Waiting for others would make the client look idler than it was.
    let mut gate = gate.map(|gate| || gate().inspect(|_| used_from = (clock.now(), sys::process_cpu_time())));
    let mut gate = gate.as_mut().map(|gate| gate as Gate);
    let (rounds, size) = match settings.batches {
        Some(batches) => (settings.num_prompts.unwrap_or(0).div_ceil(batches.batch_size as u64), batches.batch_size),
        None => (1, usize::MAX),
    };
    let mut so_far = Activity::default();
    let mut flow = ControlFlow::Continue(());
    for number in 1..=rounds {
        let earlier = so_far;
        let round = arrivals.by_ref().take(size);
        let start = run_round(load, routes, &clock, round, gate.take(), &mut facts, |records, activity| {
            so_far = Activity {
                elapsed: earlier.elapsed + activity.elapsed,
                sent: earlier.sent + activity.sent,
                token_events: earlier.token_events + activity.token_events,
                answered: earlier.answered + activity.answered,
                answer_micros: earlier.answer_micros + activity.answer_micros,
                is_over: activity.is_over && number == rounds,
                ..activity
            };
            if report(records, so_far).is_break() {
                flow = ControlFlow::Break(());
            }
            flow
        })?;
        first_start = first_start.or(start);
        if flow.is_break() {
            break;
        }
    }
    let client = &mut facts.client;
    client.cpu = (sys::process_cpu_time() - used_from.1).into();
    let start = first_start.unwrap_or_default();
    client.elapsed = clock.now().since(used_from.0);
    client.peak_memory_bytes = sys::peak_memory_bytes();
    let (monotonic_origin, wall_origin) = clock.origins();
    Ok(RunFacts { monotonic_origin, wall_origin, start, ..facts })
}

/// Opens the first connections, starts all the loops together, and returns that moment once the last reply has ended.
fn run_round(
    load: Load,
    routes: &[Route],
    clock: &RunClock,
    arrivals: impl Iterator<Item = Result<Arrival>> + Send,
    gate: Option<Gate>,
    facts: &mut RunFacts,
    mut report: impl FnMut(Vec<Record>, Activity) -> ControlFlow<()>,
) -> Result<Option<Nanos>> {
    let settings = load.settings;
    let slots = slots_by_thread(load);
    facts.client.threads = slots.len();
    let shared = Shared {
        settings,
        think_time: load.think_time,
        routes,
        feed: Feed::new((settings.is_closed_loop() && gate.is_none()).then(|| settings.most_streams())),
        preparing: AtomicUsize::new(slots.len()),
        earliest_start: OnceLock::new(),
        start: OnceLock::new(),
        stop: AtomicBool::new(false),
        ended_in_thought: AtomicBool::new(false),
        sent: AtomicU64::new(0),
        returned: AtomicU64::new(0),
        token_events: AtomicU64::new(0),
        answered: AtomicU64::new(0),
        answer_micros: AtomicU64::new(0),
        returned_answered: AtomicU64::new(0),
    };
    let (record_sender, records) = mpsc::channel();
    let workers = slots.into_iter().map(|slots| Worker::new(&shared, slots, clock.clone(), record_sender.clone()));
    let workers = workers.collect::<Result<Vec<_>, _>>().map_err(loop_failed)?;

    // Nothing is sent on this channel: it closes when the last loop ends.
    let (running, all_ended) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let shared = &shared;
        let _stop_on_any_exit = StopOnDrop(&shared.stop);
        let feeder = thread::Builder::new().name("feeder".into());
        let feeder = feeder.spawn_scoped(scope, || shared.feed.fill(arrivals, &shared.stop)).map_err(loop_failed)?;
        if let Some(gate) = gate.filter(|_| shared.feed.await_stock(&shared.stop)) {
            _ = shared.earliest_start.set(gate()? - clock.origins().0);
        }
        let mut loops = Vec::new();
        for worker in workers {
            let running = running.clone();
            let body = move || (worker.run(), drop(running)).0;
            loops.push(thread::Builder::new().name("load".into()).spawn_scoped(scope, body).map_err(loop_failed)?);
        }
        drop(running);
        loop {
            let is_last = all_ended.recv_timeout(REPORT_EVERY) == Err(mpsc::RecvTimeoutError::Disconnected);
            let activity = Activity { is_over: is_last, ..shared.activity(clock.now()) };
            if report(records.try_iter().collect(), activity).is_break() || is_last {
                shared.stop.store(true, Relaxed);
            }
            if is_last {
                break;
            }
        }
        for running in loops {
            let used = running.join().map_err(|_| Error::failed("an event loop crashed"))?.map_err(loop_failed)?;
            facts.client.add_loop(&used);
        }
        feeder.join().map_err(|_| Error::failed("the thread that builds requests crashed"))??;
        if shared.ended_in_thought.load(Relaxed) {
            facts.offered_for = settings.duration.map(|duration| duration.0.into());
        }
        Ok(shared.start.get().copied())
    })
}

fn loop_failed(error: std::io::Error) -> Error {
    Error::failed(format!("the client cannot run its event loop: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::{Api, RunSpec};
    use std::io::{Read, Write};
    use std::sync::Arc;

    #[test]
    fn a_body_is_freed_while_its_reply_is_awaited() {
        const BYTES: usize = 8 << 20;
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let flags = format!("--base-url http://{} --num-prompts 1", listener.local_addr().unwrap());
        let settings = RunSpec::from_flags(&flags).unwrap();
        let bytes = Arc::new(vec![b'x'; BYTES]);
        let body = Arc::downgrade(&bytes);
        let server = thread::spawn(move || {
            let (mut socket, _) = listener.accept().unwrap();
            socket.read_exact(&mut vec![0; BYTES]).unwrap();
            // The limit is only there so that a body which stays fails the test.
            let is_freed = (0..6_000).any(|_| (thread::sleep(Duration::from_millis(10)), body.strong_count()).1 == 0);
            socket.write_all(b"HTTP/1.1 500 X\r\nContent-Length: 0\r\n\r\n").unwrap();
            is_freed
        });
        let (offset, asked) = Default::default();
        let request =
            Arrival::Request(Request { offset, asked, api: Api::Completions, choices: 1, chunks: vec![bytes] });
        let load = Load { settings: &settings.load, rank: None, think_time: Nanos::ZERO };
        let routes = Route::all(&settings.target, settings.request.backend).unwrap();
        execute(load, &routes, [Ok(request)].into_iter(), None, |_, _| ControlFlow::Continue(())).unwrap();
        assert!(server.join().unwrap());
    }
}

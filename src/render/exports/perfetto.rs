//! A timeline in the Trace Event Format, which Perfetto reads. Each run is a process, with its requests on as few tracks as
//! they need and the counters above them.

use crate::record::{Nanos, Row};
use crate::results::RecordedRun;
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::io::{self, Write};

/// A shorter wait for the send gets no slice.
const VISIBLE_WAIT: Nanos = Nanos::millis(1);
const BYTES_IN_A_GIB: f64 = (1u64 << 30) as f64;

struct Trace<'a> {
    out: &'a mut dyn Write,
    has_events: bool,
    /// These two are of the run in hand.
    process: usize,
    start: Nanos,
}

pub fn write<'a>(runs: impl Iterator<Item = io::Result<RecordedRun<'a>>>, out: &mut dyn Write) -> io::Result<()> {
    let mut trace = Trace { out, has_events: false, process: 0, start: Nanos::ZERO };
    for run in runs {
        let run = run?;
        trace.process += 1;
        trace.start = run.start;
        trace.add(json!({"ph": "M", "name": "process_name", "args": {"name": run.name}}))?;
        trace.add_requests(&run)?;
        trace.add_in_flight(&run)?;
        trace.add_samples(&run)?;
    }
    writeln!(trace.out, "\n]}}")
}

impl Trace<'_> {
    fn add(&mut self, mut event: Value) -> io::Result<()> {
        event["pid"] = self.process.into();
        let before = if std::mem::replace(&mut self.has_events, true) { "," } else { "{\"traceEvents\":[" };
        write!(self.out, "{before}\n{event}")
    }

    /// Whole ones, so that rounding cannot let a slice end after the one around it.
    fn micros(&self, at: Nanos) -> i64 {
        at.since(self.start).0 / 1_000
    }

    fn add_slice(&mut self, track: usize, name: &str, [from, to]: [Nanos; 2], args: Value) -> io::Result<()> {
        let [from, to] = [from, to].map(|at| self.micros(at));
        self.add(json!({"ph": "X", "name": name, "tid": track, "ts": from, "dur": (to - from).max(0), "args": args}))
    }

    fn add_count(&mut self, name: &str, at: Nanos, value: Option<f64>) -> io::Result<()> {
        value.map_or(Ok(()), |value| {
            self.add(json!({"ph": "C", "name": name, "ts": self.micros(at), "args": {"value": value}}))
        })
    }

    fn add_requests(&mut self, run: &RecordedRun) -> io::Result<()> {
        let mut rows = Vec::from_iter(run.run.records.iter());
        rows.sort_by_key(|row| row.due());
        let mut taken = BinaryHeap::<Reverse<(Nanos, usize)>>::new();
        let mut free = BTreeSet::new();
        for row in rows {
            while let Some(&Reverse((_, track))) = taken.peek().filter(|Reverse((until, _))| *until <= row.due()) {
                taken.pop();
                free.insert(track);
            }
            // A thread's id must be apart from every process's.
            let new_track = (self.process << 20) + taken.len();
            let track = free.pop_first().unwrap_or(new_track);
            if track == new_track && free.is_empty() {
                self.add(json!({"ph": "M", "name": "thread_name", "tid": track, "args": {"name": "requests"}}))?;
            }
            taken.push(Reverse((row.ended(), track)));
            self.add_request(run, row, track)?;
        }
        Ok(())
    }

    fn add_request(&mut self, run: &RecordedRun, row: Row, track: usize) -> io::Result<()> {
        let mut args = json!({
            "request": row.index(),
            "session": row.turn_number().map(|_| row.arrival()),
            "turn": row.turn_number(),
            "server": run.run.facts.servers.get(row.target()),
            "input_tokens": row.input_tokens(),
            "output_tokens": row.output_tokens(),
            "cached_tokens": row.usage_cached(),
            "error": row.failure_kind().map(|_| row.error()),
        });
        args.as_object_mut().into_iter().for_each(|args| args.retain(|_, value| !value.is_null()));
        let name = row.failure_kind().map_or("request".into(), |kind| format!("request: {kind}"));
        self.add_slice(track, &name, [row.due(), row.ended()], args)?;
        let Some(sent) = row.sent().map(|sent| sent.max(row.due())) else { return Ok(()) };
        if sent - row.due() >= VISIBLE_WAIT {
            self.add_slice(track, "waiting to be sent", [row.due(), sent], json!({}))?;
        }
        if let Some((first, last)) = row.first_token().zip(row.last_token()).filter(|_| run.is_streamed) {
            let [first, last] = [first, last].map(|at| at.min(row.ended()).max(sent));
            self.add_slice(track, "until the first token", [sent, first], json!({}))?;
            self.add_slice(track, "generating", [first, last], json!({}))?;
        }
        Ok(())
    }

    fn add_in_flight(&mut self, run: &RecordedRun) -> io::Result<()> {
        let steps = run.run.records.iter().filter_map(|row| Some([(row.sent()?, 1), (row.ended(), -1)]));
        let mut steps = Vec::from_iter(steps.flatten());
        steps.sort_unstable();
        let mut in_flight = 0;
        steps.into_iter().try_for_each(|(at, step)| {
            in_flight += step;
            self.add_count("in flight", at, Some(f64::from(in_flight)))
        })
    }

    fn add_samples(&mut self, run: &RecordedRun) -> io::Result<()> {
        let facts = &run.run.facts;
        let on_run_clock = |at: Nanos| at - facts.monotonic_origin;
        let in_gib = |bytes: u64| bytes as f64 / BYTES_IN_A_GIB;
        for sample in &facts.server.samples {
            let at = on_run_clock(sample.at);
            self.add_count("server: running", at, sample.running)?;
            self.add_count("server: waiting", at, sample.waiting)?;
            self.add_count("server: KV cache %", at, sample.kv_cache_percent)?;
        }
        let Some(machine) = &facts.machine else { return Ok(()) };
        for sample in &machine.processes {
            self.add_count("server: memory GiB", on_run_clock(sample.at), Some(in_gib(sample.memory_bytes)))?;
        }
        for device in machine.devices.iter().filter(|device| device.facts.used_by_server.is_some()) {
            let name = |what: &str| format!("device {}: {what}", device.facts.device.id);
            for sample in &device.samples {
                let at = on_run_clock(sample.at);
                self.add_count(&name("memory GiB"), at, sample.memory_bytes.map(in_gib))?;
                self.add_count(&name("utilisation %"), at, sample.utilisation_percent)?;
                self.add_count(&name("power W"), at, sample.power_watts)?;
            }
        }
        Ok(())
    }
}

//! How a run has gone so far. Requests that are still in flight count, so that an overloaded server does not look healthy.

use crate::analysis::EarlySigns;
use crate::load::Activity;
use crate::record::{Failure, FailureKind, Nanos, Record, ServerSample};
use hdrhistogram::Histogram;
use std::collections::VecDeque;

/// Present figures are taken over this much of the past.
const RECENT: Nanos = Nanos::millis(5_000);
const FIRST_STRIDE: Nanos = Nanos::millis(500);
/// With more, every other one is dropped, so that the whole run stays in view.
const MOST_MOMENTS: usize = 48;
/// A server has fallen behind once a request has waited this long for its first token.
const BEHIND: Nanos = Nanos::millis(5_000);
/// A run's pace says little of its end before this time has passed.
const SHORTEST_TO_FORECAST: Nanos = Nanos::millis(1_000);

#[derive(Clone, Default)]
pub struct Moment {
    pub activity: Activity,
    pub done: u64,
    /// Some request has waited at least so long for its first token.
    pub longest_wait: Nanos,
    /// The streams that decoded, times how long they did, since the start.
    decoding_s: f64,
    pub server: ServerSample,
}

/// Between two moments.
pub struct Rates {
    pub requests_per_s: f64,
    pub events_per_s: f64,
    pub tokens_per_s: f64,
    /// From when they were due. It is no less than the wait of those with no token yet.
    pub ttft_ms: Option<f64>,
    pub tpot_ms: Option<f64>,
}

pub struct Course {
    pub requests: Option<u64>,
    schedule: Option<Nanos>,
    pub failed: u64,
    /// They were in flight when the run was cut short, and are not among those done.
    pub cancelled: u64,
    pub last_failure: Option<Failure>,
    pub signs: EarlySigns,
    /// Of the ended requests: TTFT, or the whole latency of unstreamed replies, in microseconds.
    pub latencies: Option<Histogram<u64>>,
    /// Of those too.
    tokens: u64,
    events: u64,
    pub now: Moment,
    recent: VecDeque<Moment>,
    /// From the start, a stride apart.
    pub moments: Vec<Moment>,
    stride: Nanos,
    /// How many had been sent by each moment, for as long as one of those may lack its first token.
    sends: VecDeque<(u64, Nanos)>,
}

impl Course {
    pub fn new(requests: Option<u64>, schedule: Option<Nanos>) -> Self {
        Self {
            requests,
            schedule,
            failed: 0,
            cancelled: 0,
            last_failure: None,
            signs: EarlySigns::default(),
            latencies: Histogram::new(3).ok(),
            tokens: 0,
            events: 0,
            now: Moment::default(),
            recent: VecDeque::from([Moment::default()]),
            moments: vec![Moment::default()],
            stride: FIRST_STRIDE,
            sends: VecDeque::new(),
        }
    }

    pub fn advance(&mut self, ended: &[Record], activity: Activity, server: Option<ServerSample>) {
        ended.iter().for_each(|record| self.count(record));
        let before = self.now.activity;
        self.now.decoding_s +=
            (before.decoding + activity.decoding) as f64 / 2.0 * (activity.elapsed - before.elapsed).as_secs();
        self.now.longest_wait = self.longest_wait(activity);
        self.now.activity = activity;
        self.now.server = server.unwrap_or_default();

        self.recent.push_back(self.now.clone());
        while self.recent.len() > 2 && activity.elapsed - self.recent[0].activity.elapsed > RECENT {
            self.recent.pop_front();
        }
        if activity.elapsed >= self.stride.times(self.moments.len() as f64) {
            self.moments.push(self.now.clone());
        }
        if self.moments.len() > MOST_MOMENTS {
            self.moments = self.moments.iter().step_by(2).cloned().collect();
            self.stride = self.stride.times(2.0);
        }
    }

    fn count(&mut self, record: &Record) {
        let failure = record.reply.failure.as_deref();
        if failure.is_some_and(|failure| failure.kind == FailureKind::Cancelled) {
            self.cancelled += 1;
            return;
        }
        self.now.done += 1;
        self.signs.add(record);
        if record.failed() {
            self.failed += 1;
            self.last_failure = failure.cloned();
        } else if let (None, Some(time), Some(latencies)) = (failure, record.timing().ttft(), &mut self.latencies) {
            _ = latencies.record(time.0.max(0) as u64 / 1_000);
            self.tokens += u64::from(record.tokens.output);
            self.events += record.reply.token_times.len() as u64;
        }
    }

    /// If so many are past their wait, one of the first so many and one is not, in whatever order they are served.
    fn longest_wait(&mut self, activity: Activity) -> Nanos {
        if self.sends.back().is_none_or(|&(sent, _)| sent < activity.sent) {
            self.sends.push_back((activity.sent, activity.elapsed));
        }
        let past_waiting = activity.sent - activity.unanswered();
        while self.sends.pop_front_if(|&mut (sent, _)| sent <= past_waiting).is_some() {}
        self.sends.front().map_or(Nanos::ZERO, |&(_, at)| activity.elapsed - at)
    }

    pub fn recent_rates(&self) -> Rates {
        self.rates(&self.recent[0], &self.now)
    }

    pub fn rates(&self, from: &Moment, to: &Moment) -> Rates {
        let [then, now] = [from.activity, to.activity];
        let seconds = (now.elapsed - then.elapsed).as_secs().max(1e-3);
        let tokens_in_an_event = if self.events > 0 { self.tokens as f64 / self.events as f64 } else { 1.0 };
        let events = now.token_events.saturating_sub(then.token_events) as f64;
        let answered = now.answered.saturating_sub(then.answered) as f64;
        let of_answered =
            (answered > 0.0).then(|| now.answer_micros.saturating_sub(then.answer_micros) as f64 / answered / 1e3);
        let of_waiting = (to.longest_wait > Nanos::ZERO).then(|| to.longest_wait.as_millis());
        // Streams that get no token have waited all that time for their next.
        let later_tokens = ((events - answered) * tokens_in_an_event).max(now.decoding as f64);
        let decoding_s = to.decoding_s - from.decoding_s;
        Rates {
            requests_per_s: (to.done - from.done) as f64 / seconds,
            events_per_s: events / seconds,
            tokens_per_s: events * tokens_in_an_event / seconds,
            ttft_ms: of_answered.into_iter().chain(of_waiting).reduce(f64::max),
            tpot_ms: (decoding_s > 0.0 && later_tokens > 0.0).then(|| decoding_s * 1e3 / later_tokens),
        }
    }

    /// By its schedule; or by its pace so far, where it has none or the server has fallen behind it.
    pub fn seconds_left(&self) -> Option<f64> {
        let Moment { activity, done, longest_wait, .. } = &self.now;
        let by_schedule = self.schedule.map(|schedule| schedule.since(activity.elapsed).as_secs());
        let is_on_schedule = by_schedule > Some(0.0) && *longest_wait < BEHIND;
        let has_pace = *done > 0 && activity.elapsed >= SHORTEST_TO_FORECAST && !is_on_schedule;
        let left = self.requests.filter(|_| has_pace).map(|requests| requests.saturating_sub(*done));
        let by_pace = left.map(|left| left as f64 * activity.elapsed.as_secs() / *done as f64);
        by_schedule.into_iter().chain(by_pace).reduce(f64::max).filter(|&seconds| seconds > 0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_that_has_stopped_answering_does_not_keep_its_good_times() {
        let mut course = Course::new(None, None);
        for second in 1..=600 {
            // It answers the first two in 10 ms, and then nothing more.
            let so_far =
                Activity { answered: 2, answer_micros: 20_000, decoding: 2, token_events: 50, ..Activity::default() };
            let elapsed = Nanos::millis(second * 1_000);
            course.advance(
                &[],
                Activity { elapsed, sent: 1 + second as u64, in_flight: 1 + second as u64, ..so_far },
                None,
            );
        }
        let rates = course.recent_rates();
        assert_eq!((rates.ttft_ms, rates.tpot_ms, rates.tokens_per_s), (Some(598_000.0), Some(5_000.0), 0.0));
        assert!((MOST_MOMENTS / 2..=MOST_MOMENTS).contains(&course.moments.len()));
    }
}

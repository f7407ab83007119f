//! What was full when the requests that had waited were let in: the number of streams, or the room for their tokens.

use super::limit::{Cause, Limit};
use super::pace::Pace;
use super::timeline::{Requests, up_to};
use crate::record::{Nanos, Row};
use crate::stats::intervals::mean_and_variance;
use crate::words::rounded;

/// Of the admissions, this share must have filled the batch to the same number.
const SHARE_AT_PEAK: f64 = 0.6;
/// No engine's KV cache is smaller.
const SMALLEST_CACHE_TOKENS: f64 = 4096.0;
const FEWEST_TO_COMPARE: usize = 20;
/// Tokens are the limit if their sum varies by less than this share of what the number of streams does.
const STEADIER: f64 = 0.5;

/// The tokens of the replies under way at any moment, with all that they have yet to make.
struct Room {
    taken: Sums,
    freed: Sums,
}

/// Moments in order, and the tokens up to each.
struct Sums(Vec<Nanos>, Vec<f64>);

fn length(row: Row) -> f64 {
    f64::from(row.input_tokens().unwrap_or(row.asked_input())) + f64::from(row.asked_output())
}

impl Sums {
    fn of(requests: Requests, moment: fn(Row) -> Option<Nanos>) -> Self {
        let mut events = Vec::from_iter(requests.iter().filter_map(|row| Some((moment(row)?, length(row)))));
        events.sort_unstable_by_key(|event| event.0);
        let mut sum = 0.0;
        let (moments, sums) = events.into_iter().map(|(at, tokens)| (at, (sum += tokens, sum).1)).unzip();
        Self(moments, sums)
    }

    fn until(&self, at: Nanos) -> f64 {
        up_to(&self.0, at).checked_sub(1).map_or(0.0, |last| self.1[last])
    }
}

impl Room {
    fn tokens(&self, at: Nanos) -> f64 {
        self.taken.until(at) - self.freed.until(at)
    }
}

/// For a server whose metrics do not show what was full.
pub fn cause_of_queue(requests: Requests, pace: &Pace) -> Cause {
    let room =
        Room { taken: Sums::of(requests, |row| row.first_token()), freed: Sums::of(requests, |row| row.last_token()) };
    let has_waited = |row: &Row| row.timing().ttft() > Some(Nanos::from_secs(pace.usual_ttft));
    // The fullest that the batch gets before this reply's next few tokens.
    let fullest = |row: Row| {
        let moments = row.token_times().take(2).map(|at| at + Nanos::from_secs(pace.step / 2.0));
        moments
            .map(|at| (pace.timeline.decoding(at) as f64, room.tokens(at)))
            .max_by(|one, other| one.0.total_cmp(&other.0))
    };
    let batches = Vec::from_iter(requests.successes().filter(has_waited).filter_map(fullest));
    let peak = batches.iter().map(|batch| batch.0).fold(0.0, f64::max);
    let at_peak = || batches.iter().filter(|batch| batch.0 == peak).map(|batch| batch.1);
    let waited =
        format!("requests waited {} ms on average while the engine only decoded", rounded(pace.passed_over * 1e3));

    // A batch that had every request in it kept none out.
    let was_exceeded = requests.iter().filter_map(Row::sent).any(|sent| pace.timeline.in_flight(sent) as f64 > peak);
    if at_peak().count() as f64 >= batches.len() as f64 * SHARE_AT_PEAK && peak > 0.0 && was_exceeded {
        let usual_length = requests.successes().map(length).sum::<f64>() / pace.requests;
        let most = at_peak().fold(0.0, f64::max);
        let least = at_peak().fold(most, f64::min);
        let plateau = format!("{waited}, and never more than {peak} streams at once");
        return match most - least >= usual_length || most + usual_length <= SMALLEST_CACHE_TOKENS {
            true => (Limit::Slots, format!("{plateau}, although there was room for more tokens")),
            false => {
                (Limit::Unknown, format!("{plateau}. With lengths so alike, that may be its slots or its KV cache"))
            }
        };
    }
    let spread = |of: fn(&(f64, f64)) -> f64| {
        let (mean, variance) = mean_and_variance(batches.iter().map(of));
        (mean, variance.sqrt() / mean)
    };
    let (_, of_streams) = spread(|batch| batch.0);
    let (tokens, of_tokens) = spread(|batch| batch.1);
    match batches.len() >= FEWEST_TO_COMPARE && of_tokens < of_streams * STEADIER {
        true => (Limit::KvCache, format!("{waited}, whenever its streams held about {} tokens", rounded(tokens))),
        false => (Limit::Unknown, format!("{waited}, with no fixed number of streams or tokens")),
    }
}

//! Where one server's time went, by its token times alone. All times are in seconds.

use super::step_times::{Gap, StepTimes, sample_gaps, time_for_context};
use super::timeline::{Requests, Timeline, covered};
use crate::record::{Nanos, Row};

const FEWEST_REQUESTS: usize = 2;
/// A batch of this share of the usual one, or of two streams, shows what a step costs by itself.
const SMALL_BATCH: f64 = 0.3;
/// A prompt is taken to be cut into chunks if it needs this many steps.
const STEPS_OF_A_CHUNKED_PROMPT: f64 = 3.0;
const OPENING_REQUESTS: usize = 4_096;

pub struct Pace {
    pub timeline: Timeline,
    pub requests: f64,
    /// Means over the requests.
    pub ttft: f64,
    pub e2el: f64,
    pub later_events: f64,
    /// What the first token would take on an idle server.
    pub idle_ttft: f64,
    /// A first token that takes longer has waited for something.
    pub usual_ttft: f64,
    /// The time beyond that, and the part of it in which the engine decoded rather than took on prompts.
    pub overdue: f64,
    pub passed_over: f64,
    /// Means over the tokens: the batch, and its step when no prompt is in it.
    pub streams: f64,
    pub step: f64,
    /// The step of one stream alone, or an estimate if the run never showed that.
    pub lone_step: f64,
    pub has_seen_lone_step: bool,
    /// The most of a step that may be the batch's arithmetic, by what a prompt token costs.
    pub arithmetic_share: f64,
    /// Shares of the time with any request in flight. Prefill is all that the steps of decoding leave.
    pub prefill_share: f64,
    /// The part of decoding that grows with the batch.
    pub batch_share: f64,
    /// With some prompt under way that needs several steps.
    pub chunking_share: f64,
}

fn ttft_of(row: Row) -> Option<f64> {
    row.timing().ttft().map(Nanos::as_secs)
}

impl Pace {
    pub fn of(requests: Requests) -> Option<Self> {
        let count = Some(requests.successes().count()).filter(|&count| count >= FEWEST_REQUESTS)? as f64;
        let mean = |of: &dyn Fn(Row) -> Option<f64>| requests.successes().filter_map(of).sum::<f64>() / count;
        let timeline = Timeline::of(requests);
        let busy = Some(timeline.busy().as_secs()).filter(|&busy| busy > 0.0)?;
        let gaps = sample_gaps(requests, &timeline);
        let step_times = StepTimes::of(&gaps, &timeline);
        let step_of = |gap: &Gap| step_times.as_ref().map_or(0.0, |times| times.seconds(gap.streams));
        let total = |of: &dyn Fn(&Gap) -> f64| gaps.iter().map(|gap| gap.weight * of(gap)).sum::<f64>();
        let over_tokens = |of: &dyn Fn(&Gap) -> f64| total(of) / total(&|_| 1.0).max(1.0);
        // The streams of a batch share each step.
        let over_time = |of: &dyn Fn(&Gap) -> f64| total(&|gap| of(gap) / gap.streams);

        let streams = over_tokens(&|gap| gap.streams);
        let step = over_tokens(&step_of);
        let quickest_ttft = requests.successes().filter_map(ttft_of).reduce(f64::min)?;
        let (smallest_batch, smallest_step) = step_times.as_ref().map_or((1.0, 0.0), StepTimes::smallest);
        let has_seen_lone_step = smallest_batch <= (streams * SMALL_BATCH).max(2.0);
        let prompt_token = prompt_token_time(requests);
        let lone_step = if has_seen_lone_step {
            smallest_step.min(step)
        } else {
            let rest = step - time_for_context(&gaps, &timeline, streams);
            // Each stream needs the arithmetic of a prompt token, but a little of that hides behind reading the weights.
            let arithmetic = Some(streams * prompt_token).filter(|&time| time >= rest / 2.0).unwrap_or(0.0);
            // A first token takes a step too.
            (rest - arithmetic).max(step / streams).min(smallest_step).min(quickest_ttft)
        };

        let decoding = over_time(&step_of).min(busy);
        let answered = requests.iter().filter(|row| row.first_token().is_some()).count() as f64;
        let idle_ttft = quickest_ttft.max((busy - decoding) / answered);
        // It may come just too late for the step in hand, and for one that is planned.
        let usual_ttft = idle_ttft + 2.0 * step;
        let overdue_in = |gap: &Gap| timeline.unanswered(gap.from - Nanos::from_secs(usual_ttft), gap.from) as f64;
        let wait_of = |row: Row| Some((row.first_token().unwrap_or(row.ended()) - row.sent()?).as_secs());
        let sent = requests.iter().count() as f64;
        Some(Self {
            requests: count,
            ttft: mean(&ttft_of),
            e2el: mean(&|row| row.timing().e2el().map(Nanos::as_secs)),
            later_events: mean(&|row| Some(row.token_events().saturating_sub(1) as f64)),
            idle_ttft,
            usual_ttft,
            overdue: requests.iter().filter_map(wait_of).map(|wait| (wait - usual_ttft).max(0.0)).sum::<f64>() / sent,
            passed_over: over_time(&|gap| step_of(gap).min(gap.seconds()) * overdue_in(gap)) / sent,
            streams,
            step,
            lone_step,
            has_seen_lone_step,
            arithmetic_share: streams * prompt_token / step,
            prefill_share: 1.0 - decoding / busy,
            batch_share: (decoding - over_time(&|_| lone_step)).max(0.0) / busy,
            chunking_share: chunking(requests, prompt_token, lone_step, step).as_secs() / busy,
            timeline,
        })
    }

    /// How many times as long a request took as it would have on an idle server.
    pub fn slowdown(&self) -> f64 {
        self.e2el / (self.idle_ttft + self.later_events * self.lone_step)
    }

    /// The share of the busy time that a larger batch would spread over more streams.
    pub fn fixed_share(&self) -> f64 {
        1.0 - self.prefill_share - self.batch_share
    }
}

fn prompt_tokens(row: Row) -> f64 {
    f64::from(row.input_tokens().unwrap_or(row.asked_input()).max(1))
}

/// The most that a prompt token can have cost: by the quickest request, or by all that the opening had answered.
fn prompt_token_time(requests: Requests) -> f64 {
    let start = requests.iter().filter_map(Row::sent).min().unwrap_or_default();
    let answers =
        requests.successes().take(OPENING_REQUESTS).filter_map(|row| Some((row.first_token()?, prompt_tokens(row))));
    let mut answers = Vec::from_iter(answers);
    answers.sort_unstable_by_key(|answer| answer.0);
    let of_opening = answers.into_iter().scan(0.0, |all, (at, tokens)| {
        *all += tokens;
        Some((at - start).as_secs() / *all)
    });
    let of_each = requests.successes().filter_map(|row| Some(ttft_of(row)? / prompt_tokens(row)));
    of_each.chain(of_opening).fold(f64::MAX, f64::min)
}

fn chunking(requests: Requests, prompt_token: f64, lone_step: f64, step: f64) -> Nanos {
    let span = |row: Row| {
        let alone =
            Some(prompt_token * prompt_tokens(row)).filter(|&alone| alone >= STEPS_OF_A_CHUNKED_PROMPT * lone_step)?;
        let steps_slower = (step - lone_step) * STEPS_OF_A_CHUNKED_PROMPT;
        Some((row.first_token()? - Nanos::from_secs((alone + steps_slower).min(ttft_of(row)?)), row.first_token()?))
    };
    let mut spans = Vec::from_iter(requests.successes().filter_map(span));
    spans.sort_unstable();
    covered(spans.into_iter())
}

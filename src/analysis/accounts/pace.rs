//! How fast a reply's tokens came, which turns a silence into the number of tokens that it had room for.

use crate::record::Nanos;

/// Events closer than this were sent together.
const SAME_MOMENT: Nanos = Nanos::micros(200);
/// With no pace to go by, a shorter silence is taken for no step of an engine.
const SHORTEST_STEP: Nanos = Nanos::millis(2);
/// How far a stretch of a reply may be from the pace of the rest.
pub const PACE_SPREAD: f64 = 1.25;
/// A gap of more steps is as likely a stall as a run of unseen tokens.
pub const LONGEST_PLAIN_STEPS: f64 = 4.0;
const RECOUNT_SLIP: f64 = 0.05;

#[derive(Clone, Copy)]
pub struct Pace {
    /// The usual time between two events.
    pub step: Nanos,
    /// The mean, which stalls make longer.
    pub mean_step: Nanos,
    pub tokens_a_step: f64,
    /// Some events came in less than half a step.
    pub is_uneven: bool,
}

impl Pace {
    /// `None` where the events are too few, or came in a lump.
    pub fn of(times: &[Nanos], tokens_a_step: f64) -> Option<Self> {
        let mut gaps = Vec::from_iter(times.array_windows().map(|&[one, next]| next - one));
        let middle = gaps.len().checked_sub(1)? / 2;
        let step = *gaps.select_nth_unstable(middle).1;
        let mean_step = (*times.last()? - times[0]) / gaps.len() as i64;
        let is_uneven = gaps.iter().any(|&gap| gap <= step / 2);
        (step > SAME_MOMENT).then_some(Self { step, mean_step: mean_step.max(step), tokens_a_step, is_uneven })
    }

    pub fn tokens_in(self, time: Nanos) -> u32 {
        (time.over(self.step) * self.tokens_a_step).round() as u32
    }

    pub fn steps_for(self, tokens: u32) -> f64 {
        f64::from(tokens) / self.tokens_a_step
    }

    pub fn time_for(self, tokens: u32) -> Nanos {
        self.step.times(self.steps_for(tokens))
    }

    /// The tokens of a step in which all show. A few more than one for each event are a slip of the tokenizer.
    pub fn full_step(self) -> u32 {
        (self.tokens_a_step - RECOUNT_SLIP).ceil() as u32
    }

    pub fn is_one_step(self, time: Nanos) -> bool {
        time.over(self.step).round() <= 1.0
    }

    /// Whether two events so far apart can be tokens that follow each other.
    pub fn is_kept_by(self, gap: Nanos) -> bool {
        self.is_one_step(gap) && (gap > self.step / 2 || gap <= SAME_MOMENT || self.is_uneven)
    }

    /// The steps that had no event, in the gaps of up to `longest_steps`.
    pub fn missed_steps(self, times: &[Nanos], longest_steps: f64) -> u32 {
        let steps = times.array_windows().map(|&[one, next]| (next - one).over(self.step).round());
        steps.filter(|steps| (2.0..=longest_steps).contains(steps)).map(|steps| steps - 1.0).sum::<f64>() as u32
    }
}

/// Whether a number of tokens that was taken from the pace can be this count.
pub fn is_about(tokens: u32, count: u32) -> bool {
    (1.0 / PACE_SPREAD..=PACE_SPREAD).contains(&(f64::from(tokens) / f64::from(count)))
}

/// Whether an engine can have made a token in that time.
pub fn is_a_step(time: Nanos, pace: Option<Pace>) -> bool {
    time > pace.map_or(SHORTEST_STEP, |pace| pace.step / 2)
}

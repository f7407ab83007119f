//! How many requests were where at any moment, as the client saw it.

use crate::record::{Nanos, Records, Row};

/// The requests that were sent to one server.
#[derive(Clone, Copy)]
pub struct Requests<'a> {
    pub records: &'a Records,
    /// `None` where there is just one.
    pub target: Option<usize>,
}

/// Each list is in order.
pub struct Timeline {
    sent: Vec<Nanos>,
    /// A request with no token has its end here.
    answered: Vec<Nanos>,
    ended: Vec<Nanos>,
}

impl<'a> Requests<'a> {
    pub fn iter(self) -> impl Iterator<Item = Row<'a>> + Clone {
        let is_its = move |row: &Row| self.target.is_none_or(|target| row.target() == target);
        self.records.iter().filter(|row| row.sent().is_some()).filter(is_its)
    }

    pub fn successes(self) -> impl Iterator<Item = Row<'a>> + Clone {
        self.iter().filter(|row| row.succeeded())
    }
}

pub fn up_to(moments: &[Nanos], at: Nanos) -> usize {
    moments.partition_point(|&moment| moment <= at)
}

impl Timeline {
    pub fn of(requests: Requests) -> Self {
        let sorted = |moment: fn(Row) -> Option<Nanos>| {
            let mut moments = Vec::from_iter(requests.iter().map(|row| moment(row).unwrap_or(row.ended())));
            moments.sort_unstable();
            moments
        };
        Self {
            sent: sorted(|row| row.sent()),
            answered: sorted(|row| row.first_token()),
            ended: sorted(|row| row.last_token()),
        }
    }

    pub fn in_flight(&self, at: Nanos) -> usize {
        up_to(&self.sent, at).saturating_sub(up_to(&self.ended, at))
    }

    /// Between their first token and their last.
    pub fn decoding(&self, at: Nanos) -> usize {
        up_to(&self.answered, at).saturating_sub(up_to(&self.ended, at))
    }

    /// Those that were sent by the first moment and had no token by the second, if requests are served in order.
    pub fn unanswered(&self, sent_by: Nanos, until: Nanos) -> usize {
        up_to(&self.sent, sent_by).saturating_sub(up_to(&self.answered, until))
    }

    pub fn last_answer(&self) -> Nanos {
        self.answered.last().copied().unwrap_or_default()
    }

    /// The time with any request in flight.
    pub fn busy(&self) -> Nanos {
        covered(self.sent.iter().copied().zip(self.ended.iter().copied()))
    }
}

/// The time within any of these spans, which are in the order of their starts.
pub fn covered(spans: impl Iterator<Item = (Nanos, Nanos)>) -> Nanos {
    let mut reached = Nanos(i64::MIN);
    let mut total = Nanos::ZERO;
    for (from, to) in spans {
        total = total + to.since(from.max(reached));
        reached = reached.max(to);
    }
    total
}

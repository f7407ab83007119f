//! What a check looks at, and how it gives its reason.

use super::reason::{Code, Range, Reason, Status};
use crate::analysis::summary::Summary;
use crate::record::{Row, Run};
use crate::settings::RunSpec;
use std::fmt;

impl Code {
    pub(super) fn because(self, message: impl Into<String>, advice: impl Into<String>) -> Option<Reason> {
        self.sized(message, advice, Vec::new())
    }

    pub(super) fn sized(
        self,
        message: impl Into<String>,
        advice: impl Into<String>,
        ranges: Vec<Range>,
    ) -> Option<Reason> {
        let scope = if self.status() == Status::Suspect { self.scope(&ranges) } else { Vec::new() };
        Some(Reason { code: self, message: message.into(), advice: advice.into(), scope, ranges })
    }

    /// No reason if no figure is in doubt. The message has the first range of each latency.
    pub(super) fn with_ranges(self, cause: impl fmt::Display, advice: &str, ranges: Vec<Range>) -> Option<Reason> {
        let firsts = ranges.chunk_by(|one, next| one.figure.latency() == next.figure.latency()).map(|same| &same[0]);
        let in_words = |Range { figure, least, most }: &Range| format!("{figure} from {least:.2} to {most:.2}");
        let listed = firsts.map(in_words).reduce(|all, range| format!("{all}, {range}"))?;
        self.sized(format!("{cause}; the truth may be {listed}"), advice, ranges)
    }
}

pub struct Evidence<'a> {
    pub(super) run: &'a Run,
    pub(super) summary: &'a Summary,
    pub(super) settings: &'a RunSpec,
}

impl Evidence<'_> {
    pub(super) fn percents(&self) -> Vec<f64> {
        self.settings.metrics.kept_percentiles()
    }

    pub(super) fn successes(&self) -> impl Iterator<Item = Row<'_>> + Clone {
        self.run.records.successes()
    }
}

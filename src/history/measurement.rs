//! What a history keeps of one result.

use super::figures::Figures;
use crate::analysis::{Bounds, Doubts, Metric, Total};
use crate::results::{Metadata, Trust, first_method_version};
use crate::stats::{FEWEST_EVENTS, median};
use serde::{Deserialize, Serialize};
use std::rc::Rc;

#[derive(Debug, Clone)]
pub struct Measurement {
    /// Of its result, so that it is stored once.
    pub digest: Box<str>,
    pub verdict: Trust,
    pub figures: Figures,
    /// Shared by those that have the same.
    pub facts: Rc<Facts>,
}

/// What is known of a measurement, and may change within its series.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    pub engine_version: Option<String>,
    pub tokpace_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method_version: Option<u32>,
    pub driver: Option<String>,
    /// A number, or `inf`.
    pub request_rate: Option<String>,
    pub device: Option<String>,
    pub tp: Option<u32>,
    /// How earlier prompts were kept out of the cache.
    pub caches: Option<String>,
    /// Its verdict's reasons in words, each after its code and a colon.
    pub doubts: Vec<String>,
    /// Their sizes, where they gave any.
    #[serde(skip_serializing_if = "Doubts::is_empty")]
    pub doubt_ranges: Doubts,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub goodput_limits: Option<String>,
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
}

/// One commit's figure in one series.
#[derive(Debug, Clone, Copy)]
pub struct Reading {
    pub value: f64,
    pub bounds: Bounds,
}

impl Reading {
    /// The median of the repeats that no doubt touches, or else of all.
    pub fn of<'a>(repeats: impl Iterator<Item = &'a Measurement>, figure: Metric) -> Option<Self> {
        let one =
            |repeat: &Measurement| Some(Self { value: repeat.figures.get(figure)?, bounds: repeat.bounds(figure)? });
        let mut all = Vec::from_iter(repeats.filter_map(one));
        if all.iter().any(|one| one.bounds.is_exact()) {
            all.retain(|one| one.bounds.is_exact());
        }
        let middle = |part: fn(&Self) -> f64| median(&mut Vec::from_iter(all.iter().map(part)));
        let bounds = Bounds { least: middle(|one| one.bounds.least)?, most: middle(|one| one.bounds.most)? };
        Some(Self { value: middle(|one| one.value)?, bounds })
    }
}

impl Facts {
    /// `None` unless tokpace's own client measured it. Only then is anything known of the caches.
    pub fn method(&self) -> Option<u32> {
        self.method_version.or(self.caches.as_ref().map(|_| first_method_version()))
    }
}

impl Measurement {
    /// Each figure's median.
    pub fn figures_of_repeats(repeats: &[&Self]) -> Figures {
        Figures::of(|metric| {
            median(&mut Vec::from_iter(repeats.iter().filter_map(|repeat| repeat.figures.get(metric))))
        })
    }

    pub fn is_suspect(&self) -> bool {
        self.verdict == Trust::Suspect
    }

    pub fn has_errors(&self) -> bool {
        self.figures.get(Total::Failed.into()) >= Some(FEWEST_EVENTS)
    }

    /// Where the true figure lies. `None` if it was not measured.
    pub fn bounds(&self, figure: Metric) -> Option<Bounds> {
        let value = self.figures.get(figure).filter(|&value| figure.is_measured(value))?;
        if !self.is_suspect() {
            return Some(Bounds::exactly(value));
        }
        let mut doubts = self.facts.doubt_ranges.clone();
        let codes = self.facts.doubts.iter().map(|words| words.split(':').next().unwrap_or_default());
        // One from a search index has no reasons, and so may have any.
        codes
            .chain(self.facts.doubts.is_empty().then_some(""))
            .for_each(|code| _ = doubts.0.entry(code.into()).or_default());
        Some(doubts.bounds(figure, value))
    }
}

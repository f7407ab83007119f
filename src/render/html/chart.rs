//! Lays out a chart for the template, which draws it as SVG. Places are in percent, so it fits any width with no script.

use crate::results::Line;
use crate::words::rounded;
use serde::Serialize;
use std::fmt::Write;

/// Figures that span more than this factor get a logarithmic axis, if they may.
const WIDE_SPAN: f64 = 30.0;
const LEAST_CLOSE_SPAN: f64 = 0.1;
const MOST_STEPS: f64 = 6.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scale {
    FromZero,
    /// From zero, to just this end.
    UpTo(f64),
    /// Around the figures, with no need of zero.
    Close,
    LogIfWide,
    /// Percentiles, with equal room for each further nine.
    Nines,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mark {
    Line,
    Dashes,
    /// Each two points are a stroke of their own.
    Strokes,
    /// With no line between them.
    Dots,
    /// A filled outline.
    Area,
}

pub struct ChartSeries {
    /// Of its colour, in the style sheet.
    pub class: String,
    pub mark: Mark,
    pub points: Line,
    /// If it has any, each point gets a dot with these words on it.
    pub tips: Vec<String>,
    /// A few letters beside its last dot.
    pub tag: String,
}

#[derive(Serialize)]
pub struct Chart {
    title: String,
    x_label: &'static str,
    y_label: String,
    x_ticks: Vec<(String, String)>,
    #[serde(skip)]
    x_values: Vec<f64>,
    y_ticks: Vec<(String, String)>,
    /// Classes, path, the dots' places and words, and the tag.
    shapes: Vec<(String, String, Vec<[String; 3]>, String)>,
    /// It takes a whole row of the page.
    pub is_wide: bool,
    /// Classes and words.
    pub key: Vec<(String, String)>,
}

struct Axis {
    warp: fn(f64) -> f64,
    ends: (f64, f64),
    ticks: Vec<(f64, String)>,
    is_logarithmic: bool,
}

impl ChartSeries {
    pub fn new(class: impl Into<String>, mark: Mark, points: Line) -> Self {
        Self { class: class.into(), mark, points, tips: Vec::new(), tag: String::new() }
    }

    /// Each point is its words and its place.
    pub fn dotted(class: &str, mark: Mark, points: impl IntoIterator<Item = (String, (f64, f64))>) -> Self {
        let (tips, points) = points.into_iter().map(|(words, at)| (format!("{words}: {}", rounded(at.1)), at)).unzip();
        Self { tips, ..Self::new(class, mark, points) }
    }
}

impl Chart {
    /// `None` if there is nothing to draw.
    pub fn new(
        title: impl Into<String>,
        (x_label, x_scale): (&'static str, Scale),
        (y_label, y_scale): (&str, Scale),
        series: Vec<ChartSeries>,
    ) -> Option<Self> {
        let points = || series.iter().flat_map(|series| &series.points);
        let x = Axis::new(x_scale, points().map(|p| p.0))?;
        let y = Axis::new(y_scale, points().map(|p| p.1))?;
        let across = |at: f64| format!("{:.2}", x.percent(at));
        let down = |at: f64| format!("{:.2}", 100.0 - y.percent(at));
        let shape = |series: &ChartSeries| {
            let mut path = String::new();
            for (place, (at_x, at_y)) in series.points.iter().enumerate().filter(|_| series.mark != Mark::Dots) {
                let starts = place == 0 || (series.mark == Mark::Strokes && place % 2 == 0);
                let _ = write!(path, "{}{} {}", if starts { 'M' } else { 'L' }, across(*at_x), down(*at_y));
            }
            let dots = series.points.iter().zip(&series.tips).map(|(p, tip)| [across(p.0), down(p.1), tip.clone()]);
            let mut dots: Vec<_> = dots.collect();
            if let ([(at_x, at_y)], []) = (&series.points[..], &dots[..]) {
                dots.push([across(*at_x), down(*at_y), String::new()]);
            }
            (format!("{} {:?}", series.class, series.mark).to_lowercase(), path, dots, series.tag.clone())
        };
        Some(Self {
            title: title.into(),
            x_label,
            y_label: format!("{y_label}{}", if y.is_logarithmic { ", log scale" } else { "" }),
            x_ticks: x.ticks.iter().map(|(at, words)| (across(*at), words.clone())).collect(),
            y_ticks: y.ticks.iter().map(|(at, words)| (down(*at), words.clone())).collect(),
            shapes: series.iter().filter(|series| !series.points.is_empty()).map(shape).collect(),
            key: Vec::new(),
            is_wide: false,
            x_values: x.ticks.iter().map(|tick| tick.0).collect(),
        })
    }

    /// For an x axis that counts.
    pub fn with_whole_x(self) -> Self {
        self.with_x_words(|at| (at.fract() == 0.0).then(|| tick_words(at)))
    }

    /// With other words at the ticks of the x axis.
    pub fn with_x_words(mut self, words: impl Fn(f64) -> Option<String>) -> Self {
        self.x_ticks.iter_mut().zip(&self.x_values).for_each(|(tick, &at)| tick.1 = words(at).unwrap_or_default());
        self
    }
}

impl Axis {
    fn new(scale: Scale, values: impl Iterator<Item = f64>) -> Option<Self> {
        let (least, most) = values.map(|value| (value, value)).reduce(|all, v| (all.0.min(v.0), all.1.max(v.1)))?;
        if !(-1e15..1e15).contains(&least) || !(-1e15..1e15).contains(&most) {
            return None;
        }
        let labelled = |ticks: Vec<f64>| ticks.into_iter().map(|at| (at, tick_words(at))).collect();
        Some(match scale {
            Scale::Nines => {
                let warp = |percent: f64| -(1.0 - percent / 100.0).max(1e-9).log10();
                let nines = (warp(most) + 1e-6).max(1.0) as i32;
                let further = (1..=nines).map(|count| (count, 100.0 - 100.0 / 10f64.powi(count)));
                let words = |(count, at): (i32, f64)| (at, format!("{at:.0$}", (count - 2).max(0) as usize));
                let start = [(0.0, "0".into())].into_iter().chain((nines <= 4).then(|| (50.0, "50".into())));
                let ticks: Vec<_> = start.chain(further.map(words)).collect();
                Self { warp, ends: (0.0, most.max(90.0)), ticks, is_logarithmic: false }
            }
            Scale::LogIfWide if least > 1e-6 && most > least * WIDE_SPAN => {
                let powers = least.log10().floor() as i32..=most.log10().ceil() as i32;
                let ticks: Vec<f64> = powers.map(|power| 10f64.powi(power)).collect();
                Self {
                    warp: f64::log10,
                    ends: (ticks[0], *ticks.last()?),
                    ticks: labelled(ticks),
                    is_logarithmic: true,
                }
            }
            _ => {
                let most = if let Scale::UpTo(end) = scale { end } else { most };
                let most = if most > 1e-6 { most.min(1e15) } else { 1.0 };
                // Noise must not look like a change.
                let spare = (most * LEAST_CLOSE_SPAN - (most - least)).max(0.0) / 2.0;
                let (least, most) =
                    if scale == Scale::Close { ((least - spare).max(0.0), most + spare) } else { (0.0, most) };
                let power = 10f64.powf(((most - least) / MOST_STEPS).log10().floor());
                let mut steps = [1.0, 2.0, 5.0, 10.0].into_iter().map(|factor| factor * power);
                let step = steps.find(|step| (most - least) / step <= MOST_STEPS)?;
                let start = (least / step).floor() * step;
                let end = if let Scale::UpTo(_) = scale { most } else { (most / step - 1e-9).ceil() * step };
                let ticks = (0..=((end - start) / step + 1e-9) as u32).map(|count| start + f64::from(count) * step);
                Self {
                    warp: |value| value,
                    ends: (start, end),
                    ticks: labelled(ticks.collect()),
                    is_logarithmic: false,
                }
            }
        })
    }

    fn percent(&self, value: f64) -> f64 {
        let [low, high, value] = [self.ends.0, self.ends.1, value].map(self.warp);
        (100.0 * (value - low) / (high - low)).clamp(0.0, 100.0)
    }
}

fn tick_words(value: f64) -> String {
    let units = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (unit, letter) = units.into_iter().find(|(unit, _)| value >= *unit).unwrap_or((1.0, ""));
    format!("{}{letter}", (value / unit * 1e6).round() / 1e6)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_values_lie_between_them_in_proportion() {
        for (scale, values, ticks, value, percent) in [
            (Scale::FromZero, [3.0, 2300.0], "0 500 1k 1.5k 2k 2.5k", 1000.0, 40.0),
            (Scale::FromZero, [0.0, 0.0], "0 0.2 0.4 0.6 0.8 1", 0.0, 0.0),
            (Scale::Close, [99.0, 101.0], "94 96 98 100 102 104 106", 100.0, 50.0),
            (Scale::UpTo(12.5), [0.0, 1.0], "0 5 10", 5.0, 40.0),
            (Scale::LogIfWide, [0.3, 700.0], "0.1 1 10 100 1k", 10.0, 50.0),
            (Scale::Nines, [0.0, 99.99], "0 50 90 99 99.9 99.99", 99.0, 50.0),
        ] {
            let axis = Axis::new(scale, values.into_iter()).unwrap();
            assert_eq!(Vec::from_iter(axis.ticks.iter().map(|tick| tick.1.as_str())).join(" "), ticks);
            assert!((axis.percent(value) - percent).abs() < 1e-6, "{scale:?}");
        }
    }
}

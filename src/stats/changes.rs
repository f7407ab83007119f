//! Finds lasting steps in a figure's history. `docs/history.md` explains the method, and `bench/simulations` measures it.
//!
//! All work is on logarithms, so that noise and changes are in proportion to the figure.

use statrs::distribution::{ContinuousCDF, StudentsT};
use std::ops::{Range, RangeInclusive};

/// A level must last this many points to be more than an outlier.
pub const SHORTEST_LEVEL: usize = 3;
/// The chance of any false alarm in a report that is checked `CHECKS` times.
const FALSE_ALARMS: f64 = 0.05;
const CHECKS: f64 = 100.0;
/// The tests overlap, and each leaves out its best point. The simulations show this much to be safe.
const OVERLAP: f64 = 2.0;
const QUICK_LEVEL: f64 = 5.0;
const ALL_WEIGHTS: f64 = 5.05;
/// Stands for a noise that is known well.
const AMPLE_FREEDOM: f64 = 30.0;
const NEWEST_FEW: [usize; 3] = [1, 4, 8];
const CONFIDENCE: f64 = 0.95;
/// Figures that repeat to the last digit are still not known to be free of noise.
const LEAST_NOISE: f64 = 0.001;
/// These are in standard deviations.
const OUTLIER_DISTANCE: f64 = 4.5;
const CANDIDATE_DISTANCE: f64 = 3.0;
const FEW_POINTS: f64 = 10.0;
/// The 95% limit of the likelihood ratio for a step's place (Siegmund, 1988).
const PLACE_LIMIT: f64 = 7.35;
/// Stands for zero, which has no logarithm.
const NEXT_TO_NOTHING: f64 = 1e-9;
/// The median distance between two normal draws, in standard deviations.
const MEDIAN_GAP: f64 = 0.9539;

#[derive(Debug, Clone, Copy)]
pub struct Sensitivity {
    /// As a share.
    pub smallest_change: f64,
    /// How many histories the report is about.
    pub histories: usize,
}

/// In shares: 0.05 is 5% more.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Shift {
    pub size: f64,
    pub low: f64,
    pub high: f64,
}

impl Shift {
    pub fn is_clear(self, sensitivity: Sensitivity) -> bool {
        (self.low > 0.0 || self.high < 0.0) && self.size.abs() >= sensitivity.smallest_change
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct ChangePoint {
    /// The likeliest first point of the new level.
    pub at: usize,
    /// The last point that is surely of the old level, and the first that is surely of the new.
    pub between: RangeInclusive<usize>,
    pub before: f64,
    pub after: f64,
    pub shift: Shift,
    /// A later change has brought the figure back to the old level, or past it.
    pub is_undone: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Levels {
    pub changes: Vec<ChangePoint>,
    /// Each level's points and figure.
    pub levels: Vec<(Range<usize>, f64)>,
    /// The newest points stand out, and are too few to tell a step from an outlier: the first of them, and their change.
    pub unconfirmed: Option<(usize, f64)>,
    /// The last level's logarithm and its number of points.
    last: (f64, usize),
    noise: Noise,
}

/// The scatter within the levels.
#[derive(Debug, Clone, Copy, Default)]
struct Noise {
    deviation: f64,
    freedom: f64,
}

/// The points that are no outliers.
struct Points {
    places: Vec<usize>,
    logs: Vec<f64>,
    /// Whether each fits no level, and was drawn in to its own.
    is_misfit: Vec<bool>,
    /// Of all before each.
    sums: Vec<f64>,
    squares: f64,
    /// Outliers count as noise at the distance where they begin, or a lucky calm would make the rest look calmer still.
    outliers: usize,
    farthest: f64,
}

impl Levels {
    /// Oldest first.
    pub fn of(figures: &[f64], sensitivity: Sensitivity) -> Self {
        let logs: Vec<f64> = figures.iter().copied().map(log_of).collect();
        let Some(rough_noise) = rough_noise(&logs) else { return Self::default() };
        let smallest = sensitivity.smallest_change.ln_1p();
        // A few points tell little of the noise.
        let farthest = rough_noise * OUTLIER_DISTANCE * (1.0 + FEW_POINTS / logs.len() as f64);
        let mut points = Points::without_outliers(&logs, farthest.max(smallest));
        let mut bounds = vec![0];
        points.split(0..points.logs.len(), rough_noise, &mut bounds);
        points.draw_in_misfits(&bounds);
        while let Some(weakest) = points.weakest(&bounds, sensitivity) {
            bounds.remove(weakest);
            // Its neighbours were placed with it there.
            for inner in weakest.saturating_sub(1).max(1)..(weakest + 1).min(bounds.len() - 1) {
                bounds[inner] = points.best_split(bounds[inner - 1]..bounds[inner + 1]).map_or(bounds[inner], |s| s.0);
            }
        }
        let spans: Vec<Range<usize>> = bounds.windows(2).map(|pair| pair[0]..pair[1]).collect();
        let noise = points.noise(&bounds);
        let last = spans[spans.len() - 1].clone();
        let level = points.mean(&last);
        let newest = points.places[last.end - 1] + 1;
        let shown = |span: &Range<usize>| points.places[span.start]..points.places[span.end - 1] + 1;
        Self {
            changes: points.changes(&spans, noise, smallest, &logs),
            levels: spans.iter().map(|span| (shown(span), figure_of(points.mean(span)))).collect(),
            unconfirmed: (newest < logs.len()).then(|| (newest, share_of(logs[logs.len() - 1] - level))),
            last: (level, last.len()),
            noise,
        }
    }

    /// Changes within the last level that may yet prove lasting: how its newest few points stand out from the rest. These
    /// are the levels of `figures`.
    pub fn seeming_changes(&self, figures: &[f64], sensitivity: Sensitivity) -> Vec<f64> {
        let start = self.levels.last().map_or(0, |(span, _)| span.start);
        let tail = (1.0 - CONFIDENCE) / 2.0 / (sensitivity.histories * NEWEST_FEW.len()) as f64;
        let shift_of = |count: usize| {
            // The point before the newest may be of the same change.
            let settled =
                figures.len().checked_sub(count.max(2)).filter(|&end| end >= start + SHORTEST_LEVEL.max(count))?;
            let Self { last: (level, points), noise, .. } = Self::of(&figures[..settled], sensitivity);
            let newest = median(&mut figures[figures.len() - count..].to_vec())?;
            Some(noise.as_if_known().shift(log_of(newest) - level, [points, count], tail))
        };
        let shifts = NEWEST_FEW.into_iter().filter_map(shift_of).filter(|shift| shift.is_clear(sensitivity));
        let outlier =
            self.unconfirmed.map(|(_, change)| change).filter(|change| change.abs() >= sensitivity.smallest_change);
        shifts.map(|shift| shift.size).chain(outlier).collect()
    }

    /// The same as `shift_of`, were the noise known well. It shows what too few points cannot yet prove.
    pub fn seeming_shift_of(&self, figure: f64, sensitivity: Sensitivity) -> Option<Shift> {
        let known = Self { last: self.last, noise: self.noise.as_if_known(), ..Self::default() };
        known.shift_of(figure, sensitivity)
    }

    /// How one more figure stands to the last level. Its interval allows for all the report's histories.
    pub fn shift_of(&self, figure: f64, sensitivity: Sensitivity) -> Option<Shift> {
        let tail = (1.0 - CONFIDENCE) / 2.0 / sensitivity.histories as f64;
        (self.last.1 >= SHORTEST_LEVEL).then(|| self.noise.shift(log_of(figure) - self.last.0, [self.last.1, 1], tail))
    }
}

/// The standard deviation, from the distances between neighbours, which steps and outliers hardly move.
pub fn rough_noise(logs: &[f64]) -> Option<f64> {
    // Zeros do not vary, and say nothing of the figures that do.
    let pairs = logs.windows(2).filter(|pair| pair.iter().all(|&log| figure_of(log) > 0.0));
    let mut gaps: Vec<f64> = pairs.map(|pair| (pair[1] - pair[0]).abs()).collect();
    (logs.len() > 1).then(|| (median(&mut gaps).unwrap_or(0.0) / MEDIAN_GAP).max(LEAST_NOISE))
}

pub fn log_of(figure: f64) -> f64 {
    figure.max(NEXT_TO_NOTHING).ln()
}

fn figure_of(log: f64) -> f64 {
    Some(log.exp()).filter(|&figure| figure > 2.0 * NEXT_TO_NOTHING).unwrap_or(0.0)
}

/// A step between logarithms as a share, which from zero is infinite.
fn share_of(step: f64) -> f64 {
    if step > -NEXT_TO_NOTHING.ln() / 2.0 { f64::INFINITY } else { step.exp_m1() }
}

pub fn median(values: &mut [f64]) -> Option<f64> {
    values.sort_unstable_by(f64::total_cmp);
    Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
}

impl Noise {
    /// Of the difference between two means of so many points.
    fn error(self, counts: [usize; 2]) -> f64 {
        self.deviation * counts.iter().map(|&count| 1.0 / count as f64).sum::<f64>().sqrt()
    }

    fn as_if_known(self) -> Self {
        Self { freedom: self.freedom.max(AMPLE_FREEDOM), ..self }
    }

    fn student(self) -> Option<StudentsT> {
        StudentsT::new(0.0, 1.0, self.freedom).ok()
    }

    fn shift(self, step: f64, counts: [usize; 2], tail: f64) -> Shift {
        let margin = self.student().map_or(f64::INFINITY, |t| -t.inverse_cdf(tail)) * self.error(counts);
        Shift { size: share_of(step), low: share_of(step - margin), high: share_of(step + margin) }
    }
}

impl Points {
    /// The median of five follows a step, and passes over one or two points that stand out.
    fn without_outliers(all: &[f64], farthest: f64) -> Self {
        let width = (2 * SHORTEST_LEVEL - 1).min(all.len());
        let is_usual = |place: &usize| {
            let start = place.saturating_sub(width / 2).min(all.len() - width);
            let mut window = [0.0; 2 * SHORTEST_LEVEL - 1];
            window[..width].copy_from_slice(&all[start..start + width]);
            median(&mut window[..width]).is_none_or(|usual| (all[*place] - usual).abs() <= farthest)
        };
        let mut places: Vec<usize> = (0..all.len()).filter(is_usual).collect();
        if places.is_empty() {
            places.extend(0..all.len());
        }
        let logs: Vec<f64> = places.iter().map(|&place| all[place]).collect();
        let outliers = all.len() - logs.len();
        let is_misfit = vec![false; logs.len()];
        let mut points = Self { places, logs, is_misfit, sums: Vec::new(), squares: 0.0, outliers, farthest };
        points.add_up();
        points
    }

    fn add_up(&mut self) {
        let sums = self.logs.iter().scan(0.0, |sum, log| Some(*sum + log).inspect(|next| *sum = *next));
        self.sums = [0.0].into_iter().chain(sums).collect();
        self.squares = self.logs.iter().map(|log| log * log).sum();
    }

    /// The median of five keeps a point between two levels, whose distance would pass for the whole history's noise.
    fn draw_in_misfits(&mut self, bounds: &[usize]) {
        for span in bounds.windows(2).map(|pair| pair[0]..pair[1]) {
            let Some(level) = median(&mut self.logs[span.clone()].to_vec()) else { continue };
            for at in span {
                let distance = self.logs[at] - level;
                self.is_misfit[at] = distance.abs() > self.farthest;
                if self.is_misfit[at] {
                    self.logs[at] = level + self.farthest.copysign(distance);
                }
            }
        }
        self.add_up();
    }

    fn mean(&self, span: &Range<usize>) -> f64 {
        (self.sums[span.end] - self.sums[span.start]) / span.len() as f64
    }

    /// How much of the squared scatter goes if a new level starts there.
    fn gain(&self, span: &Range<usize>, at: usize) -> f64 {
        let old = span.start..at;
        let new = at..span.end;
        (self.mean(&new) - self.mean(&old)).powi(2) * (old.len() * new.len()) as f64 / span.len() as f64
    }

    fn best_split(&self, span: Range<usize>) -> Option<(usize, f64)> {
        let places = span.start + SHORTEST_LEVEL..(span.end + 1).saturating_sub(SHORTEST_LEVEL);
        places.map(|at| (at, self.gain(&span, at))).max_by(|one, other| one.1.total_cmp(&other.1))
    }

    /// Adds the end of each level that there may be.
    fn split(&self, whole: Range<usize>, noise: f64, bounds: &mut Vec<usize>) {
        let mut spans = vec![whole];
        while let Some(span) = spans.pop() {
            // A step and its undoing cancel over the whole span, so its parts are looked at too.
            let widths = (0..).map(|halvings| span.len() >> halvings).take_while(|&width| width >= 4 * SHORTEST_LEVEL);
            let parts = widths
                .flat_map(|width| (span.start..=span.end - width).step_by(width / 2).map(move |at| at..at + width));
            let splits = parts.skip(1).chain([span.clone()]).filter_map(|part| self.best_split(part));
            match splits.max_by(|one, other| one.1.total_cmp(&other.1)) {
                Some((at, gain)) if gain.sqrt() > noise * CANDIDATE_DISTANCE => {
                    spans.extend([at..span.end, span.start..at])
                }
                _ => bounds.push(span.end),
            }
        }
    }

    fn noise(&self, bounds: &[usize]) -> Noise {
        let explained =
            bounds.windows(2).map(|pair| self.mean(&(pair[0]..pair[1])).powi(2) * (pair[1] - pair[0]) as f64);
        let freedom = (self.logs.len() + self.outliers + 1 - bounds.len()) as f64;
        let variance =
            (self.squares - explained.sum::<f64>() + self.outliers as f64 * self.farthest.powi(2)) / freedom.max(1.0);
        Noise { deviation: variance.max(LEAST_NOISE.powi(2)).sqrt(), freedom }
    }

    /// The inner bound with the least evidence, if it has too little.
    fn weakest(&self, bounds: &[usize], sensitivity: Sensitivity) -> Option<usize> {
        let noise = self.noise(bounds);
        let student = noise.student()?;
        let surplus = |inner: usize| {
            let old = bounds[inner - 1]..bounds[inner];
            let new = bounds[inner]..bounds[inner + 1];
            let (short, long) = if old.len() < new.len() { (&old, &new) } else { (&new, &old) };
            // No single point may make the case, so the one that speaks most for it is left out.
            let level = self.mean(long);
            let sign = (self.mean(short) - self.mean(long)).signum();
            let steps = self.logs[short.clone()].iter().map(|log| (log - level) * sign);
            let step = (steps.clone().sum::<f64>() - steps.fold(f64::MIN, f64::max)) / (short.len() - 1) as f64;
            let distance = step / noise.error([old.len(), new.len()]);
            // Each check tries every length of the new level, and the short ones get most of the allowance.
            let weight = (QUICK_LEVEL / short.len() as f64).powi(3).min(1.0) / ALL_WEIGHTS;
            student.sf(distance) / (FALSE_ALARMS * OVERLAP * weight / CHECKS / sensitivity.histories as f64)
        };
        let all = (1..bounds.len() - 1).map(|inner| (inner, surplus(inner)));
        all.filter(|(_, surplus)| *surplus > 1.0).max_by(|one, other| one.1.total_cmp(&other.1)).map(|(inner, _)| inner)
    }

    /// Steps too small to report add up until they are not.
    fn changes(&self, spans: &[Range<usize>], noise: Noise, smallest: f64, all: &[f64]) -> Vec<ChangePoint> {
        let mut changes = Vec::new();
        let mut base = 0;
        for next in 1..spans.len() {
            if (self.mean(&spans[next]) - self.mean(&spans[next - 1])).abs() >= smallest {
                base = next - 1;
            }
            let old = &spans[base];
            let new = &spans[next];
            let step = self.mean(new) - self.mean(old);
            if step.abs() < smallest {
                continue;
            }
            let left = |later: &Range<usize>| (self.mean(later) - self.mean(old)) * step.signum();
            let first = self.doubt(&spans[base..], noise).0;
            let last = self.doubt(&spans[next - 1..], noise).1;
            // A point that fits neither level may be a change of its own, so the range takes it in.
            let fits = |at: &usize| !self.is_misfit[*at];
            let old_end = |before: usize| self.places[(0..before).rfind(fits).unwrap_or(0)];
            let new_start = |from: usize| self.places[(from..new.end).find(fits).unwrap_or(from)];
            let has_left = |place: &usize| (all[*place] - self.mean(old)) * step.signum() > self.farthest;
            // A dip that is too small to report undoes nothing, unless the history ends in it.
            let undoes = |later: usize| {
                let fall = left(&spans[later - 1]) - left(&spans[later]);
                left(&spans[later]) < smallest && (fall >= smallest || later == spans.len() - 1)
            };
            changes.push(ChangePoint {
                at: (old_end(new.start) + 1..new_start(new.start)).find(has_left).unwrap_or(new_start(new.start)),
                between: old_end(first)..=new_start(last),
                before: figure_of(self.mean(old)),
                after: figure_of(self.mean(new)),
                shift: noise.shift(step, [old.len(), new.len()], (1.0 - CONFIDENCE) / 2.0),
                is_undone: (next + 1..spans.len()).any(undoes),
            });
            base = next;
        }
        changes
    }

    /// The earliest and the latest point at which the second of these levels may start.
    fn doubt(&self, spans: &[Range<usize>], noise: Noise) -> (usize, usize) {
        let both = spans[0].start..spans[1].end;
        let at = spans[1].start;
        let least_gain = self.gain(&both, at) - PLACE_LIMIT * noise.deviation.powi(2);
        let mut likely = (both.start + 1..both.end).filter(|&place| self.gain(&both, place) >= least_gain);
        let first = likely.next().unwrap_or(at);
        (first, likely.next_back().unwrap_or(first))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of levels that last ten points each.
    fn changes(levels: &[f64]) -> Vec<(RangeInclusive<usize>, i64)> {
        let figures: Vec<f64> = (0..levels.len() * 10).map(|at| levels[at / 10] + (at % 3) as f64 / 20.0).collect();
        let found = Levels::of(&figures, Sensitivity { smallest_change: 0.02, histories: 1 }).changes;
        found.into_iter().map(|change| (change.between, (change.shift.size * 100.0).round() as i64)).collect()
    }

    #[test]
    fn small_steps_add_up_over_their_whole_range_but_are_not_blamed_for_a_large_one() {
        assert_eq!(changes(&[100.0, 101.5]), []);
        assert_eq!(changes(&[100.0, 101.5, 103.0]), [(9..=20, 3)]);
        assert_eq!(changes(&[100.0, 101.0, 111.0]), [(19..=20, 10)]);
    }

    /// Of levels with their lengths, under a wobble of this size.
    fn in_levels(levels: &[(f64, usize)], wobble: f64) -> Vec<ChangePoint> {
        let flat = levels.iter().flat_map(|&(level, length)| std::iter::repeat_n(level, length));
        let figures: Vec<f64> =
            flat.zip(0..).map(|(level, at)| level * (1.0 + wobble * f64::from(at % 3 - 1))).collect();
        Levels::of(&figures, Sensitivity { smallest_change: 0.02, histories: 1 }).changes
    }

    #[test]
    fn a_point_that_fits_no_level_hides_no_later_step() {
        let halfway = [(2.0, 20), (1.4, 1), (1.0, 20), (1.08, 10)];
        let flaky = [(1.0, 20), (2.0, 2), (1.0, 1), (2.0, 1), (1.0, 17), (1.08, 10)];
        for levels in [&halfway[..], &flaky] {
            assert_eq!(in_levels(levels, 0.01).last().map(|change| change.at), Some(41), "{levels:?}");
        }
    }

    #[test]
    fn the_first_point_to_leave_the_old_level_is_the_likeliest_cause() {
        for odd in [(1.1, 1), (1.1, 2), (2.4, 1)] {
            let first = in_levels(&[(1.0, 20), odd, (2.0, 10)], 0.005).remove(0);
            assert_eq!(first.at, 20, "{odd:?}");
            assert!(*first.between.start() < 20, "{odd:?}: {first:?}");
            assert!(*first.between.end() >= 20, "{odd:?}: {first:?}");
        }
    }

    #[test]
    fn a_small_dip_undoes_a_step_only_while_it_lasts() {
        let undone =
            |levels: &[f64]| in_levels(&Vec::from_iter(levels.iter().map(|&level| (level, 15))), 0.001)[0].is_undone;
        assert!(!undone(&[1.0, 1.03, 1.015, 1.033]));
        assert!(undone(&[1.0, 1.03, 1.015]));
        assert!(undone(&[1.0, 1.1, 1.0, 1.1]));
    }
}

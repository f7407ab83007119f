//! One load after another: those of a list, or a range that it finds.

use super::{Changes, Study, check_replies, forecast, set, time_words};
use crate::analysis::{Finding, Pace, SCOUT_STREAMS, Stay, Trial, requests_for, tidy};
use crate::error::{Result, counted, require};
use crate::report::{Curve, Measured, Repeats};
use crate::settings::{RepeatSettings, SweepSettings, Vary};

/// The range ends after two doublings in a row that each add less than this share to the throughput.
const LEAST_GAIN: f64 = 0.1;
/// Of the highest throughput that the scouts saw.
const RATE_SHARES: [f64; 7] = [0.2, 0.4, 0.6, 0.75, 0.9, 1.0, 1.2];
/// Scouts grow by this factor, until that adds less than the share below.
const SCOUT_STRIDE: f64 = 4.0;
const LEAST_SCOUT_GAIN: f64 = 0.25;
/// A point is as long as this many of the shortest probes for this attainment.
const POINT_LENGTH: u32 = 2;
const POINT_ATTAINMENT: f64 = 0.95;

struct Sweep<'a> {
    settings: &'a SweepSettings,
    repeats: &'a RepeatSettings,
    /// Unless flags size the points, tokpace does.
    sizes_points: bool,
    curve: Curve,
    stay: Option<Stay>,
}

impl Study<'_> {
    /// Without `sizes_points`, each point has as many prompts as `serve` would send.
    pub fn sweep(
        &mut self,
        settings: &SweepSettings,
        repeats: &RepeatSettings,
        vary: Option<Vary>,
        sizes_points: bool,
    ) -> Result<()> {
        let listed = settings.loads();
        let by_flags = if self.base.load.request_rate.0.is_finite() { Vary::Rate } else { Vary::Concurrency };
        let (asked, vary) = (vary, listed.as_ref().map(|(vary, _)| *vary).or(vary).unwrap_or(by_flags));
        require!(asked.is_none_or(|asked| asked == vary), "--vary names another load than the list does");
        require!(
            listed.is_some() || !self.base.was_given(vary.flag()),
            "--{} is what the sweep varies; give it a list such as 1,2,4, or leave it out",
            vary.flag()
        );
        require!(
            vary == Vary::Concurrency || settings.sweep_num_prompts_factor.is_none(),
            "--sweep-num-prompts-factor is for concurrencies"
        );
        let mut percents = [&settings.sweep_summary_percentiles, &self.base.metrics.metric_percentiles].map(Vec::clone);
        percents[0].sort_by(f64::total_cmp);
        let all = Vec::from_iter(percents.concat().iter().map(f64::to_string)).join(",");
        self.always.push(set("metric-percentiles", all));
        let percents = percents.into_iter().find(|percents| !percents.is_empty()).unwrap_or_default();
        let sizes_points = sizes_points && !self.base.was_given("num-prompts") && !self.base.was_given("duration");
        let curve = Curve { vary, points: Vec::new(), percents, cost_per_hour: settings.cost_per_hour };
        let mut sweep = Sweep { settings, repeats, sizes_points, curve, stay: None };
        match (listed, vary) {
            (Some((_, loads)), _) => self.sweep_list(&mut sweep, loads),
            (None, Vary::Concurrency) => self.sweep_doubling(&mut sweep),
            (None, Vary::Rate) => self.sweep_around_peak(&mut sweep),
        }
    }

    fn point_changes(&self, sweep: &Sweep, load: f64) -> Changes {
        let pace = if sweep.curve.vary == Vary::Rate { Pace::Even } else { Pace::Closed };
        let own = (sweep.sizes_points && load.is_finite())
            .then(|| requests_for(Trial { load, length: POINT_LENGTH }, POINT_ATTAINMENT, pace, sweep.stay));
        self.at_load(
            sweep.curve.vary,
            load,
            sweep.settings.sweep_num_prompts_factor.map(|factor| factor * load as u64).or(own),
        )
    }

    fn points_forecast(&self, sweep: &Sweep, loads: &[f64]) -> Result<String> {
        let runs = loads
            .iter()
            .map(|&load| self.base.changed(&self.point_changes(sweep, load)))
            .collect::<Result<Vec<_>>>()?;
        Ok(forecast(runs.iter().map(|run| (run, sweep.repeats.most_runs()))))
    }

    fn sweep_list(&mut self, sweep: &mut Sweep, mut loads: Vec<f64>) -> Result<()> {
        let above: Vec<_> = loads
            .extract_if(.., |load| self.limits.max_load.is_some_and(|most| *load > most))
            .map(|load| load.to_string())
            .collect();
        require!(!loads.is_empty(), "every load of the list is above --max-load");
        self.remarks
            .extend((!above.is_empty()).then(|| format!("Left out, as above --max-load: {}.", above.join(", "))));
        if !self.announce(&format!("{}: {}.", counted(loads.len(), "point"), self.points_forecast(sweep, &loads)?))? {
            return Ok(());
        }
        let highest = self.base.changed(&self.point_changes(sweep, loads[loads.len() - 1]))?;
        self.rehearse(&[highest])?;
        for load in loads {
            if self.point(sweep, load)?.is_none() {
                break;
            }
        }
        Ok(())
    }

    fn sweep_doubling(&mut self, sweep: &mut Sweep) -> Result<()> {
        let ceiling = self.ceiling(Vary::Concurrency);
        let loads =
            Vec::from_iter(std::iter::successors(Some(1.0), |&load| (load < ceiling).then(|| ceiling.min(load * 2.0))));
        let time = self.points_forecast(sweep, &loads)?;
        let words = format!(
            "Doubling the concurrency until throughput stops growing, to {ceiling} at most. All the way takes {time}."
        );
        if !self.announce(&words)? {
            return Ok(());
        }
        self.rehearse_any(Vary::Concurrency)?;
        let (mut most, mut flat) = (0.0, 0);
        for load in loads {
            let Some(run) = self.point(sweep, load)? else { return Ok(()) };
            let served = run.figure("total_token_throughput").or(run.figure("request_throughput")).unwrap_or(0.0);
            (flat, most) = (if served < most * (1.0 + LEAST_GAIN) { flat + 1 } else { 0 }, served.max(most));
            if flat == 2 || run.standing.finding != Finding::KeptUp {
                return Ok(());
            }
        }
        self.remarks
            .push(format!("It stopped at the ceiling of {ceiling} (--max-load, or this machine's open files)."));
        Ok(())
    }

    fn sweep_around_peak(&mut self, sweep: &mut Sweep) -> Result<()> {
        let (ceiling, loads) = (self.ceiling(Vary::Rate), RATE_SHARES.map(|share| share * 10.0));
        let time = self.points_forecast(sweep, &loads)?;
        let words = format!(
            "Scouting for the highest throughput, then {} rates around it, to {ceiling} at most. If that is 10 req/s: {time}.",
            loads.len()
        );
        if !self.announce(&words)? {
            return Ok(());
        }
        self.rehearse_any(Vary::Rate)?;
        let (mut streams, mut peak) = (SCOUT_STREAMS / SCOUT_STRIDE, 0.0);
        loop {
            let Some(scout) = self.scout(streams, None)? else { return Ok(()) };
            let served = scout.figure("request_throughput").unwrap_or(0.0);
            if peak == 0.0 {
                check_replies(&scout)?;
            }
            let is_last = served < peak * (1.0 + LEAST_SCOUT_GAIN)
                || served >= ceiling
                || scout.standing.finding > Finding::QueueGrew;
            (peak, streams) = (served.max(peak), streams * SCOUT_STRIDE);
            if is_last || streams > super::USUAL_CEILING {
                break;
            }
        }
        let peak = if peak > 0.0 { peak } else { 1.0 }.min(ceiling);
        let mut loads = Vec::from(RATE_SHARES.map(|share| tidy(peak * share, false).min(ceiling)));
        loads.dedup();
        self.observer.step(&format!("The rates take {}.", self.points_forecast(sweep, &loads)?));
        for load in loads {
            if self.point(sweep, load)?.is_none_or(|run| run.standing.finding > Finding::TooShort) {
                break;
            }
        }
        Ok(())
    }

    /// Returns its last run, unless the study has ended.
    fn point(&mut self, sweep: &mut Sweep, load: f64) -> Result<Option<Measured>> {
        let (changes, place) = (self.point_changes(sweep, load), sweep.curve.points.len());
        sweep.curve.points.push((load, Repeats::new(sweep.repeats)));
        let mut is_second_try = false;
        while !sweep.curve.points[place].1.are_enough() {
            let repeat = sweep.repeats.are_asked().then(|| sweep.curve.points[place].1.runs.len() as u32 + 1);
            let mut order = self.order(changes.clone(), Some((sweep.curve.vary, load)), repeat)?;
            order.words.extend(repeat.map(|number| format!(", run {number}")));
            order.words.extend(order.settings.schedule_s().map(|seconds| format!(", for {}", time_words(seconds))));
            let Some(run) = self.run(order)? else { return Ok(None) };
            // Trouble that comes a second time is the load's doing.
            if let Some(upset) = run.upset.filter(|_| !std::mem::replace(&mut is_second_try, true)) {
                let load = sweep.curve.vary.words(load);
                self.remarks.push(format!("A run at {load} failed while the server {upset}, and was made again."));
                let _ = run.path.map(|path| std::fs::rename(&path, path.with_added_extension("cut")));
                continue;
            }
            let replied = if self.conclusion.is_none() { check_replies(&run) } else { Ok(()) };
            let added = sweep.curve.points[place].1.add(run);
            self.save(sweep.curve.conclusion()).and(added).and(replied)?;
        }
        let last = sweep.curve.points[place].1.runs.last().cloned();
        let kept_up = last.as_ref().filter(|run| run.standing.finding == Finding::KeptUp);
        sweep.stay = kept_up
            .and_then(|run| run.figure("mean_e2el_ms"))
            .map(|ms| Stay { load, seconds: ms / 1e3 })
            .or(sweep.stay);
        Ok(last)
    }
}

//! Makes the probes that the search asks for.

use super::{Changes, Study, check_replies, set, time_words};
use crate::analysis::{
    FIRST_STREAMS, Finding, MOST_PROBES, Pace, Probe, SCOUT_STREAMS, Search, Stay, Trial, is_idle, pace_of,
    requests_for,
};
use crate::error::{Result, require};
use crate::report::{Capacity, Measured};
use crate::settings::{CapacityFlags, Settings, Vary};

/// After this many failed rates and no pass, it tries one request at a time, since low rates take long to probe.
const FAILURES_BEFORE_ALONE: usize = 2;
const REQUESTS_ALONE: u64 = 40;
/// That run settles it with this many times the allowed misses, and as many at least.
const HOPELESS_EXCESS: f64 = 3.0;
const LOWEST_RATE: f64 = 0.01;

impl Study<'_> {
    pub fn capacity(&mut self, flags: &CapacityFlags) -> Result<()> {
        let (vary, attainment) = (flags.vary, flags.attainment);
        require!(!self.base.metrics.goodput.is_empty(), "capacity needs the SLO, such as --goodput ttft:500 tpot:50");
        let percents = self.base.metrics.metric_percentiles.iter().copied().chain([(attainment * 1e8).round() / 1e6]);
        let mut changes =
            vec![set("metric-percentiles", Vec::from_iter(percents.map(|percent| percent.to_string())).join(","))];
        // A failed request is a miss like any other.
        changes
            .extend((!self.base.was_given("max-error-rate")).then(|| set("max-error-rate", 1.0 - attainment + 1e-9)));
        self.always = changes;
        let (ceiling, pace) =
            (self.ceiling(vary), pace_of(&self.base.changed(&self.at_load(vary, 1.0, Some(1)))?.load));
        let mut search = Search {
            tolerance: flags.tolerance,
            confirmations: flags.confirmations,
            ..Search::new(FIRST_STREAMS, ceiling, pace)
        };
        let usual = if vary == Vary::Rate { 10.0 } else { FIRST_STREAMS }.min(ceiling);
        let times = [1.0, 10.0].map(|seconds| self.search_time(&search, flags, pace, Stay { load: usual, seconds }));
        let words = format!(
            "Up to {MOST_PROBES} probes, of no more than {}. If the answer is {}: about {} where a reply takes 1 s, and {} where it takes 10 s.",
            vary.words(ceiling),
            vary.words(usual),
            times[0],
            times[1]
        );
        if !self.announce(&words)? {
            return Ok(());
        }
        self.rehearse_any(vary)?;
        let cap = self.base.load.max_concurrency.filter(|_| vary == Vary::Rate);
        self.remarks.extend(
            cap.map(|cap| format!("This is with at most {cap} in flight: --max-concurrency may be the limit.")),
        );
        match (vary, self.base.load.request_rate.0) {
            (Vary::Concurrency, _) => {
                search.start = self.base.load.max_concurrency.map_or(FIRST_STREAMS, |cap| cap as f64)
            }
            (Vary::Rate, f64::INFINITY) => {
                let Some(scout) = self.scout(SCOUT_STREAMS, None)? else { return Ok(()) };
                check_replies(&scout)?;
                search.start = scout.figure("request_throughput").filter(|&rate| rate > 0.0).unwrap_or(1.0);
                let stay = Stay { load: search.start, seconds: scout.figure("mean_e2el_ms").unwrap_or(0.0) / 1e3 };
                self.observer.step(&format!(
                    "At this server's pace, it may take about {}.",
                    self.search_time(&search, flags, pace, stay)
                ));
            }
            (Vary::Rate, given) => search.start = given,
        }
        let (goodput, is_ceiling_the_clients) =
            (self.base.metrics.goodput.clone(), ceiling < self.limits.max_load.unwrap_or(super::USUAL_CEILING).floor());
        let cost_per_hour = flags.cost_per_hour;
        self.probe_all(
            Capacity {
                vary,
                goodput,
                attainment,
                cost_per_hour,
                search,
                probes: Vec::new(),
                is_ceiling_the_clients,
                hopeless: None,
            },
            flags,
            pace,
        )
    }

    /// Of a usual search: eight short probes, and the long ones that confirm and bracket.
    fn search_time(&self, search: &Search, flags: &CapacityFlags, pace: Pace, stay: Stay) -> String {
        let lengths = if search.is_random { 20 + 4 * search.longest } else { 8 + search.longest };
        let changes = self.probe_changes(flags, pace, Trial { load: stay.load, length: lengths }, Some(stay));
        let seconds = |run: Settings| run.schedule_s().unwrap_or(super::waves(&run) * stay.seconds);
        time_words(self.base.changed(&changes).map_or(0.0, seconds))
    }

    /// `--num-prompts` or `--duration` is the length of the shortest probe.
    fn probe_changes(&self, flags: &CapacityFlags, pace: Pace, trial: Trial, stay: Option<Stay>) -> Changes {
        let (given, length) = (&self.base.load, f64::from(trial.length));
        let count = match (self.base.arrivals().filter(|_| self.base.was_given("num-prompts")), given.duration) {
            // With fewer, the load would never be there.
            (Some(count), _) if pace == Pace::Closed => (count as f64).max(2.0 * trial.load) * length,
            (Some(count), _) => count as f64 * length,
            (None, Some(time)) if pace == Pace::Closed => {
                return [
                    self.at_load(flags.vary, trial.load, None),
                    vec![set("duration", time.0.as_secs_f64() * length)],
                ]
                .concat();
            }
            (None, Some(time)) => (time.0.as_secs_f64() * trial.load).ceil().max(2.0) * length,
            (None, None) => requests_for(trial, flags.attainment, pace, stay) as f64,
        };
        self.at_load(flags.vary, trial.load, Some(count as u64))
    }

    /// The time that is left is better spent on a shorter probe than on none.
    fn within_budget(&self, flags: &CapacityFlags, pace: Pace, asked: Trial, stay: Option<Stay>) -> Trial {
        let fits = |trial: &Trial| {
            self.base.changed(&self.probe_changes(flags, pace, *trial, stay)).is_ok_and(|run| self.has_time_for(&run))
        };
        (1..=asked.length).rev().map(|length| Trial { length, ..asked }).find(fits).unwrap_or(asked)
    }

    fn probe_all(&mut self, mut found: Capacity, flags: &CapacityFlags, pace: Pace) -> Result<()> {
        let (mut stay, mut shortest_s) = (None, f64::INFINITY);
        while let Some(trial) = found.search.next().filter(|_| found.hopeless.is_none()) {
            if found.probes.len() == MOST_PROBES {
                self.remarks.push(format!(
                    "The search gave up after {MOST_PROBES} probes: the server is too erratic, or --tolerance too fine."
                ));
                break;
            }
            let (number, asked) = (found.probes.len() as u32 + 1, trial);
            let trial = self.within_budget(flags, pace, asked, stay);
            let mut order =
                self.order(self.probe_changes(flags, pace, trial, stay), Some((flags.vary, trial.load)), Some(number))?;
            order.attainment = Some(flags.attainment);
            order.words.extend(order.settings.load.num_prompts.map(|count| format!(", {count} prompts")));
            order.words.extend(order.settings.schedule_s().map(|seconds| format!(", for {}", time_words(seconds))));
            let Some(run) = self.run(order)? else { break };
            let (passed, seconds) =
                (run.standing.finding == Finding::KeptUp, |name| run.figure(name).map(|ms| ms / 1e3));
            stay =
                seconds("mean_e2el_ms").filter(|_| passed).map(|seconds| Stay { load: trial.load, seconds }).or(stay);
            shortest_s = seconds("median_e2el_ms").map_or(shortest_s, |seconds| seconds.min(shortest_s));
            let was_idle = pace != Pace::Closed && (is_idle(trial.load, shortest_s) || trial.load < LOWEST_RATE);
            found.search.probes.push(Probe {
                trial,
                passed,
                is_sure: run.standing.is_sure,
                was_idle,
                was_upset: run.upset.is_some(),
            });
            let replied = if shortest_s.is_infinite() && number > 1 { check_replies(&run) } else { Ok(()) };
            found.probes.push(run);
            self.save(found.conclusion()).and(replied)?;
            if trial != asked {
                self.is_out_of_time = true;
                break;
            } else if pace != Pace::Closed
                && found.search.decides(found.probes.len() - 1)
                && (0..found.probes.len()).filter(|&place| found.search.decides(place)).count() == FAILURES_BEFORE_ALONE
                && found.search.answer().best.is_none()
            {
                found.hopeless =
                    self.scout(1.0, Some(REQUESTS_ALONE))?.filter(|alone| is_hopeless(alone, flags.attainment));
                self.save(found.conclusion())?;
            }
        }
        Ok(())
    }
}

fn is_hopeless(alone: &Measured, attainment: f64) -> bool {
    let completed = alone.figure("completed").unwrap_or(0.0);
    // A lower rate may well get past a rate limit that lets some through, or spare the client.
    let may_ease = [Finding::RateLimited, Finding::ClientLimit].contains(&alone.standing.finding) && completed > 0.0;
    let most_misses = (HOPELESS_EXCESS * (1.0 - attainment)).clamp(HOPELESS_EXCESS / REQUESTS_ALONE as f64, 0.9);
    !may_ease && 1.0 - alone.standing.attained >= most_misses
}

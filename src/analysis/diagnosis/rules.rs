//! From the evidence to one limit. A queue forms behind each, so the rules ask what the engine did while requests waited.

use super::admissions::cause_of_queue;
use super::gauges::{Gauges, Queue, leaves_no_room};
use super::limit::{Cause, Diagnosis, Limit, TtftSplit};
use super::neighbours::Neighbours;
use super::pace::Pace;
use super::replicas::{uneven_engines, uneven_servers};
use super::split::mean_ms;
use super::timeline::{Requests, Timeline};
use crate::analysis::cache::reusable_tokens;
use crate::analysis::load_response::is_client_busy;
use crate::analysis::metric::Latency;
use crate::analysis::summary::Summary;
use crate::record::{FailureKind, Nanos, Run, ServerLog};
use crate::settings::{Engine, RunSpec};
use crate::words::rounded;

/// Shares of a request's time. A cause with the first comes before the engine's, and one with the second after them.
const MUCH: f64 = 0.35;
const SOME: f64 = 0.08;
/// A smaller cause must also be this share of the TTFT, and this long.
const MOST_OF_TTFT: f64 = 0.5;
const NOTICEABLE_MS: f64 = 20.0;
/// A shorter queue, as a share of a request's time, is no limit.
const SHORT_QUEUE: f64 = 0.03;
/// Nor is a load that makes a request take less than so many times as long.
const SLOWED: f64 = 1.5;
/// Where over this share of the requests missed `--goodput`, the two after it hold instead.
const MISSED_SLO: f64 = 0.01;
const SHORTEST_QUEUE: f64 = 0.001;
const BARELY_SLOWED: f64 = 1.1;
/// Requests are kept out if the engine decoded for this share of their wait.
const KEPT_OUT: f64 = 0.35;
/// With less of the busy time in what a step costs by itself, a larger batch would gain little.
const LITTLE_TO_SPREAD: f64 = 0.25;
const ALWAYS_CHUNKING: f64 = 0.7;
/// A batch is at its limit if it has this share of the most that it ever had.
const FULL_BATCH: f64 = 0.8;
/// Shares of the requests, or of the pairs of streams.
const PREEMPTED: f64 = 0.02;
const REFUSED: f64 = 0.05;
const AT_OTHER_PACES: f64 = 0.2;
/// Up to so many streams are taken to cost about what one does, if the run does not show it, and unless so much of
/// a step may be arithmetic, as on a CPU.
const FEW_STREAMS: f64 = 8.0;
const MUCH_ARITHMETIC: f64 = 0.25;
/// Metrics that count fewer tokens than this share of ours are not of the whole run.
const COVERED: f64 = 0.9;

struct Evidence<'a> {
    run: &'a Run,
    summary: &'a Summary,
    settings: &'a RunSpec,
    engine: Option<Engine>,
    /// Empty unless its metrics are of this run.
    log: &'a ServerLog,
    gauges: Option<Gauges>,
    /// Of the whole run.
    timeline: &'a Timeline,
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

impl Diagnosis {
    pub fn of(run: &Run, summary: &Summary, settings: &RunSpec, engine: Option<Engine>) -> Self {
        let all = Requests { records: &run.records, target: None };
        let is_streamed = summary.latencies.contains_key(&Latency::Ttft);
        let paces = paces_by_server(run, is_streamed);
        let slowest = paces.iter().max_by(|one, other| one.1.e2el.total_cmp(&other.1.e2el));
        let target = slowest.and_then(|(name, _)| run.facts.servers.iter().position(|server| server == *name));
        let of_all = (is_streamed && slowest.is_none()).then(|| Pace::of(all)).flatten();
        let own_timeline;
        let timeline = match &of_all {
            Some(pace) => &pace.timeline,
            None => {
                own_timeline = Timeline::of(all);
                &own_timeline
            }
        };
        let pace = of_all.as_ref().or(slowest.map(|(_, pace)| pace));

        let no_log = ServerLog::default();
        let counted = run.facts.server.generated_tokens.filter(|_| summary.inputs.is_none());
        let has_metrics = !run.facts.server.sources.is_empty()
            && run.facts.server.broken_by.is_none()
            && counted.is_none_or(|counted| counted as f64 >= summary.output.total as f64 * COVERED);
        let log = if has_metrics { &run.facts.server } else { &no_log };
        let gauges = has_metrics.then(|| Gauges::of(run, timeline));
        let evidence = Evidence { run, summary, settings, engine, log, gauges, timeline };

        let uneven = || uneven_servers(&paces).or_else(|| evidence.uneven_engines());
        let (limit, words) = (evidence.before_the_engine())
            .or_else(|| Some((Limit::UnevenReplicas, uneven()?)))
            .or_else(|| evidence.preemptions())
            .or_else(|| Some(evidence.by_token_times(Requests { target, ..all }, pace?)))
            .unwrap_or_else(|| evidence.without_token_times());
        let ttft = summary.latencies.get(&Latency::Ttft).zip(pace).map(|(times, pace)| {
            TtftSplit::of(times.mean_ms, summary.completed, pace, log, evidence.outside_by_gauges_ms())
        });
        Self { limit, evidence: words, advice: limit.advice(engine, has_metrics).map(String::from), ttft }
    }
}

/// Empty with only one.
fn paces_by_server(run: &Run, is_streamed: bool) -> Vec<(&String, Pace)> {
    let servers = run.facts.servers.iter().enumerate().filter(|_| is_streamed && run.facts.servers.len() > 1);
    let pace = |target| Pace::of(Requests { records: &run.records, target: Some(target) });
    servers.filter_map(|(target, name)| Some((name, pace(target)?))).collect()
}

impl Evidence<'_> {
    fn mean_ms(&self, latency: Latency) -> f64 {
        self.summary.latencies.get(&latency).map_or(0.0, |times| times.mean_ms)
    }

    fn failed_share(&self, kind: FailureKind) -> f64 {
        self.summary.failures.get(&kind).map_or(0.0, |group| group.count as f64 / self.run.records.len() as f64)
    }

    fn has_missed_slo(&self) -> bool {
        self.summary
            .good_requests
            .is_some_and(|good| (good as f64) < self.summary.completed as f64 * (1.0 - MISSED_SLO))
    }

    /// Whether a cause that takes so long of each request is worth naming, where nothing else limits the run.
    fn is_noticeable(&self, ms: f64) -> bool {
        ms >= NOTICEABLE_MS.max(self.mean_ms(Latency::Ttft) * MOST_OF_TTFT).max(self.mean_ms(Latency::E2el) * SOME)
    }

    fn before_the_engine(&self) -> Option<Cause> {
        let e2el_ms = self.mean_ms(Latency::E2el);
        let lag_ms = self.mean_ms(Latency::ClientLag);
        let refused = self.failed_share(FailureKind::RateLimited);
        match () {
            () if self.failed_share(FailureKind::ClientResources) > 0.0 => {
                Some((Limit::Client, "the client ran out of files, ports or memory".into()))
            }
            () if is_client_busy(&self.run.facts.client) => {
                Some((Limit::Client, "one of the client's event loops was busy nearly all the time".into()))
            }
            () if lag_ms > NOTICEABLE_MS.max((e2el_ms + lag_ms) * MUCH) => {
                Some((Limit::Client, format!("the client sent its requests {} ms late on average", rounded(lag_ms))))
            }
            () if refused >= REFUSED => Some((
                Limit::OutsideEngine,
                format!("a rate limit (429) turned {} of the requests away", percent(refused)),
            )),
            () => self.outside(|ms| ms >= NOTICEABLE_MS.max(e2el_ms * MUCH)),
        }
    }

    fn outside(&self, matters: impl Fn(f64) -> bool) -> Option<Cause> {
        let beyond = |latency, times| Some(self.mean_ms(latency) - mean_ms(times, self.summary.completed)?);
        let queue_and_prefill =
            || Some(beyond(Latency::Ttft, self.log.queue)? - mean_ms(self.log.prefill, self.summary.completed)?);
        let by_histograms =
            beyond(Latency::E2el, self.log.e2el).or(beyond(Latency::Ttft, self.log.ttft)).or_else(queue_and_prefill);
        let ms = by_histograms.or_else(|| self.outside_by_gauges_ms()).filter(|&ms| matters(ms))?;
        let whole = rounded(self.mean_ms(Latency::E2el));
        Some((Limit::OutsideEngine, format!("of a request's {whole} ms, {} passed outside the engine", rounded(ms))))
    }

    /// Engines with histograms update their gauges too seldom for this.
    fn outside_by_gauges_ms(&self) -> Option<f64> {
        let gauges = self.gauges.as_ref().filter(|_| self.log.ttft.or(self.log.e2el).is_none())?;
        let share = gauges.unknown_share(self.timeline).filter(|&share| share >= 2.0 * SOME)?;
        let has_tokens = self.summary.latencies.contains_key(&Latency::Ttft);
        Some((share * self.mean_ms(Latency::E2el)).min(if has_tokens { self.mean_ms(Latency::Ttft) } else { f64::MAX }))
    }

    fn uneven_engines(&self) -> Option<String> {
        uneven_engines(&self.log.replicas).filter(|_| !self.summary.cache.is_disaggregated)
    }

    fn preemptions(&self) -> Option<Cause> {
        let requests = self.run.records.len();
        let count = self.log.preemptions.filter(|&count| count as f64 >= (requests as f64 * PREEMPTED).max(1.0))?;
        Some((
            Limit::KvCache,
            format!("the engine ran out of KV cache, and set a request aside {count} times in {requests} requests"),
        ))
    }

    fn full_cache(&self) -> Option<Cause> {
        let queue = self.gauges.as_ref()?.queue().filter(|queue| queue.is_cache_full)?;
        let used = queue.kv_cache_percent?;
        let words =
            format!("{:.1} requests waited while {:.1} took {used:.0}% of the KV cache", queue.waiting, queue.running);
        Some((Limit::KvCache, words))
    }

    fn without_token_times(&self) -> Cause {
        let queue = self.gauges.as_ref().and_then(Gauges::queue).filter(|_| self.summary.inputs.is_some());
        let of_inputs =
            queue.map(|queue| (Limit::Prefill, format!("{:.1} requests waited for others' inputs", queue.waiting)));
        let lack = match self.summary.completed {
            0 | 1 => "too few requests succeeded",
            _ => "replies that are not streamed do not show where the time went",
        };
        self.full_cache().or(of_inputs).unwrap_or((Limit::Unknown, lack.into()))
    }

    fn by_token_times(&self, requests: Requests, pace: &Pace) -> Cause {
        let (short_queue, slowed) =
            if self.has_missed_slo() { (SHORTEST_QUEUE, BARELY_SLOWED) } else { (SHORT_QUEUE, SLOWED) };
        let has_queue = pace.overdue >= pace.e2el * short_queue;
        let is_kept_out = pace.passed_over >= (pace.e2el * short_queue).max(pace.overdue * KEPT_OUT);
        if let Some(cause) = self.full_cache().filter(|_| has_queue).or_else(|| self.by_neighbours(requests, has_queue))
        {
            return cause;
        }
        let is_chunking = has_queue && pace.chunking_share >= ALWAYS_CHUNKING;
        if is_kept_out && !is_chunking && pace.fixed_share() >= LITTLE_TO_SPREAD {
            let cause = self.cache_misses(pace, |share| share >= MUCH).unwrap_or_else(|| self.kept_out(requests, pace));
            // A short wait with no known cause must not hide a plain one.
            if cause.0.is_named() || pace.passed_over >= pace.e2el * SHORT_QUEUE || pace.slowdown() < SLOWED {
                return cause;
            }
        }
        if pace.slowdown() < slowed {
            return self.with_room(pace);
        } else if pace.prefill_share < pace.batch_share && !is_chunking {
            let [step, lone] = [pace.step, pace.lone_step].map(|seconds| rounded(seconds * 1e3));
            let words =
                format!("a step took {step} ms with {:.0} streams in it, against {lone} ms for one", pace.streams);
            return (
                Limit::Decode,
                format!("{words}, and decoding took {} of the time", percent(1.0 - pace.prefill_share)),
            );
        }
        let share = if is_chunking { pace.prefill_share.max(pace.chunking_share) } else { pace.prefill_share };
        let words = format!(
            "the engine was at prompts for {} of the time, and a request took {:.1} times as long as alone",
            percent(share),
            pace.slowdown()
        );
        self.cache_misses(pace, |avoidable| avoidable >= pace.prefill_share * MUCH).unwrap_or((Limit::Prefill, words))
    }

    /// For what the metrics cannot show.
    fn by_neighbours(&self, requests: Requests, has_queue: bool) -> Option<Cause> {
        let found = Neighbours::of(requests);
        let is_one_engine = found.share(found.apart) < AT_OTHER_PACES;
        if self.log.preemptions.is_none()
            && has_queue
            && is_one_engine
            && found.paused > 1
            && found.share(found.paused) >= PREEMPTED
        {
            return Some((
                Limit::KvCache,
                format!("{} replies paused while others went on, as preempted ones do", found.paused),
            ));
        }
        (found.uneven > 2 && found.share(found.uneven) >= AT_OTHER_PACES).then(|| {
            let share = percent(found.share(found.uneven));
            (
                Limit::UnevenReplicas,
                format!("of streams that ran side by side, {share} went at unlike paces, as on unlike engines"),
            )
        })
    }

    /// Requests waited, although the engine had time for their prompts.
    fn kept_out(&self, requests: Requests, pace: &Pace) -> Cause {
        let Some(gauges) = &self.gauges else { return cause_of_queue(requests, pace) };
        let waited_ms = rounded(pace.passed_over * 1e3);
        if let Some(cause) = self.outside(|ms| ms >= pace.passed_over * 1e3 * MOST_OF_TTFT) {
            return cause;
        }
        let is_timed = mean_ms(self.log.ttft, self.summary.completed).is_some();
        let unknown = gauges.unknown_share_of_overdue(self.timeline, Nanos::from_secs(pace.usual_ttft));
        if !is_timed && unknown > Some(FULL_BATCH) {
            return (
                Limit::OutsideEngine,
                format!("requests waited {waited_ms} ms on average before the engine knew of them"),
            );
        }
        // llama.cpp has no gauge of its KV cache, and never holds a request back for it.
        let has_room = |queue: &Queue| queue.kv_cache_percent.is_some() || self.engine == Some(Engine::LlamaCpp);
        match gauges.queue().filter(|queue| has_room(queue) && queue.running >= queue.most_running * FULL_BATCH) {
            Some(queue) => {
                let room =
                    queue.kv_cache_percent.map(|used| format!(", in {used:.0}% of the KV cache")).unwrap_or_default();
                let most = queue.most_running;
                (
                    Limit::Slots,
                    format!("requests waited {waited_ms} ms on average while no more than {most} ran at once{room}"),
                )
            }
            None => match cause_of_queue(requests, pace) {
                unknown @ (Limit::Unknown, _) => self.reserved_cache().unwrap_or(unknown),
                cause => cause,
            },
        }
    }

    /// SGLang keeps room for the rest of each reply, which its gauge does not count. On average, half of a reply is to come.
    fn reserved_cache(&self) -> Option<Cause> {
        let queue = self.gauges.as_ref()?.queue()?;
        let [input, output] = [self.summary.input, self.summary.output].map(|lengths| lengths.total as f64);
        let used = queue.kv_cache_percent?;
        let words = format!(
            "{:.1} requests waited while {:.1} took {used:.0}% of the KV cache, and needed the rest for their replies",
            queue.waiting, queue.running
        );
        leaves_no_room(used * (input + output) / (input + output / 2.0), queue.running)
            .then_some((Limit::KvCache, words))
    }

    /// `matters` gets the share of the busy time that went to prompt tokens which a cache could have had.
    fn cache_misses(&self, pace: &Pace, matters: impl Fn(f64) -> bool) -> Option<Cause> {
        let input = self.summary.input.total as f64;
        let reusable = reusable_tokens(&self.run.records, self.settings) as f64;
        // SGLang makes its counter of hits only with the first of them.
        let has_had_none = self.engine == Some(Engine::Sglang) && self.log.prompt_tokens.is_some();
        let hits = self.summary.cache.tokens().or(has_had_none.then_some(0)).map(|hits| hits as f64);
        let missed = reusable - hits.unwrap_or(0.0);
        let avoidable = pace.prefill_share * missed / (input - hits.unwrap_or(0.0)).max(1.0);
        let could = format!("{} of the prompt tokens could have come from a cache", percent(reusable / input));
        (missed > 0.0 && matters(avoidable)).then(|| match hits {
            Some(hits) => (
                Limit::CacheMisses,
                format!("{could}, and {} did; the rest took {} of the time", percent(hits / input), percent(avoidable)),
            ),
            None => (Limit::Unknown, format!("{could}, and the server does not say how many did")),
        })
    }

    /// The load hardly slowed a request.
    fn with_room(&self, pace: &Pace) -> Cause {
        let held_ms = self.mean_ms(Latency::CapWait);
        if held_ms >= pace.e2el * 1e3 * MUCH {
            return (
                Limit::Client,
                format!("--max-concurrency held requests back for {} ms on average", rounded(held_ms)),
            );
        }
        let is_notable = |avoidable: f64| self.is_noticeable(pace.idle_ttft * 1e3 * avoidable / pace.prefill_share);
        if let Some(cause) = self.outside(|ms| self.is_noticeable(ms)).or_else(|| self.cache_misses(pace, is_notable)) {
            return cause;
        }
        let is_slow_to_start =
            self.is_noticeable(pace.ttft * 1e3) && pace.ttft > pace.e2el * 2.0 * SOME + 3.0 * pace.step;
        if self.gauges.is_none() && is_slow_to_start {
            return (
                Limit::Unknown,
                format!(
                    "the first token took {} ms with no queue, which may be prefill or the way there",
                    rounded(pace.ttft * 1e3)
                ),
            );
        } else if !pace.has_seen_lone_step && (pace.streams > FEW_STREAMS || pace.arithmetic_share >= MUCH_ARITHMETIC) {
            return (
                Limit::Unknown,
                format!(
                    "{:.0} streams went in step throughout, so what one alone would take is not known",
                    pace.streams
                ),
            );
        }
        (Limit::None, format!("a request took {:.1} times as long as it would alone", pace.slowdown().max(1.0)))
    }
}

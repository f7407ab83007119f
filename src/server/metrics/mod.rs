//! The engines' `/metrics`: counters as their rise over the run, and gauges as samples.

mod names;
mod prometheus;

use super::call;
use super::sampling::Meter;
use super::sampling::NewestSample;
use crate::error::{Error, Result};
use crate::net::Route;
use crate::record::{Break, Nanos, Observed, ReplicaLoad, ServerLog, ServerSample, Speculation};
use crate::settings::RunSpec;
use crate::sys;
use names::*;
use prometheus::Scrape;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(3);
/// Some engines count a request a moment after its last token.
const SETTLING_PAUSES_MS: [u64; 4] = [20, 80, 200, 700];
/// Enough to come round to the first worker of a router again, or to meet two that differ.
const MOST_FURTHER_READINGS: usize = 16;

/// Where metrics are read.
pub struct MetricsSources {
    routes: Arc<[Route]>,
    were_named: bool,
}

pub struct ServerMeter {
    sources: MetricsSources,
    /// One for each source.
    first: Vec<Scrape>,
    last: Vec<Scrape>,
    /// A reading has failed since the last, which would so give counts that are too low.
    is_behind: bool,
    samples: Vec<ServerSample>,
    newest: NewestSample,
    /// For each engine, the sums of those samples.
    replicas: Vec<ReplicaLoad>,
    broken_by: Option<Break>,
}

impl MetricsSources {
    pub fn new(settings: &RunSpec, servers: &Arc<[Route]>) -> Result<Self> {
        let named = settings.watch.metrics_url.iter().map(|url| Route::beside(servers, &url.0, &settings.target));
        let named = named.collect::<Result<Vec<_>>>()?;
        let were_named = !named.is_empty();
        Ok(Self { routes: if were_named { named.into() } else { servers.clone() }, were_named })
    }

    /// Takes the first reading. A server need have no metrics, but a URL that was named must.
    pub fn meter(self) -> Result<Option<ServerMeter>> {
        match self.scrape() {
            Ok(first) => Ok(Some(ServerMeter::new(self, first))),
            Err(why) if self.were_named => Err(Error::failed(format!("--metrics-url {why}"))),
            Err(_) => Ok(None),
        }
    }

    /// Whether requests are running or waiting. `None` if the server does not say.
    pub fn is_busy(&self) -> Option<bool> {
        let scrapes = self.scrape().ok()?;
        Some(running(&scrapes)? + waiting(&scrapes).unwrap_or(0.0) > 0.0)
    }

    /// Each once, however often it was given.
    fn places(&self) -> Vec<(&Route, String)> {
        let mut places: Vec<(&Route, String)> = Vec::new();
        for route in self.routes.iter() {
            let whole_path = Some(route.server_path("")).filter(|path| self.were_named && !path.is_empty());
            let path = whole_path.unwrap_or_else(|| route.server_path("/metrics"));
            let is_same_host = |other: &Route| {
                other.shown_at("") == route.shown_at("")
                    || other.local_address().is_some_and(|at| Some(at) == route.local_address())
            };
            if !places.iter().any(|(other, its_path)| is_same_host(other) && *its_path == path) {
                places.push((route, path));
            }
        }
        places
    }

    fn scrape(&self) -> Result<Vec<Scrape>, String> {
        let scrape = |(route, path): (&Route, String)| {
            let why = match call::get(route, &path, PATIENCE) {
                Ok(answer) if answer.status == 200 => match Scrape::parse(&String::from_utf8_lossy(&answer.body)) {
                    scrape if scrape.is_empty() => "it has no metrics of vLLM, SGLang, llama.cpp or Dynamo".into(),
                    scrape => return Ok(scrape),
                },
                Ok(answer) => answer.describe(route),
                Err(error) => error.message,
            };
            Err(format!("{}: {why}", route.shown_at(&path)))
        };
        self.places().into_iter().map(scrape).collect()
    }
}

fn values<'a>(scrapes: &'a [Scrape], names: &'a [&str], position: Option<u16>) -> impl Iterator<Item = f64> + 'a {
    scrapes.iter().flat_map(move |scrape| scrape.values(names, position)).copied()
}

fn sum(scrapes: &[Scrape], names: &[&str]) -> Option<f64> {
    values(scrapes, names, None).reduce(|sum, value| sum + value)
}

fn mean(scrapes: &[Scrape], names: &[&str]) -> Option<f64> {
    Some(sum(scrapes, names)? / values(scrapes, names, None).count() as f64)
}

/// The engines' own figures win over those of a front end, which has the same requests.
fn running(scrapes: &[Scrape]) -> Option<f64> {
    sum(scrapes, RUNNING).or_else(|| Some((sum(scrapes, IN_FRONT_END)? - sum(scrapes, UNANSWERED)?).max(0.0)))
}

fn waiting(scrapes: &[Scrape]) -> Option<f64> {
    sum(scrapes, WAITING).or_else(|| sum(scrapes, UNANSWERED))
}

/// Whether the two readings of one source are of different processes.
fn is_break(before: &Scrape, after: &Scrape) -> bool {
    let total = |scrape: &Scrape, names| scrape.values(names, None).iter().sum::<f64>();
    let has_fallen = [PROMPT_TOKENS, GENERATED_TOKENS].iter().any(|names| total(after, names) < total(before, names));
    has_fallen || before.start_time.zip(after.start_time).is_some_and(|(before, after)| before != after)
}

impl Meter for ServerMeter {
    fn sample(&mut self) {
        let scrapes = self.sources.scrape().ok();
        self.add(scrapes);
    }
}

impl ServerMeter {
    fn new(sources: MetricsSources, first: Vec<Scrape>) -> Self {
        let (samples, newest, replicas) = Default::default();
        Self { sources, last: first.clone(), first, is_behind: false, samples, newest, replicas, broken_by: None }
    }

    pub fn newest(&self) -> NewestSample {
        self.newest.clone()
    }

    fn add(&mut self, scrapes: Option<Vec<Scrape>>) {
        self.is_behind = scrapes.is_none();
        let Some(scrapes) = scrapes else { return };
        let at = sys::monotonic_now().into();
        let has_break = self.last.iter().zip(&scrapes).any(|(before, after)| is_break(before, after));
        self.broken_by = self.broken_by.or(has_break.then_some(Break::Restart(at)));
        self.samples.push(ServerSample {
            at,
            running: running(&scrapes),
            waiting: waiting(&scrapes),
            kv_cache_percent: mean(&scrapes, KV_CACHE_SHARE).map(|share| share * 100.0),
            acceptance_length: mean(&scrapes, ACCEPTANCE_LENGTH).filter(|&length| length >= 1.0),
        });
        self.newest.set(self.samples.last().cloned());
        self.add_replicas(&scrapes);
        self.last = scrapes;
    }

    /// A source may have several engines, each under a label of its own.
    fn add_replicas(&mut self, scrapes: &[Scrape]) {
        let loads = Vec::from_iter(values(scrapes, RUNNING, None).zip(values(scrapes, WAITING, None)));
        // An engine's series may appear only with its first request, and the places before that were others'.
        if loads.len() != self.replicas.len() {
            self.replicas = vec![ReplicaLoad::default(); loads.len()];
        }
        for (sums, (running, waiting)) in self.replicas.iter_mut().zip(loads) {
            sums.running += running;
            sums.waiting += waiting;
        }
    }

    fn replica_loads(&self) -> Vec<ReplicaLoad> {
        let count = self.samples.len() as f64;
        let mean = |sums: &ReplicaLoad| ReplicaLoad { running: sums.running / count, waiting: sums.waiting / count };
        self.replicas.iter().filter(|_| self.replicas.len() > 1 && self.broken_by.is_none()).map(mean).collect()
    }

    /// Reads again for a moment, while the server has not answered or has counted fewer tokens than have come.
    pub fn settle(&mut self, generated_tokens: u64) {
        for pause_ms in SETTLING_PAUSES_MS {
            if self.is_behind || self.rise(GENERATED_TOKENS, None).is_some_and(|counted| counted < generated_tokens) {
                thread::sleep(Duration::from_millis(pause_ms));
                self.sample();
            }
        }
        let differs = self.rise(GENERATED_TOKENS, None).is_some_and(|counted| counted != generated_tokens);
        if differs || self.broken_by.is_some() {
            self.look_for_rotation();
        }
    }

    /// A server that has restarted answers from one process from then on, and a router goes on changing them.
    fn look_for_rotation(&mut self) {
        let deadline = Instant::now() + PATIENCE;
        let mut last = self.last.clone();
        for _ in (0..MOST_FURTHER_READINGS).take_while(|_| Instant::now() < deadline) {
            let Ok(scrapes) = self.sources.scrape() else { return };
            if last.iter().zip(&scrapes).any(|(before, after)| is_break(before, after)) {
                self.broken_by = Some(Break::Rotation);
                // Each was of only one worker.
                self.samples.clear();
                return;
            }
            last = scrapes;
        }
    }

    /// A series may appear only with its first count.
    fn exact_rise(&self, names: &[&str], position: Option<u16>) -> Option<f64> {
        let last = values(&self.last, names, position).reduce(|sum, value| sum + value)?;
        let rise = last - values(&self.first, names, position).sum::<f64>();
        (rise >= 0.0 && self.broken_by.is_none() && !self.is_behind).then_some(rise)
    }

    fn rise(&self, names: &[&str], position: Option<u16>) -> Option<u64> {
        self.exact_rise(names, position).map(|rise| rise as u64)
    }

    /// Of the first histogram that has gained anything.
    fn observed(&self, names: Names) -> Option<Observed> {
        names.iter().find_map(|name| {
            let count = self.rise(&[&format!("{name}_count")], None).filter(|&count| count > 0)?;
            Some(Observed { count, sum: Nanos::from_secs(self.exact_rise(&[&format!("{name}_sum")], None)?) })
        })
    }

    fn speculation(&self) -> Option<Speculation> {
        let rise = |name: &str, position| self.rise(&[&format!("vllm:spec_decode_num_{name}_total")], position);
        Some(Speculation {
            drafts: rise("drafts", None).filter(|&drafts| drafts > 0)?,
            draft_tokens: rise("draft_tokens", None).filter(|&tokens| tokens > 0)?,
            accepted_tokens: rise("accepted_tokens", None)?,
            accepted_by_position: (0..u16::MAX).map_while(|at| rise("accepted_tokens_per_pos", Some(at))).collect(),
        })
    }

    pub fn into_log(self) -> ServerLog {
        ServerLog {
            sources: self.sources.places().iter().map(|(route, path)| route.shown_at(path)).collect(),
            prompt_tokens: self.rise(PROMPT_TOKENS, None),
            generated_tokens: self.rise(GENERATED_TOKENS, None),
            preemptions: self.rise(PREEMPTIONS, None),
            cache_queried_tokens: self.rise(CACHE_QUERIES, None),
            cache_hit_tokens: self.rise(CACHE_HITS, None),
            external_hit_tokens: self.rise(EXTERNAL_HITS, None),
            speculation: self.speculation(),
            ttft: self.observed(TTFT),
            tpot: self.observed(TPOT),
            e2el: self.observed(E2EL),
            queue: self.observed(QUEUE),
            prefill: self.observed(PREFILL),
            replicas: self.replica_loads(),
            broken_by: self.broken_by,
            samples: self.samples,
        }
    }
}

/// A tilde parts one reading from the next.
#[cfg(fuzzing)]
pub fn fuzz(text: &str) {
    let mut scrapes = text.split('~').map(|reading| vec![Scrape::parse(reading)]);
    let sources = MetricsSources { routes: Arc::default(), were_named: false };
    let mut meter = ServerMeter::new(sources, scrapes.next().unwrap_or_default());
    scrapes.for_each(|scrape| meter.add(Some(scrape)));
    let speculation = meter.into_log().speculation;
    assert!(speculation.is_none_or(|found| found.acceptance_percent().is_finite()));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scrape(scale: u64) -> Vec<Scrape> {
        vec![Scrape::parse(&format!(
            "# TYPE vllm:spec_decode_num_drafts_total counter
vllm:spec_decode_num_drafts_total{{engine=\"0\",model_name=\"a }} b\"}} {scale}0.0
vllm:spec_decode_num_drafts_total{{engine=\"1\"}} {scale}0.0 1700000000
vllm:spec_decode_num_drafts_created{{engine=\"1\"}} 1.7e9
vllm:spec_decode_num_draft_tokens_total {scale}e2
vllm:spec_decode_num_accepted_tokens_total {scale}5
vllm:spec_decode_num_accepted_tokens_per_pos_total{{position=\"0\"}} {scale}0
vllm:spec_decode_num_accepted_tokens_per_pos_total{{a=\"b\",position=\"1\"}} {scale}
vllm:generation_tokens_total {scale}
vllm:gpu_prefix_cache_queries_total {scale}
vllm:prefix_cache_queries_total {scale}
vllm:prefix_cache_hits_total NaN
vllm:num_preemptions_total +Inf"
        ))]
    }

    fn log(scales: &[Option<u64>]) -> ServerLog {
        let mut meter = ServerMeter::new(MetricsSources { routes: [].into(), were_named: false }, scrape(2));
        scales.iter().for_each(|scale| meter.add(scale.map(scrape)));
        ServerLog { samples: Vec::new(), broken_by: None, ..meter.into_log() }
    }

    #[test]
    fn counters_are_summed_over_labels_and_taken_as_a_rise() {
        let speculation =
            Some(Speculation { drafts: 40, draft_tokens: 200, accepted_tokens: 20, accepted_by_position: vec![20, 2] });
        let generated_tokens = Some(2);
        let cache_queried_tokens = Some(2);
        let expected = ServerLog { generated_tokens, cache_queried_tokens, speculation, ..ServerLog::default() };
        assert_eq!(log(&[None, Some(4)]), expected);
    }

    #[test]
    fn dynamos_front_end_gives_counts_a_queue_and_latencies() {
        let reading = |requests: u32| {
            let series = [
                ("output_tokens_total", 10 * requests),
                ("cached_tokens_sum", requests),
                ("time_to_first_token_seconds_sum", 2 * requests),
                ("time_to_first_token_seconds_count", requests),
                ("inflight_requests", 5),
                ("queued_requests", 2),
            ];
            vec![Scrape::parse(
                &series.map(|(name, value)| format!("dynamo_frontend_{name}{{model=\"m\"}} {value}\n")).concat(),
            )]
        };
        let mut meter = ServerMeter::new(MetricsSources { routes: [].into(), were_named: false }, reading(1));
        meter.add(Some(reading(4)));
        let log = meter.into_log();
        assert_eq!(
            (log.generated_tokens, log.cached_tokens(), log.ttft.map(Observed::mean_ms)),
            (Some(30), Some(3), Some(2e3))
        );
        assert_eq!((log.samples[0].running, log.samples[0].waiting), (Some(3.0), Some(2.0)));
    }

    #[test]
    fn a_restart_or_a_missed_last_reading_gives_no_counts() {
        for scales in [&[Some(1), Some(9)][..], &[Some(3), None], &[Some(9), None, Some(3)]] {
            assert_eq!(log(scales), ServerLog::default(), "{scales:?}");
        }
    }
}

//! What the server and its hardware did during the run, from their samples.

use crate::record::{DeviceFacts, DeviceLog, DevicePeriod, DeviceSample, MachineLog, Nanos, ServerLog, ServerSample};
use crate::sys::Host;
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;

/// On the machine's monotonic clock.
pub type Window = RangeInclusive<Nanos>;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Level {
    pub mean: f64,
    pub max: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ServerUse {
    pub sources: Vec<String>,
    pub samples: usize,
    pub running: Option<Level>,
    pub waiting: Option<Level>,
    pub kv_cache_percent: Option<Level>,
    pub preemptions: Option<u64>,
    pub prefix_cache_hit_percent: Option<f64>,
    pub speculative_acceptance_percent: Option<f64>,
    pub speculative_acceptance_length: Option<f64>,
    pub prompt_tokens: Option<u64>,
    pub generated_tokens: Option<u64>,
}

/// The totals are of the devices that the server used or, with none, of its processes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HardwareUse {
    #[serde(flatten)]
    pub host: Host,
    /// Such as "2 x NVIDIA L40S".
    pub accelerators: Option<String>,
    pub peak_memory_bytes: Option<u64>,
    pub utilisation_percent: Option<f64>,
    pub mean_power_watts: Option<f64>,
    pub energy_joules: Option<f64>,
    pub joules_per_output_token: Option<f64>,
    pub joules_per_token: Option<f64>,
    pub processes: Option<ProcessUse>,
    pub devices: Vec<DeviceUse>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessUse {
    pub most_at_once: usize,
    pub peak_memory_bytes: u64,
    pub cores_used: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DeviceUse {
    #[serde(flatten)]
    pub facts: DeviceFacts,
    /// Those that fell within the run.
    pub samples: usize,
    pub peak_memory_bytes: Option<u64>,
    pub utilisation_percent: Option<f64>,
    pub mean_power_watts: Option<f64>,
    pub energy_joules: Option<f64>,
}

/// Each sample within the window stands for the time that is nearest to it.
fn level(samples: impl Iterator<Item = (Nanos, Option<f64>)>, window: &Window) -> Option<Level> {
    let inside: Vec<(Nanos, f64)> =
        samples.filter(|s| window.contains(&s.0)).filter_map(|s| Some((s.0, s.1?))).collect();
    let mut from = *window.start();
    let mut area = 0.0;
    for (place, (at, value)) in inside.iter().enumerate() {
        let to = inside.get(place + 1).map_or(*window.end(), |(next, _)| *at + (*next - *at) / 2);
        (from, area) = (to, area + value * (to - from).as_secs());
    }
    Some(Level { mean: area / length_s(window)?, max: inside.iter().map(|(_, value)| *value).reduce(f64::max)? })
}

/// A counter's mean rate over the window, with its value at each end read off the samples around that end.
fn rate(samples: impl Iterator<Item = (Nanos, Option<f64>)>, window: &Window) -> Option<f64> {
    let samples: Vec<(Nanos, f64)> = samples.filter_map(|(at, value)| Some((at, value?))).collect();
    let value_at = |moment: Nanos| {
        let pair =
            samples.windows(2).find(|pair| (pair[0].0..=pair[1].0).contains(&moment) && pair[0].0 < pair[1].0)?;
        let (from, low) = pair[0];
        let (to, high) = pair[1];
        Some(low + (high - low) * (moment - from).as_secs() / (to - from).as_secs())
    };
    let rise = value_at(*window.end())? - value_at(*window.start())?;
    samples.is_sorted_by_key(|(_, value)| *value).then_some(rise / length_s(window)?)
}

/// A driver's figure is its average over the time just past, so the first ones are partly of what came before the run.
fn averaged(samples: &[DeviceSample], of: fn(&DeviceSample) -> Option<f64>, window: &Window) -> Option<f64> {
    let settled = *window.start() + DevicePeriod::LONGEST..=*window.end();
    level(samples.iter().map(|sample| (sample.at, of(sample))), &settled).map(|level| level.mean)
}

/// From the periods wholly within the window, unless more of it is missing than its two ends explain.
fn accounted_percent(periods: &[DevicePeriod], window: &Window) -> Option<f64> {
    let inside = || periods.iter().filter(|period| window.contains(&period.from) && window.contains(&period.to));
    let seconds = |period: &DevicePeriod| (period.to - period.from).as_secs();
    let covered = inside().map(seconds).sum::<f64>();
    let longest = inside().map(seconds).reduce(f64::max)?;
    let area: f64 = inside().map(|period| period.utilisation_percent * seconds(period)).sum();
    // The last whole period may not have been handed over yet.
    (covered > 0.0 && length_s(window)? - covered <= 3.0 * longest).then(|| area / covered)
}

fn length_s(window: &Window) -> Option<f64> {
    Some((*window.end() - *window.start()).as_secs()).filter(|&seconds| seconds > 0.0)
}

impl ServerUse {
    /// `cached_share` is from the replies' usage, for an engine whose metrics lack it.
    pub fn of(log: &ServerLog, window: &Window, cached_share: Option<f64>, is_disaggregated: bool) -> Option<Self> {
        let gauge = |of: fn(&ServerSample) -> Option<f64>| level(log.samples.iter().map(|s| (s.at, of(s))), window);
        let queried = log.cache_queried_tokens.filter(|&tokens| tokens > 0);
        let offloaded = log.external_hit_tokens.filter(|_| !is_disaggregated).unwrap_or(0) as f64;
        let hit_share =
            log.cache_hit_tokens.zip(queried).map(|(hits, queried)| (hits as f64 + offloaded) / queried as f64);
        let counted_length = log.speculation.as_ref().map(|counts| counts.acceptance_length());
        (!log.sources.is_empty()).then(|| Self {
            sources: log.sources.clone(),
            samples: log.samples.iter().filter(|sample| window.contains(&sample.at)).count(),
            running: gauge(|sample| sample.running),
            waiting: gauge(|sample| sample.waiting),
            kv_cache_percent: gauge(|sample| sample.kv_cache_percent),
            preemptions: log.preemptions,
            prefix_cache_hit_percent: hit_share.or(cached_share).map(|share| share * 100.0),
            speculative_acceptance_percent: log.speculation.as_ref().map(|counts| counts.acceptance_percent()),
            speculative_acceptance_length: counted_length.or(gauge(|s| s.acceptance_length).map(|level| level.mean)),
            prompt_tokens: log.prompt_tokens,
            generated_tokens: log.generated_tokens,
        })
    }
}

impl DeviceUse {
    fn of(DeviceLog { facts, samples, periods }: &DeviceLog, window: &Window) -> Self {
        let counted = rate(samples.iter().map(|sample| (sample.at, sample.energy_joules)), window);
        let sampled = averaged(samples, |sample| sample.power_watts, window);
        let watts = counted.filter(|&watts| watts > 0.0).or(sampled).filter(|&watts| watts > 0.0);
        let sampled_percent = averaged(samples, |sample| sample.utilisation_percent, window);
        Self {
            facts: facts.clone(),
            samples: samples.iter().filter(|sample| window.contains(&sample.at)).count(),
            peak_memory_bytes: samples.iter().filter_map(|sample| sample.memory_bytes).max(),
            utilisation_percent: accounted_percent(periods, window).or(sampled_percent),
            mean_power_watts: watts,
            energy_joules: watts.zip(length_s(window)).map(|(watts, seconds)| watts * seconds),
        }
    }
}

impl HardwareUse {
    /// The tokens are those of the window.
    pub fn of(log: &MachineLog, window: &Window, output_tokens: Option<u64>, all_tokens: Option<u64>) -> Self {
        let tree = || log.processes.iter();
        let processes = tree().map(|sample| sample.memory_bytes).max().map(|peak_memory_bytes| ProcessUse {
            most_at_once: tree().map(|sample| sample.count).max().unwrap_or_default(),
            peak_memory_bytes,
            cores_used: rate(tree().map(|sample| (sample.at, Some(sample.cpu.as_secs()))), window),
        });
        let devices: Vec<DeviceUse> = log.devices.iter().map(|log| DeviceUse::of(log, window)).collect();
        let used: Vec<&DeviceUse> = devices.iter().filter(|device| device.facts.used_by_server.is_some()).collect();
        let total = |of: fn(&DeviceUse) -> Option<f64>| used.first().and_then(|_| used.iter().map(|d| of(d)).sum());
        let (peak_memory_bytes, utilisation_percent) = if used.is_empty() {
            let cores = processes.as_ref().and_then(|used| used.cores_used).zip(log.host.cores);
            (processes.as_ref().map(|used| used.peak_memory_bytes), cores.map(|(used, all)| 100.0 * used / all as f64))
        } else {
            let utilisation = total(|device| device.utilisation_percent).map(|sum: f64| sum / used.len() as f64);
            (used.iter().map(|device| device.peak_memory_bytes).sum(), utilisation)
        };
        let energy_joules = total(|device| device.energy_joules);
        let per = |tokens: Option<u64>| Some(energy_joules? / tokens.filter(|&tokens| tokens > 0)? as f64);
        let kinds = used.chunk_by(|one, next| one.facts.device.name == next.facts.device.name);
        let kinds = kinds.map(|kind| format!("{} x {}", kind.len(), kind[0].facts.device.name));
        Self {
            host: log.host.clone(),
            accelerators: kinds.reduce(|all, kind| format!("{all}, {kind}")),
            peak_memory_bytes,
            utilisation_percent,
            mean_power_watts: total(|device| device.mean_power_watts),
            energy_joules,
            joules_per_output_token: per(output_tokens),
            joules_per_token: per(all_tokens),
            processes,
            devices,
        }
    }

    /// For a process whose measured part cannot be told from its loading, so that energy would mislead.
    pub fn of_whole(log: &MachineLog) -> Self {
        let moments = || log.processes.iter().map(|sample| sample.at);
        let mut log = log.clone();
        for sample in log.devices.iter_mut().flat_map(|device| &mut device.samples) {
            sample.power_watts = None;
            sample.energy_joules = None;
        }
        Self::of(&log, &(moments().min().unwrap_or_default()..=moments().max().unwrap_or_default()), None, None)
    }

    pub fn used_devices(&self) -> impl Iterator<Item = &DeviceFacts> + Clone {
        self.devices.iter().map(|device| &device.facts).filter(|facts| facts.used_by_server.is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn samples(points: &[(i64, f64)]) -> impl Iterator<Item = (Nanos, Option<f64>)> {
        points.iter().map(|&(seconds, value)| (Nanos::millis(seconds * 1000), Some(value)))
    }

    const WINDOW: Window = Nanos::millis(10_000)..=Nanos::millis(20_000);

    #[test]
    fn a_gauge_is_weighed_by_time_and_idle_readings_outside_the_run_do_not_count() {
        let points = [(9, 1.0), (11, 100.0), (12, 100.0), (18, 300.0), (21, 999.0)];
        assert_eq!(level(samples(&points), &WINDOW), Some(Level { mean: 200.0, max: 300.0 }));
        assert_eq!(level(samples(&[(9, 1.0), (21, 1.0)]), &WINDOW), None);
    }

    #[test]
    fn a_drivers_average_counts_only_once_it_is_wholly_of_the_run() {
        let sample = |(millis, watts)| DeviceSample {
            at: Nanos::millis(millis),
            power_watts: Some(watts),
            ..Default::default()
        };
        let rising = [(10_100, 130.0), (10_300, 250.0), (10_700, 500.0), (11_500, 700.0), (19_000, 700.0)].map(sample);
        assert_eq!(averaged(&rising, |sample| sample.power_watts, &WINDOW), Some(700.0));
        assert_eq!(averaged(&rising, |sample| sample.power_watts, &(*WINDOW.start()..=Nanos::millis(10_800))), None);
    }

    #[test]
    fn the_drivers_periods_count_where_they_lie_within_the_run_and_cover_it() {
        let period = |place: i64| DevicePeriod {
            from: Nanos::millis(9750 + 500 * place),
            to: Nanos::millis(10_250 + 500 * place),
            utilisation_percent: if place % 20 == 0 {
                1.0
            } else if place == 7 {
                4.0
            } else {
                80.0
            },
        };
        let periods: Vec<_> = (0..=20).map(period).collect();
        assert_eq!(accounted_percent(&periods, &WINDOW), Some(76.0));
        assert_eq!([accounted_percent(&periods[4..], &WINDOW), accounted_percent(&[], &WINDOW)], [None, None]);
    }

    #[test]
    fn a_counter_is_cut_to_the_run_and_must_span_it_without_a_reset() {
        assert_eq!(rate(samples(&[(8, 0.0), (12, 400.0), (19, 900.0), (21, 1100.0)]), &WINDOW), Some(80.0));
        assert_eq!(rate(samples(&[(11, 0.0), (21, 5.0)]), &WINDOW), None);
        assert_eq!(rate(samples(&[(9, 5.0), (15, 0.0), (21, 50.0)]), &WINDOW), None);
    }
}

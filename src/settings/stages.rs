//! A rate or a concurrency that changes with the time.

use super::values::Seconds;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::io::Read;
use std::str::FromStr;
use std::time::Duration;

const MOST_STAGES: usize = 10_000;
const HIGHEST_LOAD: f64 = 1e6;
const LONGEST_S: f64 = 1e9;
const LARGEST_FILE: u64 = 4 << 20;

/// Its load moves evenly from one value to the other.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Stage {
    pub from: f64,
    pub to: f64,
    pub seconds: f64,
}

/// Never none. After the last, its final load holds.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Stages(Vec<Stage>);

/// AIPerf's form.
#[derive(Deserialize)]
#[serde(untagged)]
enum Series {
    Named { points: Vec<Point> },
    Bare(Vec<Point>),
}

#[derive(Clone, Copy, Deserialize)]
struct Point {
    time_s: f64,
    qps: f64,
}

impl Stages {
    fn checked(stages: Vec<Stage>) -> Result<Self, String> {
        let all = Self(stages);
        let is_load = |load: f64| (0.0..=HIGHEST_LOAD).contains(&load);
        if all.0.len() > MOST_STAGES {
            Err(format!("it may have at most {MOST_STAGES} stages"))
        } else if !all.0.iter().all(|stage| is_load(stage.from) && is_load(stage.to)) {
            Err(format!("each load must be from 0 to {HIGHEST_LOAD}"))
        } else if all.highest() == 0.0 {
            Err("some load must be above zero".into())
        } else if all.0.iter().map(|stage| stage.seconds).sum::<f64>() > LONGEST_S {
            Err(format!("it may last at most {LONGEST_S} s"))
        } else {
            Ok(all)
        }
    }

    pub fn of_streams(text: &str) -> Result<Self, String> {
        let all: Self = text.parse()?;
        let are_whole = all.0.iter().all(|stage| stage.from.fract() == 0.0 && stage.to.fract() == 0.0);
        if are_whole { Ok(all) } else { Err("each concurrency must be a whole number".into()) }
    }

    /// From JSON, or the file that holds it.
    pub fn of_series(text: &str) -> Result<Self, String> {
        let mut json = text.to_owned();
        if !text.trim_start().starts_with(['{', '[']) {
            json.clear();
            let file = std::fs::File::open(text).map(|file| file.take(LARGEST_FILE));
            let decoded = file.map(|file| encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file));
            decoded
                .and_then(|mut file| file.read_to_string(&mut json))
                .map_err(|why| format!("cannot read it: {why}"))?;
        }
        let form = r#"it must be points such as [{"time_s":0,"qps":1},{"time_s":60,"qps":9}], in at most 4 MiB"#;
        let (Series::Named { points } | Series::Bare(points)) = serde_json::from_str(&json).map_err(|_| form)?;
        let are_rising = points.array_windows().all(|[one, next]| one.time_s < next.time_s);
        let first = match points[..] {
            [first, _, ..] if are_rising && first.time_s >= 0.0 => first,
            _ => return Err("it needs two or more points, with rising times from 0 on".into()),
        };
        let lead = (first.time_s > 0.0).then_some(Stage { from: first.qps, to: first.qps, seconds: first.time_s });
        let between =
            |[one, next]: &[Point; 2]| Stage { from: one.qps, to: next.qps, seconds: next.time_s - one.time_s };
        Self::checked(lead.into_iter().chain(points.array_windows().map(between)).collect())
    }

    pub fn first_load(&self) -> f64 {
        self.0.first().map_or(0.0, |stage| stage.from)
    }

    pub fn highest(&self) -> f64 {
        self.0.iter().flat_map(|stage| [stage.from, stage.to]).fold(0.0, f64::max)
    }

    pub fn length(&self) -> Duration {
        Duration::from_secs_f64(self.0.iter().map(|stage| stage.seconds).sum())
    }

    /// Each with the second at which it begins, for a run of this length.
    pub fn within(&self, duration: Duration) -> Vec<(f64, Stage)> {
        let end_s = duration.as_secs_f64();
        let last = self.0.last().map_or(0.0, |stage| stage.to);
        let held = (duration > self.length()).then_some(Stage { from: last, to: last, seconds: end_s });
        let mut start_s = 0.0;
        let mut placed = Vec::new();
        for stage in self.0.iter().copied().chain(held) {
            if start_s < end_s {
                let seconds = stage.seconds.min(end_s - start_s);
                placed.push((start_s, Stage { to: stage.load_after(seconds), seconds, ..stage }));
            }
            start_s += stage.seconds;
        }
        placed
    }
}

impl Stage {
    pub fn load_after(self, seconds: f64) -> f64 {
        self.from + (self.to - self.from) * (seconds / self.seconds)
    }

    /// The seconds within it from which each concurrency holds. Each has an equal part of its time.
    pub fn steps(self) -> impl Iterator<Item = (f64, usize)> {
        let [from, to] = [self.from, self.to].map(|load| load.round() as usize);
        let count = from.abs_diff(to) + 1;
        let streams = move |step: usize| if to > from { from + step } else { from - step };
        (0..count).map(move |step| (self.seconds * step as f64 / count as f64, streams(step)))
    }
}

impl FromStr for Stages {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let stage = |text: &str| {
            let (loads, time) = text.split_once(':')?;
            let (from, to) = loads.split_once("..").unwrap_or((loads, loads));
            let seconds = time.parse::<Seconds>().ok()?.0.as_secs_f64();
            Some(Stage { from: from.trim().parse().ok()?, to: to.trim().parse().ok()?, seconds })
        };
        let stages = text.split(',').map(stage).collect::<Option<_>>();
        Self::checked(stages.ok_or("each stage must be LOAD:TIME or FROM..TO:TIME, as in 5:30s,5..20:2m")?)
    }
}

/// Its loads, as they are typed.
impl fmt::Display for Stage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [from, to] = [self.from, self.to].map(|load| (load * 1e3).round() / 1e3);
        if from == to { write!(formatter, "{from}") } else { write!(formatter, "{from}..{to}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_series_is_flat_before_its_first_point_and_after_its_last() {
        let stages = Stages::of_series(r#"{"points":[{"time_s":5,"qps":1},{"time_s":65,"qps":9}]}"#).unwrap();
        assert_eq!(stages, "1:5s,1..9:1m".parse().unwrap());
        let within = |seconds| {
            Vec::from_iter(stages.within(Duration::from_secs(seconds)).iter().map(|(at, it)| format!("{at} {it}")))
        };
        assert_eq!(within(100), ["0 1", "5 1..9", "65 9"]);
        assert_eq!(within(35), ["0 1", "5 1..5"]);
    }

    #[test]
    fn each_concurrency_of_a_ramp_has_an_equal_time() {
        let steps = |from, to| Vec::from_iter(Stage { from, to, seconds: 6.0 }.steps());
        assert_eq!(steps(1.0, 3.0), [(0.0, 1), (2.0, 2), (4.0, 3)]);
        assert_eq!(steps(1.0, 0.0), [(0.0, 1), (3.0, 0)]);
    }

    #[test]
    fn what_is_no_stage_is_refused() {
        for text in ["", "5", "5:0", "0:5s", "-1:5s", "nan:1", "1e9:1", "1..:2", "1:1e9,1:1e9"] {
            assert!(text.parse::<Stages>().is_err(), "{text}");
        }
        assert!(Stages::of_streams("1.5:2s").is_err());
        assert!(Stages::of_series(r#"[{"time_s":1,"qps":1},{"time_s":1,"qps":2}]"#).is_err());
    }
}

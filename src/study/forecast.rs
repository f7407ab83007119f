//! How long runs may take, before the server's speed is known.

use crate::settings::RunSpec;
use crate::words::time_words;

/// A forecast is for a quick server and a slow one.
pub const REPLY_TIMES_S: [f64; 2] = [1.0, 10.0];

/// How many replies each of its slots waits for, one after another.
pub fn waves(run: &RunSpec) -> f64 {
    let count = run.arrivals().unwrap_or(1) as f64;
    let is_counted_loop = run.load.is_closed_loop() && run.load.duration.is_none();
    if is_counted_loop { (count / run.load.most_streams() as f64).ceil() } else { 1.0 }
}

/// For each of these runs, made so many times.
pub fn forecast(runs: &[RunSpec], times: u32) -> String {
    forecast_of_each([runs; 2], times)
}

/// For runs whose sizes depend on which of the [`REPLY_TIMES_S`] holds.
pub fn forecast_of_each(runs: [&[RunSpec]; 2], times: u32) -> String {
    let [quick, slow] = [0, 1].map(|case| {
        let seconds = |run: &RunSpec| run.schedule_s().unwrap_or(0.0) + waves(run) * REPLY_TIMES_S[case];
        time_words(runs[case].iter().map(seconds).sum::<f64>() * f64::from(times))
    });
    let [quick_s, slow_s] = REPLY_TIMES_S;
    format!("about {quick} if a reply takes {quick_s} s, and {slow} if it takes {slow_s} s")
}

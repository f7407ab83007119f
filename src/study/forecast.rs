//! How long runs may take, before the server's speed is known.

use crate::settings::RunSpec;
use crate::words::time_words;

/// How many replies each of its slots waits for, one after another.
pub fn waves(run: &RunSpec) -> f64 {
    let count = run.arrivals().unwrap_or(1) as f64;
    let is_counted_loop = run.load.is_closed_loop() && run.load.duration.is_none();
    if is_counted_loop { (count / run.load.most_streams() as f64).ceil() } else { 1.0 }
}

/// For each of these runs, made so many times.
pub fn forecast(runs: &[RunSpec], times: u32) -> String {
    let total = |each: fn(&RunSpec) -> f64| runs.iter().map(each).sum::<f64>() * f64::from(times);
    let fixed_s = total(|run| run.schedule_s().unwrap_or(0.0));
    let [quick, slow] = [1.0, 10.0].map(|reply_s| time_words(fixed_s + total(waves) * reply_s));
    format!("about {quick} if a reply takes 1 s, and {slow} if it takes 10 s")
}

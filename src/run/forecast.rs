//! What one run is about to send, and how long that may take.

use crate::record::Nanos;
use crate::settings::RunSpec;
use crate::words::{counted, time_words};

pub fn forecast(settings: &RunSpec, requests: Option<u64>, schedule: Option<Nanos>) -> String {
    let what = requests.map_or("requests".into(), |count| counted(count as usize, "request"));
    if let Some(time) = schedule {
        return format!("Sending {what} for about {}.", time_words(time.as_secs()));
    }
    let streams = settings.load.batches.map_or(settings.load.most_streams(), |batches| batches.batch_size);
    match requests.or(settings.arrivals()).map(|count| count.div_ceil(streams as u64) as f64) {
        Some(waves) if waves > 1.0 => format!(
            "Sending {what}, {streams} at a time: about {} if a reply takes 1 s, and {} if it takes 10 s.",
            time_words(waves),
            time_words(waves * 10.0)
        ),
        _ => format!("Sending {what} at once; the time left shows when the first have ended."),
    }
}

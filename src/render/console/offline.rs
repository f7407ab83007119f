//! vLLM's summary lines for `throughput` and `latency`.

use super::table::{ConsoleTable, MISSING};
use crate::analysis::{LATENCY_PERCENTS, Offline, Statistic, latency_spread};

pub fn lines(table: &mut ConsoleTable, figures: &Offline) {
    let shown = |figure: Option<String>| figure.unwrap_or_else(|| MISSING.into());
    match figures {
        Offline::Throughput(run) => {
            let rates = [Some(run.requests), run.all_tokens, run.output_tokens].map(|count| run.per_second(count));
            let [requests, all, output] = rates.map(|rate| shown(rate.map(|rate| format!("{rate:.2}"))));
            table.line(format_args!(
                "Throughput: {requests} requests/s, {all} total tokens/s, {output} output tokens/s"
            ));
            for (what, tokens) in [("prompt", run.input_tokens), ("output", run.output_tokens)] {
                table.line(format_args!("Total num {what} tokens:  {}", shown(tokens.map(|n| n.to_string()))));
            }
        }
        Offline::Latency(times) => {
            let spread = latency_spread(times);
            let seconds = |statistic| {
                shown(spread.as_ref().and_then(|spread| spread.ms(statistic)).map(|ms| (ms / 1e3).to_string()))
            };
            table.line(format_args!("Avg latency: {} seconds", seconds(Statistic::Mean)));
            for percent in LATENCY_PERCENTS {
                table.line(format_args!(
                    "{percent}% percentile latency: {} seconds",
                    seconds(Statistic::Percentile(percent))
                ));
            }
        }
    }
}

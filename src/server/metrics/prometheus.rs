//! Prometheus's text format, as far as the engines' counters, gauges and the totals of their histograms need it.

use std::collections::BTreeMap;

const PREFIXES: [&str; 4] = ["vllm:", "sglang:", "llamacpp:", "dynamo_frontend_"];
const START_TIME: &str = "process_start_time_seconds ";
/// The processes that these labels tell apart work on the same requests, and each may report them.
const REPLICA_LABELS: [&str; 5] = ["tp_rank", "pp_rank", "moe_ep_rank", "attn_cp_rank", "attn_tp_rank"];
const TOTALS: [&str; 3] = ["_total", "_sum", "_count"];

/// A name, and the speculative position if it has one.
type Key = (String, Option<u16>);
type Labels<'a> = Vec<(&'a str, &'a str)>;

#[derive(Debug, Clone, Default)]
pub struct Scrape {
    /// Each series has a value for each part of the server that has requests of its own.
    series: BTreeMap<Key, Vec<f64>>,
    /// Of the process that answered, where it says.
    pub start_time: Option<f64>,
}

impl Scrape {
    pub fn parse(text: &str) -> Self {
        let mut parts: BTreeMap<(&str, Option<u16>), BTreeMap<Labels, f64>> = BTreeMap::new();
        for (name, mut labels, value) in text.lines().filter_map(sample) {
            let position = labels.iter().find(|(label, _)| *label == "position").and_then(|(_, at)| at.parse().ok());
            labels.retain(|(label, _)| !REPLICA_LABELS.contains(label));
            let largest = parts.entry((name, position)).or_default().entry(labels).or_default();
            *largest = value.max(*largest);
        }
        let series = parts.into_iter().map(|((name, position), mut parts)| {
            // A gauge with no priority is the total of those with one.
            let is_total = |labels: &Labels| labels.contains(&("priority", ""));
            if parts.keys().any(is_total) && !TOTALS.iter().any(|ending| name.ends_with(ending)) {
                parts.retain(|labels, _| is_total(labels));
            }
            ((name.to_owned(), position), parts.into_values().collect())
        });
        let start_time = text.lines().find_map(|line| number(line.strip_prefix(START_TIME)?));
        Self { series: series.collect(), start_time }
    }

    pub fn is_empty(&self) -> bool {
        self.series.is_empty()
    }

    /// Of the first name that is there. Some versions have one series under two.
    pub fn values(&self, names: &[&str], position: Option<u16>) -> &[f64] {
        names.iter().find_map(|name| self.series.get(&((*name).to_owned(), position))).map_or(&[], Vec::as_slice)
    }
}

fn sample(line: &str) -> Option<(&str, Labels<'_>, f64)> {
    let line = Some(line.trim_start()).filter(|line| PREFIXES.iter().any(|prefix| line.starts_with(prefix)))?;
    let (name, rest) = line.split_at(line.find(['{', ' ', '\t']).filter(|&at| !line[..at].ends_with("_bucket"))?);
    let (labels, value) = rest.rsplit_once('}').unwrap_or(("", rest));
    Some((name, parse_labels(labels), number(value)?))
}

fn number(text: &str) -> Option<f64> {
    text.split_whitespace().next()?.parse().ok().filter(|value| (0.0..1e18).contains(value))
}

/// The values keep their escapes.
fn parse_labels(mut text: &str) -> Labels<'_> {
    let mut labels = Vec::new();
    while let Some((name, rest)) = text.split_once("=\"") {
        let mut is_escaped = false;
        let end = rest.find(|c| {
            let is_end = c == '"' && !is_escaped;
            is_escaped = c == '\\' && !is_escaped;
            is_end
        });
        let Some(end) = end else { break };
        labels.push((name.trim_start_matches(['{', ',', ' ']), &rest[..end]));
        text = &rest[end + 1..];
    }
    labels
}

#[cfg(test)]
mod tests {
    use super::*;

    fn total(name: &str, series: &[(&str, u32)]) -> f64 {
        let text: String = series.iter().map(|(labels, value)| format!("{name}{{{labels}}} {value}\n")).collect();
        Scrape::parse(&text).values(&[name], None).iter().sum()
    }

    #[test]
    fn ranks_of_one_replica_count_once_and_replicas_add_up() {
        let series = [
            (r#"dp_rank="0",tp_rank="0",pp_rank="0""#, 3),
            (r#"dp_rank="0",tp_rank="1",pp_rank="0""#, 3),
            (r#"dp_rank="0",tp_rank="0",pp_rank="1""#, 2),
            (r#"dp_rank="1",tp_rank="2",pp_rank="0""#, 4),
        ];
        assert_eq!(total("sglang:num_running_reqs", &series), 7.0);
        assert_eq!(total("sglang:num_retracted_requests_total", &series), 7.0);
    }

    #[test]
    fn a_gauge_without_a_priority_is_the_total_and_a_counter_without_one_is_not() {
        let series = [(r#"priority="""#, 5), (r#"priority="1""#, 2), (r#"priority="2""#, 3)];
        assert_eq!(total("sglang:num_queue_reqs", &series), 5.0);
        assert_eq!(total("sglang:generation_tokens_total", &series), 10.0);
    }

    #[test]
    fn a_labels_value_cannot_pass_for_a_label() {
        assert_eq!(parse_labels(r#"{a="x\",tp_rank=\"1\\",b="é""#), [("a", r#"x\",tp_rank=\"1\\"#), ("b", "é")]);
    }
}

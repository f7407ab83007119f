//! Prometheus's text format, as far as the engines' counters and gauges need it.

use std::collections::BTreeMap;

const PREFIXES: [&str; 3] = ["vllm:", "sglang:", "llamacpp:"];

/// The engines' series, by name and speculative position. Each has a value for each set of other labels.
#[derive(Debug, Clone, Default)]
pub struct Scrape(BTreeMap<(String, Option<u16>), Vec<f64>>);

impl Scrape {
    pub fn parse(text: &str) -> Self {
        let mut scrape = Self::default();
        for (key, value) in text.lines().filter_map(series) {
            scrape.0.entry(key).or_default().push(value);
        }
        scrape
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Of the first name that is there. Some versions have one series under two.
    pub fn values(&self, names: &[&str], position: Option<u16>) -> &[f64] {
        names.iter().find_map(|name| self.0.get(&((*name).to_owned(), position))).map_or(&[], Vec::as_slice)
    }
}

fn series(line: &str) -> Option<((String, Option<u16>), f64)> {
    let line = Some(line.trim_start()).filter(|line| PREFIXES.iter().any(|prefix| line.starts_with(prefix)))?;
    let (name, rest) = line.split_at(line.find(['{', ' ', '\t']).filter(|&at| !line[..at].ends_with("_bucket"))?);
    let (labels, sample) = rest.rsplit_once('}').unwrap_or(("", rest));
    let position =
        labels.split(['{', ',']).find_map(|label| label.strip_prefix("position=")?.trim_matches('"').parse().ok());
    let value = sample.split_whitespace().next()?.parse().ok().filter(|value| (0.0..1e18).contains(value))?;
    Some(((name.to_owned(), position), value))
}

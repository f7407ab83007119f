//! What the ranks of one run must have in common.

use crate::words::printable;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// These may differ between machines, and change neither the plan nor the figures.
const OWN_SETTINGS: [&str; 15] = [
    "threads",
    "result_dir",
    "disable_tqdm",
    "dataset_path",
    "download_path",
    "tokenizer",
    "chat_template",
    "ca_cert",
    "client_cert",
    "client_key",
    "proxy",
    "hub",
    "dataset_hub",
    "ready_check_timeout_sec",
    "hardware",
];
/// With their places in a run's setup. They stand for what those paths and addresses lead to.
const FINDINGS: [(&str, &str); 7] = [
    ("the version of tokpace", "/version"),
    ("the model", "/server/served_model"),
    ("the text's seed", "/workload/text_seed"),
    ("the tokenizer's words", "/workload/vocabulary"),
    ("the dataset's SHA-256", "/workload/file/sha256"),
    ("the sample's SHA-256", "/workload/file/sample_sha256"),
    ("the planned requests, input and output", "/rank/planned"),
];
const MOST_LISTED: usize = 3;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Agreement(Map<String, Value>);

impl Agreement {
    pub fn of(setup: &Value) -> Self {
        let settings = setup["settings"].as_object().into_iter().flatten();
        let settings = settings.filter(|(key, _)| !OWN_SETTINGS.contains(&key.as_str()));
        let settings = settings.map(|(key, value)| (format!("--{}", key.replace('_', "-")), value.clone()));
        let findings = FINDINGS.map(|(name, place)| (name.into(), setup.pointer(place).cloned().unwrap_or_default()));
        Self(settings.chain(findings).collect())
    }

    /// A sentence, if another rank's differ from these.
    pub fn against(&self, own_rank: u32, other: &Self, other_rank: u32) -> Option<String> {
        let differences = self.0.iter().filter_map(|(name, own)| {
            let its = other.0.get(name).unwrap_or(&Value::Null);
            (its != own).then(|| printable(&format!("{name} ({its} against {own})")))
        });
        let listed = differences.take(MOST_LISTED).reduce(|all, one| format!("{all}, {one}"))?;
        Some(format!("rank {other_rank} differs from rank {own_rank} in {listed}; give all the same flags and files"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Flag;

    #[test]
    fn what_may_differ_are_flags() {
        for name in OWN_SETTINGS {
            assert!(Flag::named(&name.replace('_', "-")).is_some(), "{name}");
        }
    }
}

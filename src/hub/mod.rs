//! Files from Hugging Face, through its standard cache.

mod cache;
mod download;

use crate::net::variable;
use cache::RepoCache;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub struct Hub {
    endpoint: String,
    token: Option<String>,
    cache: PathBuf,
    offline: bool,
    head_patience: Duration,
    download_patience: Duration,
    ca_cert: Option<PathBuf>,
}

impl Hub {
    pub fn from_environment(ca_cert: Option<&Path>) -> Self {
        let path = |name| variable(name).map(PathBuf::from);
        let is_on =
            |name| variable(name).is_some_and(|v| ["1", "on", "yes", "true"].contains(&v.to_lowercase().as_str()));
        let patience = |name| {
            let seconds =
                variable(name).and_then(|seconds| seconds.parse::<f64>().ok()).filter(|&seconds| seconds > 0.0);
            Duration::from_secs_f64(seconds.unwrap_or(10.0).min(3600.0))
        };
        let user_cache = path("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let home = path("HF_HOME").unwrap_or_else(|| user_cache.unwrap_or_else(std::env::temp_dir).join("huggingface"));
        let stored_token = || {
            let token = std::fs::read_to_string(path("HF_TOKEN_PATH").unwrap_or_else(|| home.join("token"))).ok()?;
            Some(token.trim().to_owned()).filter(|token| !token.is_empty() && !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
        };
        Self {
            endpoint: variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into()),
            token: variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN")).or_else(stored_token),
            cache: path("HF_HUB_CACHE").or_else(|| path("HUGGINGFACE_HUB_CACHE")).unwrap_or_else(|| home.join("hub")),
            offline: is_on("HF_HUB_OFFLINE") || is_on("TRANSFORMERS_OFFLINE"),
            head_patience: patience("HF_HUB_ETAG_TIMEOUT"),
            download_patience: patience("HF_HUB_DOWNLOAD_TIMEOUT"),
            ca_cert: ca_cert.map(Into::into),
        }
    }

    /// A file of a model's main revision. A cached copy is used without asking the hub.
    pub fn model_file(&self, id: &str, file: &str) -> Result<Vec<u8>, String> {
        let cache = RepoCache::of_model(&self.cache, id);
        if let Some(content) = cache.read(file) {
            return Ok(content);
        } else if self.offline {
            return Err("it is not in the cache, and offline mode is on".into());
        }
        let download = download::fetch(self, &format!("{id}/resolve/main/{file}"))?;
        // A cache that cannot be written costs only another download.
        let _ = cache.store(file, &download);
        Ok(download.content)
    }
}

/// Whether this has the form `name` or `owner/name`.
pub fn is_repo_id(text: &str) -> bool {
    let is_name = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    text.split('/').count() <= 2 && text.split('/').all(is_name)
}

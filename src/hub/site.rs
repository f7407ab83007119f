//! One hub: its addresses, and the token that may go to it.

use super::error::{HubError, Problem};
use super::homes::huggingface_home;
use super::repo::{Kind, Repo};
use crate::net::variable;
use crate::settings::HubName;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use std::path::PathBuf;
use url::Url;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const RESERVED_IN_PATH: &AsciiSet = &RESERVED.remove(b'/');
pub const MODELSCOPE_PAGE_SIZE: usize = 200;

pub struct Site {
    pub is_modelscope: bool,
    pub endpoint: String,
    pub token: Option<String>,
}

/// What a hub says of a file. The commit and hash become file names, so they are kept only if they are hashes.
#[derive(Debug, Default)]
pub struct Stated {
    pub commit: Option<String>,
    pub hash: Option<String>,
    pub size: Option<u64>,
}

pub fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()))
}

impl Site {
    pub fn new(asked: Option<&HubName>) -> Self {
        let usual = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        match asked {
            Some(HubName::ModelScope) => Self::modelscope(),
            None if is_on("VLLM_USE_MODELSCOPE") || is_on("SGLANG_USE_MODELSCOPE") => Self::modelscope(),
            None | Some(HubName::HuggingFace) => {
                Self { is_modelscope: false, endpoint: usual, token: huggingface_token() }
            }
            Some(HubName::Mirror(url)) => {
                // The token is for the hub that the environment names, not for any mirror that is tried.
                let is_usual = Url::parse(&usual).is_ok_and(|usual| usual.origin() == url.origin());
                Self {
                    is_modelscope: false,
                    endpoint: url.to_string(),
                    token: huggingface_token().filter(|_| is_usual),
                }
            }
        }
    }

    fn modelscope() -> Self {
        let with_scheme = |domain: String| if domain.contains("://") { domain } else { format!("https://{domain}") };
        let endpoint = variable("MODELSCOPE_ENDPOINT").or_else(|| variable("MODELSCOPE_DOMAIN"));
        let endpoint = with_scheme(endpoint.unwrap_or_else(|| "www.modelscope.cn".into()));
        Self { is_modelscope: true, endpoint, token: variable("MODELSCOPE_API_TOKEN") }
    }

    pub fn file_url(&self, repo: &Repo, path: &str) -> Result<Url, HubError> {
        let revision = self.revision(repo);
        let api = modelscope_api(repo);
        let in_path = utf8_percent_encode(path, RESERVED_IN_PATH);
        let in_query = utf8_percent_encode(path, RESERVED);
        self.url(&match (self.is_modelscope, repo.kind) {
            (false, Kind::Model) => format!("{}/resolve/{revision}/{in_path}", repo.id),
            (false, Kind::Dataset) => format!("datasets/{}/resolve/{revision}/{in_path}", repo.id),
            (true, Kind::Model) => format!("{api}?Revision={revision}&FilePath={in_query}"),
            (true, Kind::Dataset) => format!("{api}?Source=SDK&Revision={revision}&FilePath={in_query}&View=False"),
        })
    }

    /// Only ModelScope's datasets have numbered pages.
    pub fn listing_url(&self, repo: &Repo, page: usize) -> Result<Url, HubError> {
        let revision = self.revision(repo);
        let api = modelscope_api(repo);
        self.url(&match (self.is_modelscope, repo.kind) {
            (false, kind) => format!("api/{}/{}/tree/{revision}?recursive=true", kind.plural(), repo.id),
            (true, Kind::Model) => format!("{api}/files?Revision={revision}&Recursive=True"),
            (true, Kind::Dataset) => {
                format!(
                    "{api}/tree?Revision={revision}&Recursive=True&PageNumber={page}&PageSize={MODELSCOPE_PAGE_SIZE}"
                )
            }
        })
    }

    fn revision(&self, repo: &Repo) -> String {
        let default = if self.is_modelscope { "master" } else { "main" };
        utf8_percent_encode(repo.revision.unwrap_or(default), RESERVED).to_string()
    }

    fn url(&self, rest: &str) -> Result<Url, HubError> {
        Url::parse(&format!("{}/{rest}", self.endpoint.trim_end_matches('/'))).map_err(|error| {
            let name = if self.is_modelscope { "MODELSCOPE_ENDPOINT" } else { "HF_ENDPOINT" };
            HubError::new(Problem::Other, format!("{name} is not a URL: {error}"))
        })
    }
}

fn modelscope_api(repo: &Repo) -> String {
    format!("api/v1/{}/{}/repo", repo.kind.plural(), repo.id_on_modelscope())
}

fn huggingface_token() -> Option<String> {
    let stored = || {
        let path = variable("HF_TOKEN_PATH").map(PathBuf::from).or_else(|| Some(huggingface_home()?.join("token")))?;
        let token = std::fs::read_to_string(path).ok()?.trim().to_owned();
        Some(token).filter(|token| !token.is_empty() && !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
    };
    variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN")).or_else(stored)
}

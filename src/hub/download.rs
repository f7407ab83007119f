//! Fetches one small file, and checks it against the hash that the hub states.

use super::Hub;
use crate::net::{download_agent, shown_url};
use ring::digest;
use std::time::Duration;
use ureq::Body;
use ureq::http::{Method, Request, Response};
use url::Url;

const LARGEST_FILE: u64 = 256 << 20;
const MOST_REDIRECTS: usize = 10;

/// The commit and etag become file names, so they are kept only if they are hashes.
pub struct Download {
    pub content: Vec<u8>,
    pub commit: Option<String>,
    pub etag: Option<String>,
}

pub fn fetch(hub: &Hub, path: &str) -> Result<Download, String> {
    let url = Url::parse(&format!("{}/{path}", hub.endpoint.trim_end_matches('/')))
        .map_err(|error| format!("HF_ENDPOINT is not a URL: {error}"))?;
    let head = follow(hub, Method::HEAD, &url, hub.head_patience)?;
    let hash = |name| {
        let value = header(&head, name)?.trim_start_matches("W/").trim_matches('"');
        (matches!(value.len(), 40 | 64) && value.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| value.to_owned())
    };
    let (commit, etag) = (hash("x-repo-commit"), hash("x-linked-etag").or_else(|| hash("etag")));
    let mut reply = follow(hub, Method::GET, &url, hub.download_patience)?;
    let content = reply.body_mut().with_config().limit(LARGEST_FILE).read_to_vec();
    let content = content.map_err(|error| format!("{}: {error}", shown_url(&url)))?;
    if etag.as_ref().is_some_and(|etag| !etag.eq_ignore_ascii_case(&hash_like(etag, &content))) {
        return Err(format!("{} does not match the hash that the hub states", shown_url(&url)));
    }
    Ok(Download { content, commit, etag })
}

/// Follows redirects. The token goes to the hub alone, and a HEAD stops there, since only the hub knows the hashes.
fn follow(hub: &Hub, method: Method, first: &Url, patience: Duration) -> Result<Response<Body>, String> {
    let mut url = first.clone();
    for _ in 0..MOST_REDIRECTS {
        let failed = |why: &dyn std::fmt::Display| format!("{}: {why}", shown_url(&url));
        let mut request = Request::builder().method(&method).uri(url.as_str());
        if let Some(token) = hub.token.as_ref().filter(|_| url.origin() == first.origin()) {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let agent = download_agent(&url, hub.ca_cert.as_deref(), patience).map_err(|error| failed(&error))?;
        let reply = agent.run(request.body(()).map_err(|error| failed(&error))?).map_err(|error| failed(&error))?;
        let next = header(&reply, "location").and_then(|location| url.join(location).ok());
        match (reply.status().as_u16(), next) {
            (200, _) => return Ok(reply),
            (301..=308, Some(next)) if method == Method::HEAD && next.origin() != first.origin() => return Ok(reply),
            (301..=308, Some(next)) => url = next,
            (status @ (401 | 403), _) => {
                return Err(failed(&format!("HTTP {status}; it does not exist, or it needs HF_TOKEN")));
            }
            (status, _) => return Err(failed(&format!("HTTP {status}"))),
        }
    }
    Err(format!("{}: too many redirects", shown_url(first)))
}

fn header<'a>(reply: &'a Response<Body>, name: &str) -> Option<&'a str> {
    reply.headers().get(name)?.to_str().ok()
}

/// A large file's etag is its SHA-256, and a small one's is its git blob id.
fn hash_like(etag: &str, content: &[u8]) -> String {
    let mut hash =
        digest::Context::new(if etag.len() == 64 { &digest::SHA256 } else { &digest::SHA1_FOR_LEGACY_USE_ONLY });
    if etag.len() != 64 {
        hash.update(format!("blob {}\0", content.len()).as_bytes());
    }
    hash.update(content);
    hex::encode(hash.finish())
}

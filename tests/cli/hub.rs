//! A hub on loopback, which answers both as Hugging Face and as ModelScope, and keeps its files on another host.

use crate::mock::*;
use crate::support::Workspace;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

pub const SHAREGPT_NAME: &str = "ShareGPT_V3_unfiltered_cleaned_split.json";
pub const SHAREGPT_ON_HUGGINGFACE: &str = "datasets/anon8231489123/ShareGPT_Vicuna_unfiltered";
pub const SHAREGPT_ON_MODELSCOPE: &str = "datasets/gliang1001/ShareGPT_V3_unfiltered_cleaned_split";
/// So that listings have several pages.
const FILES_ON_A_PAGE: usize = 2;

/// By repository, such as `models/org/name`, and path.
type Files = BTreeMap<(String, String), Vec<u8>>;

pub struct Hub {
    pub front: Mock,
    pub storage: Mock,
    bytes_sent: Arc<AtomicUsize>,
}

pub fn sha256(content: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, content))
}

impl Hub {
    pub fn new<C: AsRef<[u8]>>(files: &[(&str, &str, C)]) -> Self {
        Self::faulty(files, |_, reply| vec![write(reply)])
    }

    /// `fault` gets each download's number and its right reply, and says what to send.
    pub fn faulty<C: AsRef<[u8]>>(
        files: &[(&str, &str, C)],
        fault: impl Fn(usize, Vec<u8>) -> Vec<Step> + Send + Sync + 'static,
    ) -> Self {
        let files: Files = files
            .iter()
            .map(|(repo, path, content)| ((repo.to_string(), path.to_string()), content.as_ref().to_vec()))
            .collect();
        let bytes_sent = Arc::new(AtomicUsize::new(0));
        let downloads = AtomicUsize::new(0);
        let (contents, sent): (Vec<_>, _) = (files.values().cloned().collect(), bytes_sent.clone());
        let storage = Mock::new(move |request| {
            let reply = part_of(&contents[request.path[1..].parse::<usize>().unwrap()], request.header("range"));
            sent.fetch_add(reply.len(), SeqCst);
            Some(fault(downloads.fetch_add(1, SeqCst), reply))
        });
        let storage_url = storage.url.clone();
        let front = Mock::new(move |request| {
            let path = percent_encoding::percent_decode_str(&request.path).decode_utf8_lossy();
            Some(
                redirect(&files, &path, &storage_url)
                    .or_else(|| listing(&files, &path))
                    .unwrap_or_else(|| plain(404, "")),
            )
        });
        Self { front, storage, bytes_sent }
    }

    pub fn bytes_sent(&self) -> usize {
        self.bytes_sent.load(SeqCst)
    }

    pub fn workspace(&self) -> Workspace {
        self.serve(Workspace::new())
    }

    pub fn serve(&self, workspace: Workspace) -> Workspace {
        let workspace = workspace.with("HF_ENDPOINT", &self.front.url).with("MODELSCOPE_ENDPOINT", &self.front.url);
        workspace.with("HF_HUB_OFFLINE", "0").with("HF_TOKEN", "hf_token").with("MODELSCOPE_API_TOKEN", "ms_token")
    }
}

fn part_of(content: &[u8], range: Option<&str>) -> Vec<u8> {
    let size = content.len();
    let range = range.and_then(|range| range.strip_prefix("bytes=")?.split_once('-'));
    let (first, end) = range
        .map_or((0, size), |(first, last)| (first.parse().unwrap(), last.parse().map_or(size, |last: usize| last + 1)));
    let status =
        range.map_or("200 OK".into(), |_| format!("206 Partial\r\nContent-Range: bytes {first}-{}/{size}", end - 1));
    [format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n", end - first).as_bytes(), &content[first..end]].concat()
}

fn redirect(files: &Files, asked: &str, storage: &str) -> Option<Vec<Step>> {
    let (number, (_, content)) = files.iter().enumerate().find(|(_, ((repo, path), _))| {
        let (name, revision) = repo.split_once('@').unwrap_or((repo, "main"));
        let on_modelscope = asked.starts_with(&format!("/api/v1/{repo}/repo?"))
            && asked.split('&').any(|pair| pair == format!("FilePath={path}"));
        on_modelscope || asked == format!("/{}/resolve/{revision}/{path}", name.trim_start_matches("models/"))
    })?;
    let stated = format!(
        "X-Repo-Commit: {}\r\nX-Linked-Etag: \"{}\"\r\nX-Linked-Size: {}",
        "c".repeat(40),
        sha256(content),
        content.len()
    );
    Some(vec![write(format!(
        "HTTP/1.1 302 Found\r\nLocation: {storage}/{number}\r\n{stated}\r\nContent-Length: 0\r\n\r\n"
    ))])
}

fn listing(files: &Files, asked: &str) -> Option<Vec<Step>> {
    let within = |route: &dyn Fn(&str) -> String| {
        let found: Vec<_> = files.iter().filter(|((repo, _), _)| asked.starts_with(&route(repo))).collect();
        Some(found).filter(|found| !found.is_empty())
    };
    if let Some(found) = within(&|repo| format!("/api/v1/{repo}/repo/")) {
        let entries = found.iter().map(|((_, path), content)| json!({"Path": path, "Type": "blob", "Size": content.len(), "Sha256": sha256(content)}));
        return Some(plain(200, json!({"Code": 200, "Data": {"Files": entries.collect::<Value>()}})));
    }
    let found = within(&|repo| {
        repo.split_once('@').map_or(format!("/api/{repo}/tree/main?"), |(name, at)| format!("/api/{name}/tree/{at}?"))
    })?;
    let (route, page) = asked.split_once("&cursor=").map_or((asked, 0), |(route, page)| (route, page.parse().unwrap()));
    let entries = found.chunks(FILES_ON_A_PAGE).nth(page)?.iter().map(|((_, path), content)| {
        json!({"type": "file", "path": path, "size": content.len(), "oid": "0".repeat(40), "lfs": {"oid": sha256(content)}})
    });
    let body = entries.collect::<Value>().to_string();
    let has_more = (page + 1) * FILES_ON_A_PAGE < found.len();
    let link = if has_more { format!("Link: <{route}&cursor={}>; rel=\"next\"\r\n", page + 1) } else { String::new() };
    Some(vec![write(format!("HTTP/1.1 200 OK\r\n{link}Content-Length: {}\r\n\r\n{body}", body.len()))])
}

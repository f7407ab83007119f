//! The files of a repository, on a hub or in a folder.

use super::client::{Client, failure, header};
use super::error::{HubError, Problem};
use super::hash::{SHA256_DIGITS, as_hash};
use super::repo::{Kind, Repo};
use super::site::{MODELSCOPE_PAGE_SIZE, Site};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::path::Path;
use std::{fs, io};
use url::Url;

const MOST_FILES: usize = 200_000;
const MOST_PAGES: usize = 2_000;
/// Ends a loop of links.
const DEEPEST_FOLDER: usize = 8;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Listed {
    /// Within the repository, with `/` between folders.
    pub path: String,
    pub size: Option<u64>,
    pub hash: Option<String>,
}

impl Listed {
    pub fn sha256(&self) -> Option<String> {
        self.hash.clone().filter(|hash| hash.len() == SHA256_DIGITS)
    }

    /// `None` for a path that would lead out of the cache.
    fn new(path: &Value, size: &Value, hash: &Value) -> Option<Self> {
        let path = path.as_str().filter(|path| path.split('/').all(|part| !matches!(part, "" | "." | "..")))?;
        let size = size.as_u64().filter(|&size| size > 0);
        (!path.contains(char::is_control)).then(|| Self {
            path: path.into(),
            size,
            hash: hash.as_str().and_then(as_hash),
        })
    }
}

/// Sorted by path.
pub fn fetch(client: &Client, site: &Site, repo: &Repo) -> Result<Vec<Listed>, HubError> {
    let mut files = Vec::new();
    let mut url = site.listing_url(repo, 1)?;
    for page in 1..=MOST_PAGES {
        let (body, headers) = client.get_small(&url).map_err(|error| match error.problem {
            Problem::NoFile => HubError::new(Problem::NoAccess, format!("{}; it does not exist there", error.message)),
            _ => error,
        })?;
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        let next = if site.is_modelscope {
            let entries = modelscope_entries(&answer, &url)?;
            let listed = entries.iter().filter(|entry| entry["Type"] != "tree");
            files.extend(listed.filter_map(|file| Listed::new(&file["Path"], &file["Size"], &file["Sha256"])));
            let has_more = repo.kind == Kind::Dataset && entries.len() >= MODELSCOPE_PAGE_SIZE;
            has_more.then(|| site.listing_url(repo, page + 1)).transpose()?
        } else {
            let entries = answer.as_array().ok_or_else(|| failure(Problem::Other, &url, "it is no list of files"))?;
            files.extend(entries.iter().filter(|entry| entry["type"] == "file").filter_map(|file| {
                Listed::new(&file["path"], &file["size"], file.pointer("/lfs/oid").unwrap_or(&file["oid"]))
            }));
            header(&headers, "link").and_then(|links| next_page(links, &url))
        };
        let Some(next) = next else {
            files.sort_by(|one, other| one.path.cmp(&other.path));
            return Ok(files);
        };
        url = next;
        if files.len() > MOST_FILES {
            break;
        }
    }
    Err(failure(Problem::Other, &url, format!("the listing is over {MOST_FILES} files or {MOST_PAGES} pages")))
}

/// ModelScope reports errors with status 200 too.
fn modelscope_entries<'a>(answer: &'a Value, url: &Url) -> Result<&'a [Value], HubError> {
    let has_failed = answer["Success"] == false || answer["Code"].as_u64().is_some_and(|code| !matches!(code, 0 | 200));
    match (&answer["Data"]["Files"], has_failed) {
        (Value::Array(entries), false) => Ok(entries),
        (Value::Null, false) if answer["Data"].is_object() => Ok(&[]),
        _ => Err(failure(Problem::NoAccess, url, answer["Message"].as_str().unwrap_or("it is no list of files"))),
    }
}

fn next_page(links: &str, current: &Url) -> Option<Url> {
    let link = links.split('<').find(|link| link.contains("rel=\"next\""))?;
    current.join(link.split_once('>')?.0).ok()
}

/// Sorted by path, and without hidden files.
pub fn list_folder(root: &Path) -> io::Result<Vec<Listed>> {
    let mut files = Vec::new();
    let mut folders = vec![String::new()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(root.join(&folder))? {
            let name = entry?.file_name().into_string().ok().filter(|name| !name.starts_with('.'));
            let Some(path) = name.map(|name| format!("{folder}{name}")) else { continue };
            match fs::metadata(root.join(&path)) {
                Ok(found) if found.is_file() => files.push(Listed { path, size: Some(found.len()), hash: None }),
                Ok(found) if found.is_dir() && path.matches('/').count() < DEEPEST_FOLDER => folders.push(path + "/"),
                _ => {}
            }
        }
        if files.len() + folders.len() > MOST_FILES {
            return Err(io::Error::other(format!("it holds over {MOST_FILES} files")));
        }
    }
    files.sort_by(|one, other| one.path.cmp(&other.path));
    Ok(files)
}

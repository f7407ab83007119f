//! Elasticsearch or OpenSearch, in the indexes and fields of escli 0.2.3.

mod documents;
mod publish;
mod pull;

pub use publish::publish;
pub use pull::pull;

use crate::error::{Error, Result};
use crate::net::{Secrets, basic_credentials, download_agent, shown_text, variable};
use crate::settings::{Benchmark, IndexSettings};
use crate::words::printable;
use serde_json::{Value, json};
use std::time::Duration;
use ureq::http::{HeaderValue, Request};
use url::{Position, Url};

const PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_CALL: Duration = Duration::from_secs(180);
const LARGEST_ANSWER: u64 = 256 << 20;
const PAGE_SIZE: usize = 1000;

pub struct Index {
    /// With no secret in it, and no slash at its end.
    base: String,
    prefix: String,
    authorization: Option<HeaderValue>,
    agent: ureq::Agent,
    secrets: Secrets,
}

struct Answer {
    status: u16,
    body: Value,
}

struct Hit {
    index: String,
    id: String,
    source: Value,
}

impl Index {
    /// `None` where none is named.
    pub fn named(settings: &IndexSettings) -> Result<Option<Self>> {
        let Some(text) = settings.es_url.clone().map(|url| url.0).or_else(|| variable("ES_OM_DOMAIN")) else {
            return Ok(None);
        };
        let url =
            Url::parse(&text).ok().filter(|url| ["http", "https"].contains(&url.scheme()) && url.query().is_none());
        let url = url.ok_or_else(|| {
            Error::input(format!("the index's address, {}, must be like https://HOST:PORT", shown_text(&text)))
        })?;
        let mut secrets = Secrets::default();
        let header = basic_credentials(&url, &mut secrets).or_else(|| variable("ES_OM_AUTHORIZATION"));
        header.iter().filter_map(|header| header.rsplit(' ').next()).for_each(|secret| secrets.add(secret));
        let authorization = header.map(|header| HeaderValue::from_str(&header)).transpose();
        Ok(Some(Self {
            base: format!(
                "{}://{}",
                url.scheme(),
                url[Position::BeforeHost..Position::AfterPath].trim_end_matches('/')
            ),
            prefix: settings.index_prefix.clone(),
            authorization: authorization.map_err(|_| Error::input("ES_OM_AUTHORIZATION must be one line of ASCII"))?,
            agent: download_agent(&url, settings.es_ca_cert.as_deref(), PATIENCE)?,
            secrets,
        }))
    }

    pub fn required(settings: &IndexSettings) -> Result<Self> {
        Self::named(settings)?
            .ok_or_else(|| Error::input("no search index is named; set ES_OM_DOMAIN, or give --es-url"))
    }

    /// What the history knows it by.
    fn destination(&self) -> String {
        format!("{}/{}", self.base, self.prefix)
    }

    fn of(&self, benchmark: Benchmark) -> String {
        format!("{}_{}_v1", self.prefix, if benchmark == Benchmark::Serve { "serving" } else { benchmark.name() })
    }

    /// This one is tokpace's own.
    fn of_acceptances(&self) -> String {
        format!("{}_accepted_v1", self.prefix)
    }

    fn failure(&self, what: impl std::fmt::Display) -> Error {
        let mut words = format!("{}: {what}", self.base);
        self.secrets.blank_quoted(&mut words);
        Error::failed(printable(&words))
    }

    fn call(&self, method: &str, path: &str, body: String) -> Result<Answer> {
        let kind = if path.starts_with("_bulk") { "application/x-ndjson" } else { "application/json" };
        let mut request =
            Request::builder().method(method).uri(format!("{}/{path}", self.base)).header("Content-Type", kind);
        if let Some(header) = &self.authorization {
            request = request.header("Authorization", header);
        }
        let request = self.agent.configure_request(request.body(body).map_err(|error| self.failure(error))?);
        let request = request.timeout_global(Some(LONGEST_CALL)).allow_non_standard_methods(true).build();
        let mut response = self.agent.run(request).map_err(|error| {
            let is_of_trust = error.to_string().to_lowercase().contains("certificate");
            self.failure(format_args!(
                "{error}{}",
                if is_of_trust { "; if it is your own, name its issuer with --es-ca-cert" } else { "" }
            ))
        })?;
        let bytes = response
            .body_mut()
            .with_config()
            .limit(LARGEST_ANSWER)
            .read_to_vec()
            .map_err(|error| self.failure(error))?;
        let body = serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
        Ok(Answer { status: response.status().as_u16(), body })
    }

    /// The body of an answer that is a success.
    fn expect(&self, what: &str, Answer { status, body }: Answer) -> Result<Value> {
        let advice = match status {
            200..300 if body.is_object() => return Ok(body),
            401 | 403 => {
                "; check ES_OM_AUTHORIZATION, which is the whole header, as in \"Basic ...\" or \"ApiKey ...\""
            }
            200..=399 | 404 | 405 => "; check that this is the address of Elasticsearch or OpenSearch",
            _ => "",
        };
        Err(self.failure(format_args!("cannot {what}: HTTP {status} {:.300}{advice}", error_words(&body))))
    }

    /// Every match in these indexes, however many. A search that missed part of them is a failure.
    fn search(&self, indexes: &[String], query: Value, mut each: impl FnMut(Hit)) -> Result<()> {
        let path = format!("{}/_search?scroll=5m&ignore_unavailable=true&allow_no_indices=true", indexes.join(","));
        let first = json!({"size": PAGE_SIZE, "sort": ["_doc"], "query": query});
        let mut page = self.expect("search", self.call("POST", &path, first.to_string())?)?;
        let total = &page["hits"]["total"];
        let total = total["value"].as_u64().or(total.as_u64()).unwrap_or(u64::MAX);
        let mut seen = 0;
        loop {
            let is_whole = page["timed_out"] != true && page["_shards"]["failed"].as_u64().unwrap_or(0) == 0;
            let scroll = page["_scroll_id"].take();
            let hits = page.pointer_mut("/hits/hits").and_then(Value::as_array_mut).filter(|_| is_whole);
            let hits =
                std::mem::take(hits.ok_or_else(|| self.failure("a search missed part of the indexes; try again"))?);
            seen += hits.len() as u64;
            let is_last = hits.is_empty() || seen >= total || scroll.is_null();
            for mut hit in hits.into_iter().filter(Value::is_object) {
                let text = |key: &str| hit[key].as_str().unwrap_or_default().to_owned();
                each(Hit { index: text("_index"), id: text("_id"), source: hit["_source"].take() });
            }
            if is_last {
                let _ = scroll
                    .is_string()
                    .then(|| self.call("DELETE", "_search/scroll", json!({"scroll_id": [scroll]}).to_string()));
                break;
            }
            let next = json!({"scroll": "5m", "scroll_id": scroll}).to_string();
            page = self.expect("search on", self.call("POST", "_search/scroll", next)?)?;
        }
        match seen >= total || total == u64::MAX {
            true => Ok(()),
            false => Err(self.failure(format_args!("a search gave {seen} of its {total} documents; try again"))),
        }
    }

    /// One that is there keeps its own mappings.
    fn create(&self, name: &str, mappings: Value) -> Result<()> {
        if self.call("GET", &format!("{name}/_mapping"), String::new())?.status != 404 {
            return Ok(());
        }
        let answer = self.call("PUT", name, json!({"mappings": mappings}).to_string())?;
        match answer.body["error"]["type"] == "resource_already_exists_exception" {
            true => Ok(()),
            false => self.expect(&format!("create {name}"), answer).map(drop),
        }
    }
}

fn error_words(body: &Value) -> String {
    let error = body.get("error").unwrap_or(body);
    match (error["type"].as_str(), error["reason"].as_str()) {
        (Some(kind), Some(reason)) => format!("{kind}: {reason}"),
        _ => error.as_str().map_or_else(|| error.to_string(), String::from),
    }
}

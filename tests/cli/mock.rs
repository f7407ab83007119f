//! A server on loopback that plays a script for each request, and remembers what it was sent.

pub use crate::support::closed_port;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

pub const STREAM_HEAD: &str =
    "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";

#[derive(Clone)]
pub enum Step {
    Write(Vec<u8>),
    Sleep(u64),
    /// Again and again with this pause, until the client has gone.
    Forever(String, u64),
    Call(Arc<dyn Fn() + Send + Sync>),
    Close,
}

#[derive(Debug, Clone)]
pub struct Request {
    pub path: String,
    pub head: String,
    pub body: Value,
    /// Of a body of JSON Lines.
    lines: Vec<Value>,
    /// Its place among the generation requests.
    pub number: usize,
    pub connection: usize,
}

/// `None` leaves a request to a well-behaved server.
type Script = dyn Fn(&Request) -> Option<Vec<Step>> + Send + Sync;

pub struct Mock {
    pub url: String,
    seen: Arc<Mutex<Vec<Request>>>,
}

impl Request {
    pub fn is_generation(&self) -> bool {
        ["/completions", "/responses", "/messages"].iter().any(|route| self.path.contains(route))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head
            .lines()
            .filter_map(|line| line.split_once(": "))
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|h| h.1)
    }

    /// Where a search index is asked to put each document.
    pub fn documents(&self) -> Vec<&Value> {
        self.lines.iter().filter_map(|line| line.get("index")).collect()
    }

    pub fn prompt(&self) -> &str {
        self.body["prompt"].as_str().or(self.body["messages"][0]["content"][0]["text"].as_str()).unwrap_or_default()
    }
}

impl Mock {
    pub fn healthy() -> Self {
        Self::new(|_| None)
    }

    pub fn new(script: impl Fn(&Request) -> Option<Vec<Step>> + Send + Sync + 'static) -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").unwrap(), None, script)
    }

    /// The script is for generation requests only.
    pub fn generating(script: impl Fn(&Request) -> Vec<Step> + Send + Sync + 'static) -> Self {
        Self::new(move |request| request.is_generation().then(|| script(request)))
    }

    pub fn on(
        listener: TcpListener,
        tls: Option<Arc<ServerConfig>>,
        script: impl Fn(&Request) -> Option<Vec<Step>> + Send + Sync + 'static,
    ) -> Self {
        let scheme = if tls.is_some() { "https" } else { "http" };
        let mock = Self { url: format!("{scheme}://{}", listener.local_addr().unwrap()), seen: Arc::default() };
        let (seen, script): (_, Arc<Script>) = (mock.seen.clone(), Arc::new(script));
        thread::spawn(move || {
            for (connection, socket) in listener.incoming().flatten().enumerate() {
                let seen = seen.clone();
                let script = script.clone();
                let tls = tls.clone();
                socket.set_nodelay(true).unwrap();
                thread::spawn(move || match tls {
                    None => converse(socket, connection, &seen, &*script),
                    Some(tls) => converse(
                        StreamOwned::new(ServerConnection::new(tls).unwrap(), socket),
                        connection,
                        &seen,
                        &*script,
                    ),
                });
            }
        });
        mock
    }

    pub fn requests(&self) -> Vec<Request> {
        self.seen.lock().unwrap().clone()
    }

    pub fn generations(&self) -> Vec<Request> {
        self.requests().into_iter().filter(Request::is_generation).collect()
    }

    pub fn prompts(&self) -> Vec<String> {
        self.generations().iter().map(|request| request.prompt().to_owned()).collect()
    }
}

fn converse(
    stream: impl Read + Write,
    connection: usize,
    seen: &Mutex<Vec<Request>>,
    script: &Script,
) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if stream.read_line(&mut head)? == 0 {
                return Ok(());
            }
        }
        let path = head.split(' ').nth(1).unwrap().to_owned();
        let mut request = Request { path, head, body: Value::Null, lines: Vec::new(), number: 0, connection };
        let mut body = vec![0; request.header("content-length").map_or(0, |length| length.parse().unwrap())];
        stream.read_exact(&mut body)?;
        request.body = serde_json::from_slice(&body).unwrap_or_default();
        if request.path.contains("_bulk") {
            request.lines = serde_json::Deserializer::from_slice(&body).into_iter().flatten().collect();
        }
        {
            let mut seen = seen.lock().unwrap();
            request.number = seen.iter().filter(|earlier| earlier.is_generation()).count();
            seen.push(request.clone());
        }
        for step in script(&request).unwrap_or_else(|| well_behaved(&request)) {
            match step {
                Step::Write(bytes) => stream.get_mut().write_all(&bytes).and_then(|()| stream.get_mut().flush())?,
                Step::Sleep(ms) => thread::sleep(Duration::from_millis(ms)),
                Step::Forever(text, pause_ms) => loop {
                    stream.get_mut().write_all(text.as_bytes())?;
                    thread::sleep(Duration::from_millis(pause_ms));
                },
                Step::Call(action) => action(),
                Step::Close => return Ok(()),
            }
        }
    }
}

fn well_behaved(request: &Request) -> Vec<Step> {
    if request.is_generation() {
        good(request)
    } else if request.path.contains("/v1/models") {
        plain(200, json!({"data": [{"id": "m"}]}))
    } else {
        plain(404, "{}")
    }
}

pub fn write(text: impl Into<Vec<u8>>) -> Step {
    Step::Write(text.into())
}

pub fn plain(status: u16, body: impl ToString) -> Vec<Step> {
    let body = body.to_string();
    vec![write(format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\n\r\n{body}", body.len()))]
}

pub fn event(data: impl ToString) -> String {
    let event = format!("data: {}\n\n", data.to_string());
    format!("{:x}\r\n{event}\r\n", event.len())
}

pub fn token() -> String {
    event(json!({"choices": [{"text": " word"}]}))
}

/// The finish, the usage with one token for each word of the prompt, and the end of the body.
pub fn ending(request: &Request, tokens: u64) -> String {
    let usage = json!({"prompt_tokens": request.prompt().split_whitespace().count(), "completion_tokens": tokens});
    event(json!({"choices": [{"text": "", "finish_reason": "length"}], "usage": usage}))
        + &event("[DONE]")
        + "0\r\n\r\n"
}

/// As many tokens as were asked for.
pub fn good(request: &Request) -> Vec<Step> {
    let tokens = request.body["max_tokens"].as_u64().or(request.body["max_completion_tokens"].as_u64()).unwrap_or(1);
    let body = (0..tokens).flat_map(|_| [Step::Sleep(2), write(token())]);
    [write(STREAM_HEAD)].into_iter().chain(body).chain([write(ending(request, tokens))]).collect()
}

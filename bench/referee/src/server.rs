//! An OpenAI-style server that streams tokens on a timer and notes when each really left.

use crate::shape::{Script, Shape};
use crate::stream::Stream;
use crate::summary::{Timeline, summarize};
use crate::sys::{self, Poller};
use rustls::{ServerConfig, ServerConnection};
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::io;
use std::mem;
use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::rc::Rc;
use std::sync::Arc;

const LISTENER: usize = 0;
const STREAM_HEAD: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream; charset=utf-8\r\ntransfer-encoding: chunked\r\n\r\n";
const GENERATING_ROUTES: [&str; 4] = ["/completions", "/responses", "/messages", "/generate"];

struct Connection {
    socket: Stream,
    inbox: Vec<u8>,
    script: Option<Rc<Script>>,
    timeline: Timeline,
}

struct Server {
    ttft: i64,
    itl: i64,
    /// It has no tokenizer, so it is told how long prompts are.
    prompt_tokens: usize,
    connections: HashMap<usize, Connection>,
    due: BinaryHeap<Reverse<(i64, usize)>>,
    finished: Vec<Timeline>,
    tokens_sent: u64,
    shape: Shape,
    /// By whether it is for chat, and its number of tokens.
    scripts: HashMap<(bool, usize), Rc<Script>>,
}

pub fn run(
    port: u16,
    ttft_ms: f64,
    itl_ms: f64,
    prompt_tokens: usize,
    shape: Shape,
    tls: Option<Arc<ServerConfig>>,
) -> io::Result<()> {
    let listener = TcpListener::bind(("127.0.0.1", port))?;
    listener.set_nonblocking(true)?;
    sys::widen_backlog(listener.as_raw_fd());
    sys::stamp_arrivals(listener.as_raw_fd());
    println!("{}", listener.local_addr()?.port());

    let mut poller = Poller::new();
    poller.watch(listener.as_raw_fd(), LISTENER);
    let mut server = Server {
        ttft: (ttft_ms * 1e6) as i64,
        itl: (itl_ms * 1e6) as i64,
        prompt_tokens,
        connections: HashMap::new(),
        due: BinaryHeap::new(),
        finished: Vec::new(),
        tokens_sent: 0,
        shape,
        scripts: HashMap::new(),
    };
    let mut next_id = LISTENER;
    let mut buf = vec![0; 1 << 18];
    loop {
        let wait = server.due.peek().map_or(1_000_000_000, |Reverse((at, _))| at - sys::now());
        for id in poller.wait(wait) {
            if id != LISTENER {
                if server.read(id, &mut buf).is_err() {
                    server.connections.remove(&id);
                }
                continue;
            }
            while let Ok((socket, _)) = listener.accept() {
                next_id += 1;
                socket.set_nodelay(true)?;
                poller.watch(socket.as_raw_fd(), next_id);
                let session = tls.clone().map(ServerConnection::new).transpose().map_err(io::Error::other)?;
                let socket = Stream::new(socket, session.map(Into::into));
                let timeline = Timeline::default();
                server.connections.insert(next_id, Connection { socket, inbox: vec![], script: None, timeline });
            }
        }
        server.send_due_tokens();
    }
}

impl Server {
    fn read(&mut self, id: usize, buf: &mut [u8]) -> io::Result<()> {
        let Some(connection) = self.connections.get_mut(&id) else { return Ok(()) };
        let mut plain = Vec::new();
        let (bytes, arrived) = connection.socket.receive(buf, &mut plain)?;
        connection.inbox.extend_from_slice(bytes);
        let Some((path, body)) = take_request(&mut connection.inbox)? else { return Ok(()) };

        if GENERATING_ROUTES.iter().any(|route| path.ends_with(route)) {
            let body: Value = serde_json::from_slice(&body)?;
            let limits =
                ["/max_completion_tokens", "/max_tokens", "/max_output_tokens", "/sampling_params/max_new_tokens"];
            let wanted = limits.iter().find_map(|place| body.pointer(place)?.as_u64()).unwrap_or(16).max(1) as usize;
            let is_chat = path.contains("/chat/");
            let shape = if is_chat && self.shape == Shape::Vllm { Shape::VllmChat } else { self.shape };
            let write = || Rc::new(shape.script(self.prompt_tokens, wanted));
            connection.script = Some(self.scripts.entry((is_chat, wanted)).or_insert_with(write).clone());
            connection.timeline = Timeline { start: arrived, tokens: Vec::with_capacity(wanted) };
            self.due.push(Reverse((arrived + self.ttft, id)));
            return connection.socket.send(STREAM_HEAD.as_bytes()).map(drop);
        }
        if path == "/metrics" {
            let tokens = self.tokens_sent;
            let running = self.due.len();
            let text =
                format!("vllm:generation_tokens_total {tokens}\nvllm:num_requests_running {running}\n{}", padding());
            let reply = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{text}", text.len());
            return connection.socket.send(reply.as_bytes()).map(drop);
        }
        let (status, reply) = match path.split_once("?last=").unwrap_or((&path, "")) {
            ("/health", _) => ("200 OK", json!({})),
            ("/v1/models", _) => ("200 OK", json!({"object": "list", "data": [{"id": "referee", "root": "referee"}]})),
            ("/truth", last) => ("200 OK", truth(mem::take(&mut self.finished), last.parse().unwrap_or(usize::MAX))),
            _ => ("404 Not Found", json!({"detail": "Not Found"})),
        };
        let reply = reply.to_string();
        let head = format!("HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {}", reply.len());
        connection.socket.send(format!("{head}\r\n\r\n{reply}").as_bytes()).map(drop)
    }

    /// Sends a bounded batch, so that new requests are read even when sending falls behind.
    fn send_due_tokens(&mut self) {
        for _ in 0..256 {
            let Some(&Reverse((at, id))) = self.due.peek().filter(|Reverse((at, _))| *at <= sys::now()) else { return };
            self.due.pop();
            let Some(connection) = self.connections.get_mut(&id) else { continue };
            let Some(script) = &connection.script else { continue };
            let place = connection.timeline.tokens.len();
            let last = place + 1 == script.tokens.len();
            let mut sent = connection.socket.send(script.tokens[place].as_bytes());
            connection.timeline.tokens.extend(sent.iter());
            self.tokens_sent += 1;
            if last {
                sent = sent.and_then(|_| connection.socket.send(script.closing.as_bytes()));
                self.finished.push(mem::take(&mut connection.timeline));
            } else {
                self.due.push(Reverse((at + self.itl, id)));
            }
            if sent.is_err() {
                self.connections.remove(&id);
            }
        }
    }
}

/// Makes the metrics about as long as vLLM's.
fn padding() -> String {
    let bucket = |edge| {
        format!("vllm:e2e_request_latency_seconds_bucket{{engine=\"0\",le=\"{edge}\",model_name=\"referee\"}} 0\n")
    };
    (0..500).map(bucket).collect()
}

fn take_request(inbox: &mut Vec<u8>) -> io::Result<Option<(String, Vec<u8>)>> {
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut request = httparse::Request::new(&mut headers);
    let httparse::Status::Complete(head) = request.parse(inbox).map_err(io::Error::other)? else { return Ok(None) };
    let length = request.headers.iter().find(|h| h.name.eq_ignore_ascii_case("content-length"));
    let length: usize = length.and_then(|h| str::from_utf8(h.value).ok()?.parse().ok()).unwrap_or(0);
    if inbox.len() < head + length {
        return Ok(None);
    }
    let path = request.path.unwrap_or("/").to_owned();
    Ok(Some((path, inbox.drain(..head + length).skip(head).collect())))
}

fn truth(mut timelines: Vec<Timeline>, last: usize) -> Value {
    timelines.sort_by_key(|t| t.start);
    let timelines = &timelines[timelines.len().saturating_sub(last)..];
    let mut result = summarize(timelines);
    result.insert("arrivals_ns".into(), timelines.iter().map(|t| t.start).collect());
    result.insert("ends_ns".into(), timelines.iter().map(|t| t.tokens.last().copied()).collect());
    result.into()
}

//! An OpenAI-style server that streams tokens on a timer and notes when each really left.

use crate::stream::Stream;
use crate::summary::{Timeline, summarize};
use crate::sys::{self, Poller};
use rustls::ServerConfig;
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::io;
use std::mem;
use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::sync::Arc;

const LISTENER: usize = 0;
const STREAM_HEAD: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream; charset=utf-8\r\ntransfer-encoding: chunked\r\n\r\n";
const ENVELOPE: &str = r#""id":"cmpl-5f0c1b7e9a2d4c38b6e1d0a4f7c92e35","created":1790000000,"model":"referee""#;

struct Connection {
    socket: Stream,
    inbox: Vec<u8>,
    chat: bool,
    wanted: usize,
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
    /// A token's frame, indexed by `[chat][last]`.
    frames: [[String; 2]; 2],
}

pub fn run(
    port: u16,
    ttft_ms: f64,
    itl_ms: f64,
    prompt_tokens: usize,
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
        frames: [false, true].map(|chat| [false, true].map(|last| token_frame(chat, last))),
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
                let socket = Stream::new(socket, tls.clone())?;
                let timeline = Timeline::default();
                server
                    .connections
                    .insert(next_id, Connection { socket, inbox: vec![], chat: false, wanted: 0, timeline });
            }
        }
        server.send_due_tokens();
    }
}

impl Server {
    fn read(&mut self, id: usize, buf: &mut [u8]) -> io::Result<()> {
        let Some(connection) = self.connections.get_mut(&id) else { return Ok(()) };
        let arrived = connection.socket.receive(buf, &mut connection.inbox)?;
        let Some((path, body)) = take_request(&mut connection.inbox)? else { return Ok(()) };

        if path.ends_with("/completions") {
            let body: Value = serde_json::from_slice(&body)?;
            let wanted = body["max_completion_tokens"].as_u64().or(body["max_tokens"].as_u64());
            connection.wanted = wanted.unwrap_or(16).max(1) as usize;
            connection.chat = path.contains("/chat/");
            connection.timeline = Timeline { start: arrived, tokens: Vec::with_capacity(connection.wanted) };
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
            let last = connection.timeline.tokens.len() + 1 == connection.wanted;
            let mut sent = connection.socket.send(self.frames[connection.chat as usize][last as usize].as_bytes());
            connection.timeline.tokens.extend(sent.iter());
            self.tokens_sent += 1;
            if last {
                sent = sent
                    .and_then(|_| connection.socket.send(closing_frames(connection, self.prompt_tokens).as_bytes()));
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

fn frame(data: &str) -> String {
    format!("{:x}\r\ndata: {data}\n\n\r\n", data.len() + 8)
}

fn object(chat: bool) -> &'static str {
    if chat { "chat.completion.chunk" } else { "text_completion" }
}

fn token_frame(chat: bool, last: bool) -> String {
    let text = if chat { r#""delta":{"content":" the"}"# } else { r#""text":" the""# };
    let finish = if last { r#""length""# } else { "null" };
    let choice = format!(r#"{{"index":0,{text},"logprobs":null,"finish_reason":{finish},"stop_reason":null}}"#);
    frame(&format!(r#"{{{ENVELOPE},"object":"{}","choices":[{choice}],"usage":null}}"#, object(chat)))
}

fn closing_frames(connection: &Connection, input: usize) -> String {
    let usage = json!({"prompt_tokens": input, "completion_tokens": connection.wanted, "total_tokens": input + connection.wanted});
    let usage = format!(r#"{{{ENVELOPE},"object":"{}","choices":[],"usage":{usage}}}"#, object(connection.chat));
    frame(&usage) + &frame("[DONE]") + "0\r\n\r\n"
}

//! As much of HTTP/1.1 as the simulator needs.

use serde_json::{Value, json};

const LONGEST_HEAD: usize = 64 << 10;
pub const LONGEST_BODY: usize = 256 << 20;

pub const STREAM_HEAD: &str =
    "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";
pub const STREAM_END: &str = "0\r\n\r\n";

pub struct Request {
    pub method: String,
    pub path: String,
    pub authorization: Option<String>,
    pub wants_close: bool,
    pub body: Vec<u8>,
}

/// Takes a whole request off the front of `inbox`. The error is the reply to give before closing.
pub fn take_request(inbox: &mut Vec<u8>) -> Result<Option<Request>, String> {
    let mut headers = [httparse::EMPTY_HEADER; 128];
    let mut head = httparse::Request::new(&mut headers);
    let head_length = match head.parse(inbox) {
        Ok(httparse::Status::Complete(length)) => length,
        Ok(httparse::Status::Partial) if inbox.len() < LONGEST_HEAD => return Ok(None),
        _ => return Err(error(400, "this is not an HTTP/1.1 request")),
    };
    let header = |name: &str| {
        let header = head.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?;
        Some(String::from_utf8_lossy(header.value).trim().to_owned())
    };
    let length = header("content-length").map_or(Ok(0), |length| length.parse::<usize>()).ok();
    let Some(length) = length.filter(|&length| length <= LONGEST_BODY && header("transfer-encoding").is_none()) else {
        return Err(error(400, &format!("a body needs a Content-Length of at most {LONGEST_BODY}")));
    };
    let Some(body) = inbox.get(head_length..head_length + length) else { return Ok(None) };
    let request = Request {
        method: head.method.unwrap_or_default().into(),
        path: head.path.and_then(|path| path.split('?').next()).unwrap_or_default().into(),
        authorization: header("authorization"),
        wants_close: header("connection").is_some_and(|value| value.eq_ignore_ascii_case("close")),
        body: body.to_vec(),
    };
    inbox.drain(..head_length + length);
    Ok(Some(request))
}

pub fn reply(status: u16, content_type: &str, body: &str) -> String {
    let reason = if status == 200 { "OK" } else { "Error" };
    format!(
        "HTTP/1.1 {status} {reason}\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

pub fn json_reply(body: &Value) -> String {
    reply(200, "application/json", &body.to_string())
}

pub fn error_body(status: u16, message: &str) -> Value {
    json!({"error": {"message": message, "code": status}})
}

pub fn error(status: u16, message: &str) -> String {
    reply(status, "application/json", &error_body(status, message).to_string())
}

/// One server-sent event in one HTTP chunk.
pub fn event(data: impl std::fmt::Display) -> String {
    chunk(&format!("data: {data}\n\n"))
}

pub fn chunk(text: &str) -> String {
    format!("{:x}\r\n{text}\r\n", text.len())
}

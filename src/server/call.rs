//! One unmeasured request. It goes the way that the load will go, so that it meets the same proxy and TLS trouble.

use crate::net::{Link, LinkError, LinkErrorKind, ReadBuffers, Route};
use crate::protocol::{Piece, ResponseParser, error_words};
use crate::words::printable;
use mio::{Events, Poll, Token};
use serde_json::Value;
use std::sync::Arc;
use std::time::{Duration, Instant};

const LONGEST_BODY: usize = 64 << 20;

/// For routes that a server may not have.
pub const BRIEFLY: Duration = Duration::from_secs(10);

pub struct Answer {
    pub status: u16,
    pub body: Vec<u8>,
    redirect: Option<String>,
}

impl Answer {
    /// Null unless the status is 200 and the body is JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).ok().filter(|_| self.status == 200).unwrap_or_default()
    }

    /// Whether it has status 200, and is not what some servers send with that for any route: an error or a web page.
    pub fn is_yes(&self) -> bool {
        let json = self.json();
        let is_page = self.body.trim_ascii_start().starts_with(b"<");
        let has_error = !json["error"].is_null() && json["error"] != "" && json["error"] != false;
        self.status == 200 && !is_page && !has_error && json["success"] != false && json["object"] != "error"
    }

    /// Whether the server has no such route.
    pub fn is_missing(&self) -> bool {
        matches!(self.status, 300..400 | 404 | 405 | 501)
            || (self.status == 200 && !self.is_yes() && self.json()["success"] != false)
    }

    /// The status and the server's words, fit to be shown.
    pub fn describe(&self, route: &Route) -> String {
        let mut words =
            self.redirect.as_ref().map_or_else(|| error_words(&self.body), |to| format!("redirects to {to}"));
        route.secrets.blank_quoted(&mut words);
        printable(&format!("HTTP {} {words}", self.status)).chars().take(300).collect()
    }
}

pub fn get(route: &Route, path: &str, patience: Duration) -> Result<Answer, LinkError> {
    exchange(route, format!("{}Connection: close\r\n\r\n", route.head("GET", path)), patience)
}

pub fn post(route: &Route, path: &str, body: &Value, patience: Duration) -> Result<Answer, LinkError> {
    let body = body.to_string();
    let head = route.head("POST", path);
    exchange(route, format!("{head}Connection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len()), patience)
}

fn exchange(route: &Route, request: String, patience: Duration) -> Result<Answer, LinkError> {
    let lost = |why: String| LinkError::new(LinkErrorKind::Lost, why);
    let mut poll = Poll::new().map_err(|error| LinkError::new(LinkErrorKind::Resources, error.to_string()))?;
    let mut link = Link::connect(route, poll.registry(), Token(0))?;
    let mut events = Events::with_capacity(4);
    let mut buffers = ReadBuffers::default();
    let mut parser = ResponseParser::default();
    let mut unsent = Some(Arc::new(request.into_bytes()));
    let mut answer = Answer { status: 0, body: Vec::new(), redirect: None };
    let deadline = Instant::now() + patience;
    let time_left = || {
        let left = deadline.checked_duration_since(Instant::now());
        left.ok_or_else(|| lost(format!("no answer within {:.0} s", patience.as_secs_f64())))
    };
    loop {
        // An interrupted wait is only a short one.
        let _ = poll.poll(&mut events, Some(time_left()?));
        link.continue_opening(route, &mut buffers)?;
        if !link.is_open() {
            continue;
        } else if let Some(request) = unsent.take() {
            link.stage(std::slice::from_ref(&request))?;
        }
        let written = link.flush();
        while let Some(mut arrival) = link.receive(&mut buffers)? {
            while let Some(piece) = parser.next(&mut arrival.bytes).map_err(lost)? {
                match piece {
                    Piece::Head { status } => {
                        answer.status = status;
                        answer.redirect = parser.redirect().map(Into::into);
                    }
                    Piece::Body(bytes) if answer.body.len() < LONGEST_BODY => answer.body.extend_from_slice(bytes),
                    Piece::Body(_) => return Err(lost(format!("the answer is over {} MiB", LONGEST_BODY >> 20))),
                    Piece::End => return Ok(answer),
                }
            }
            if arrival.closed {
                return if parser.ends_at_close() {
                    Ok(answer)
                } else {
                    Err(lost("the connection was closed with no answer".into()))
                };
            }
            time_left()?;
        }
        written?;
    }
}

//! One non-blocking connection: TCP, then a proxy tunnel and TLS where the route has them.

use super::Route;
use super::link_error::{LinkError, LinkErrorKind};
use super::outbox::{Chunk, Outbox};
use crate::sys;
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
use rustls::ClientConnection;
use std::io::{ErrorKind, Read, Write};
use std::sync::Arc;
use std::time::Duration;

const LONGEST_TUNNEL_REPLY: usize = 16 << 10;

/// Shared by all the links of a thread.
pub struct ReadBuffers {
    raw: Box<[u8]>,
    plain: Vec<u8>,
}

impl Default for ReadBuffers {
    fn default() -> Self {
        Self { raw: vec![0; 256 << 10].into(), plain: Vec::new() }
    }
}

/// What one read gave.
pub struct Arrival<'a> {
    pub bytes: &'a [u8],
    pub wall_stamp: Option<Duration>,
    /// The server has closed its side after these bytes.
    pub closed: bool,
    /// The read filled the buffer, so more may wait.
    pub more: bool,
}

enum Phase {
    Connecting,
    /// Holds the proxy's reply so far.
    Tunnelling(Vec<u8>),
    Handshaking,
    Open,
}

pub struct Link {
    socket: TcpStream,
    phase: Phase,
    tls: Option<Box<ClientConnection>>,
    /// Plain bytes. TLS keeps its own.
    outbox: Outbox,
    /// The segments known of: those counted by the kernel when last asked, and one for each read since.
    segments: u32,
}

impl Link {
    pub fn connect(route: &Route, registry: &Registry, token: Token) -> Result<Self, LinkError> {
        let address = route.address()?;
        let connect = || {
            let mut socket = TcpStream::connect(address)?;
            socket.set_nodelay(true)?;
            sys::stamp_arrivals(&socket);
            registry.register(&mut socket, token, Interest::READABLE | Interest::WRITABLE)?;
            Ok(socket)
        };
        let socket = connect().map_err(|error| route.connect_error(&error))?;
        Ok(Self { socket, phase: Phase::Connecting, tls: None, outbox: Outbox::default(), segments: 0 })
    }

    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open)
    }

    /// Takes the opening as far as it goes without waiting.
    pub fn continue_opening(&mut self, route: &Route, buffers: &mut ReadBuffers) -> Result<(), LinkError> {
        if matches!(self.phase, Phase::Connecting) {
            if let Some(error) = self.socket.take_error().unwrap_or_else(Some) {
                return Err(route.connect_error(&error));
            } else if self.socket.peer_addr().is_err() {
                return Ok(());
            }
            match route.tunnel_request() {
                Some(request) => {
                    self.stage(&[Arc::new(request.into_bytes())])?;
                    self.phase = Phase::Tunnelling(Vec::new());
                }
                None => self.start_tls(route)?,
            }
        }
        while !self.is_open() {
            let kind = if self.tls.is_some() { LinkErrorKind::Tls } else { LinkErrorKind::Proxy };
            let broken = |error: LinkError| LinkError { kind, ..error };
            self.flush().map_err(broken)?;
            if self.tls.as_ref().is_some_and(|tls| !tls.is_handshaking()) {
                self.phase = Phase::Open;
                break;
            }
            let Some(arrival) = self.receive(buffers).map_err(broken)? else { break };
            if let Phase::Tunnelling(reply) = &mut self.phase {
                reply.extend_from_slice(arrival.bytes);
                if tunnel_is_up(reply)? {
                    self.start_tls(route)?;
                }
            }
            if arrival.closed {
                return Err(LinkError::new(kind, "the connection was closed during its handshake"));
            }
        }
        Ok(())
    }

    fn start_tls(&mut self, route: &Route) -> Result<(), LinkError> {
        self.phase = Phase::Open;
        if let Some((config, name)) = &route.tls {
            let mut connection = ClientConnection::new(config.clone(), name.clone()).map_err(LinkError::tls)?;
            connection.set_buffer_limit(None);
            self.tls = Some(Box::new(connection));
            self.phase = Phase::Handshaking;
        }
        Ok(())
    }

    /// Gets bytes ready for `flush`, so that encrypting them comes before the request's clock.
    pub fn stage(&mut self, chunks: &[Chunk]) -> Result<(), LinkError> {
        match &mut self.tls {
            Some(tls) => {
                // Each write makes records of its own, and many chunks are only a few bytes.
                let whole = Vec::from_iter(chunks.iter().map(|chunk| chunk.as_slice())).concat();
                tls.writer().write_all(&whole).map_err(LinkError::lost)?;
            }
            None => self.outbox.fill(chunks),
        }
        Ok(())
    }

    pub fn has_unsent(&self) -> bool {
        !self.outbox.is_empty() || self.tls.as_ref().is_some_and(|tls| tls.wants_write())
    }

    /// Writes what the socket will take.
    pub fn flush(&mut self) -> Result<(), LinkError> {
        while self.has_unsent() {
            let outcome = match &mut self.tls {
                Some(tls) if self.outbox.is_empty() => tls.write_tls(&mut self.socket).map(drop),
                _ => self.outbox.write_to(&mut self.socket),
            };
            match outcome {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                other => other.map_err(LinkError::lost)?,
            }
            if !self.has_unsent() {
                // A server without TCP_NODELAY holds its first tokens until its headers are acknowledged.
                sys::acknowledge_at_once(&self.socket);
            }
        }
        Ok(())
    }

    /// Reads once. `None` when nothing waits.
    pub fn receive<'a>(&mut self, buffers: &'a mut ReadBuffers) -> Result<Option<Arrival<'a>>, LinkError> {
        let received = match sys::receive(&self.socket, &mut buffers.raw) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
            other => other.map_err(LinkError::lost)?,
        };
        let mut closed = received.bytes == 0;
        let more = received.bytes == buffers.raw.len();
        let mut bytes = &buffers.raw[..received.bytes];
        self.segments = self.segments.wrapping_add(1);
        if let Some(tls) = &mut self.tls {
            buffers.plain.clear();
            while !bytes.is_empty() && !closed {
                tls.read_tls(&mut bytes).map_err(LinkError::lost)?;
                let state = tls.process_new_packets().map_err(LinkError::tls)?;
                let had = buffers.plain.len();
                buffers.plain.resize(had + state.plaintext_bytes_to_read(), 0);
                tls.reader().read_exact(&mut buffers.plain[had..]).map_err(LinkError::lost)?;
                closed = state.peer_has_closed();
            }
            bytes = &buffers.plain;
        }
        Ok(Some(Arrival { bytes, wall_stamp: received.wall_stamp, closed, more }))
    }

    /// Whether each read since the last call is known to have held a single TCP segment.
    pub fn reads_were_single_segments(&mut self) -> bool {
        let Some(counted) = sys::data_segments_received(&self.socket) else { return false };
        std::mem::replace(&mut self.segments, counted) == counted
    }
}

fn tunnel_is_up(reply: &[u8]) -> Result<bool, LinkError> {
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut response = httparse::Response::new(&mut headers);
    let words = match response.parse(reply) {
        Ok(httparse::Status::Partial) if reply.len() < LONGEST_TUNNEL_REPLY => return Ok(false),
        Ok(httparse::Status::Complete(_)) => match response.code.unwrap_or_default() {
            200..300 => return Ok(true),
            status => format!("HTTP {status} {}", response.reason.unwrap_or_default()),
        },
        _ => "its reply is not HTTP".into(),
    };
    Err(LinkError::new(LinkErrorKind::Proxy, format!("the proxy refused a tunnel: {words}")))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use std::os::linux::net::TcpStreamExt;

    #[test]
    fn a_reused_connection_does_not_delay_its_acknowledgements() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let mut ours = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (mut servers, _) = listener.accept().unwrap();
        let socket = TcpStream::from_std(ours.try_clone().unwrap());
        let mut link = Link { socket, phase: Phase::Open, tls: None, outbox: Outbox::default(), segments: 0 };
        for _ in 0..20 {
            link.stage(&[Arc::new(b"?".into())]).unwrap();
            link.flush().unwrap();
            assert!(ours.quickack().unwrap());
            servers.read_exact(&mut [0]).unwrap();
            servers.write_all(b"!").unwrap();
            ours.read_exact(&mut [0]).unwrap();
        }
    }
}

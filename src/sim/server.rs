//! The simulator's sockets and clock, on one thread.

use super::engine::{Engine, Step};
use super::generation::{Generation, Next};
use super::http;
use super::routes::{Response, Routes};
use crate::error::{Error, Result};
use crate::settings::SimSettings;
use crate::sys::{self, Alarm};
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};
use socket2::{Domain, Socket, Type};
use std::collections::HashMap;
use std::convert::Infallible;
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::time::Duration;

const LISTENER: Token = Token(usize::MAX);
const ALARM: Token = Token(usize::MAX - 1);
/// The system cuts this down to its own limit.
const BACKLOG: i32 = 65_535;

struct Client {
    socket: TcpStream,
    inbox: Vec<u8>,
    outbox: Vec<u8>,
    generation: Option<Generation>,
    /// Close once the reply under way has been written.
    closing: bool,
}

pub struct Simulator {
    address: SocketAddr,
    listener: TcpListener,
    poll: Poll,
    alarm: Alarm,
    routes: Routes,
    engine: Engine,
    /// By a number that is never used again, and that also names the client's sequence.
    clients: HashMap<usize, Client>,
    clients_accepted: usize,
    /// The step under way, and when it ends on the monotonic clock.
    step: Option<(Duration, Step)>,
}

impl Simulator {
    pub fn bind(settings: &SimSettings) -> Result<Self> {
        let wanted = SocketAddr::new(settings.host, settings.port);
        let bind = || {
            sys::raise_open_file_limit();
            let socket = Socket::new(Domain::for_address(wanted), Type::STREAM, None)?;
            socket.set_reuse_address(true)?;
            socket.set_nonblocking(true)?;
            socket.bind(&wanted.into())?;
            socket.listen(BACKLOG)?;
            let mut listener = TcpListener::from_std(socket.into());
            let poll = Poll::new()?;
            poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
            Ok(Self {
                address: listener.local_addr()?,
                listener,
                alarm: Alarm::new(poll.registry(), ALARM)?,
                poll,
                routes: Routes::new(settings),
                engine: Engine::new(settings),
                clients: HashMap::new(),
                clients_accepted: 0,
                step: None,
            })
        };
        bind().map_err(|error: io::Error| {
            Error::failed(format!("cannot listen on {wanted}: {error}; try another --port"))
        })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Serves until the process ends.
    pub fn serve(mut self) -> Result<Infallible> {
        let mut events = Events::with_capacity(1024);
        loop {
            let timeout = self.step.as_ref().and_then(|_| self.alarm.poll_timeout());
            match self.poll.poll(&mut events, timeout) {
                Err(error) if error.kind() != ErrorKind::Interrupted => return Err(Error::failed(error)),
                _ => {}
            }
            for event in &events {
                match event.token() {
                    LISTENER => self.accept(),
                    ALARM => {}
                    Token(id) => self.read(id),
                }
            }
            self.advance();
        }
    }

    fn accept(&mut self) {
        while let Ok((mut socket, _)) = self.listener.accept() {
            self.clients_accepted += 1;
            let id = self.clients_accepted;
            let both = Interest::READABLE | Interest::WRITABLE;
            if socket
                .set_nodelay(true)
                .and_then(|()| self.poll.registry().register(&mut socket, Token(id), both))
                .is_ok()
            {
                self.clients
                    .insert(id, Client { socket, inbox: vec![], outbox: vec![], generation: None, closing: false });
            }
        }
    }

    fn read(&mut self, id: usize) {
        let Some(client) = self.clients.get_mut(&id) else { return };
        let room = (2 * http::LONGEST_BODY).saturating_sub(client.inbox.len());
        match (&client.socket).take(room as u64).read_to_end(&mut client.inbox) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.answer(id),
            _ => self.hang_up(id),
        }
    }

    /// Answers the requests that wait, and writes what there is to write.
    fn answer(&mut self, id: usize) {
        let Some(client) = self.clients.get_mut(&id) else { return };
        while client.generation.is_none() && !client.closing {
            let (response, closing) = match http::take_request(&mut client.inbox) {
                Ok(None) => break,
                Ok(Some(request)) => (self.routes.respond(&request, &mut self.engine, id), request.wants_close),
                Err(refusal) => (Response::Whole(refusal), true),
            };
            client.closing = closing;
            match response {
                Response::Whole(reply) => client.outbox.extend_from_slice(reply.as_bytes()),
                Response::Generate(_, generation) if generation.begin(&mut client.outbox) == Next::Close => {
                    client.closing = true
                }
                Response::Generate(sequence, generation) => {
                    self.engine.submit(sequence);
                    client.generation = Some(generation);
                }
            }
        }
        while !client.outbox.is_empty() {
            match client.socket.write(&client.outbox) {
                Ok(count) => drop(client.outbox.drain(..count)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(_) => return self.hang_up(id),
            }
        }
        if client.closing && client.generation.is_none() {
            self.hang_up(id);
        }
    }

    fn hang_up(&mut self, id: usize) {
        if self.clients.remove(&id).is_some_and(|client| client.generation.is_some()) {
            self.engine.abort(id);
        }
    }

    /// Delivers the step that has ended, and begins the next where that one was meant to end.
    fn advance(&mut self) {
        let now = sys::monotonic_now();
        let mut begin = now;
        if let Some((end, step)) = self.step.take_if(|(end, _)| *end <= now) {
            // After a long delay, catching up would send tokens in a rush.
            begin = end.max(now.saturating_sub(step.cost / 2));
            for token in step.tokens {
                let Some(client) = self.clients.get_mut(&token.id) else { continue };
                let next = client
                    .generation
                    .as_mut()
                    .map(|generation| generation.add_token(token.cached_tokens, &mut client.outbox));
                client.generation.take_if(|_| next != Some(Next::Wait));
                client.closing |= next == Some(Next::Close);
                self.answer(token.id);
            }
        }
        if self.step.is_none() {
            self.step = self.engine.step().map(|step| (begin + step.cost, step));
            if let Some((end, _)) = self.step {
                self.alarm.set(end);
            }
        }
    }
}

//! The engine's port: finding a free one, and telling who listens on it.

use crate::error::{Error, Result};
use crate::sys::{self, Process, SocketId};
use rand::TryRng;
use rand::rngs::SysRng;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::ops::Range;

/// Below those that systems hand to outgoing connections, which could take it while the engine loads.
const PORTS: Range<u16> = 15_000..32_000;
const TRIES: usize = 200;

pub enum Listening {
    Nobody,
    Ours(Vec<Process>),
    /// The system does not tell.
    Unknown,
    Other(String),
}

pub fn address(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

/// At random, so that jobs which start together pick different ones.
pub fn pick() -> Result<u16> {
    let draws = std::iter::repeat_with(|| SysRng.try_next_u32().unwrap_or_else(|_| std::process::id()));
    let mut ports = draws.take(TRIES).map(|draw| PORTS.start + (draw % PORTS.len() as u32) as u16);
    ports.find(|&port| is_free(port)).ok_or_else(|| Error::failed("found no free port; name one with --port"))
}

pub fn is_free(port: u16) -> bool {
    sockets(address(port)).is_none_or(|sockets| sockets.is_empty()) && TcpListener::bind(address(port)).is_ok()
}

fn sockets(address: SocketAddr) -> Option<Vec<SocketId>> {
    sys::listening_sockets(address.ip(), address.port())
}

fn holders(sockets: &[SocketId], mut among: Vec<Process>) -> Vec<Process> {
    among.retain(|process| sys::sockets_of(process.id).is_some_and(|own| own.iter().any(|id| sockets.contains(id))));
    among
}

/// Those that this user may see.
pub fn listeners(address: SocketAddr) -> Vec<Process> {
    sockets(address).filter(|sockets| !sockets.is_empty()).map_or(Vec::new(), |s| holders(&s, sys::all_processes()))
}

fn in_words(processes: &[Process]) -> String {
    let names = processes.iter().map(Process::to_string).reduce(|all, name| format!("{all}, {name}"));
    names.unwrap_or_else(|| "a process that cannot be seen from here".into())
}

pub fn held_by(port: u16) -> String {
    format!("port {port} is held by {}", in_words(&listeners(address(port))))
}

/// Every socket must be the engine's, since two servers can share a port and vLLM asks to.
pub fn who_listens(port: u16, engine: impl Fn() -> Vec<Process>) -> Listening {
    let Some(mut sockets) = sockets(address(port)) else { return Listening::Unknown };
    if sockets.is_empty() {
        return Listening::Nobody;
    }
    let tree = engine();
    let all_sockets = sockets.clone();
    let own: Vec<Option<Vec<SocketId>>> = tree.iter().map(|process| sys::sockets_of(process.id)).collect();
    sockets.retain(|socket| !own.iter().flatten().any(|own| own.contains(socket)));
    if sockets.is_empty() {
        return Listening::Ours(holders(&all_sockets, tree));
    }
    // The engine may have forked or ended since it was looked at.
    let others = holders(&sockets, sys::all_processes());
    let tree_now = engine();
    let is_ours = |process: &Process| tree_now.iter().any(|ours| ours.is_same(process));
    let is_hidden = |process: &Process| sys::sockets_of(process.id).is_none() && process.is_running();
    if others.iter().any(is_ours) || self::sockets(address(port)) != Some(all_sockets) {
        Listening::Nobody
    } else if others.is_empty() && tree_now.iter().any(is_hidden) {
        Listening::Unknown
    } else {
        Listening::Other(in_words(&others))
    }
}

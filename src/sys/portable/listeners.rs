use super::processes::output;
use crate::sys::SocketId;
use std::net::IpAddr;

/// A listening process's id stands for its socket.
pub fn listening_sockets(_: IpAddr, port: u16) -> Option<Vec<SocketId>> {
    let ids = output("lsof", &["-nPt", &format!("-iTCP:{port}"), "-sTCP:LISTEN"])?;
    Some(ids.lines().filter_map(|id| id.parse().ok()).collect())
}

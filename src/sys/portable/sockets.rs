//! A token's time is that of the read, and the poll's timeout wakes us.

use crate::sys::{Received, monotonic_now};
use mio::net::TcpStream;
use mio::{Registry, Token};
use std::io::{self, Read};
use std::time::Duration;

pub fn stamp_arrivals(_: &TcpStream) {}

pub fn acknowledge_at_once(_: &TcpStream) {}

pub fn receive(mut socket: &TcpStream, buffer: &mut [u8]) -> io::Result<Received> {
    Ok(Received { bytes: socket.read(buffer)?, wall_stamp: None })
}

pub fn data_segments_received(_: &TcpStream) -> Option<u32> {
    None
}

pub fn favour_this_thread() {}

pub struct Alarm(Option<Duration>);

impl Alarm {
    pub fn new(_: &Registry, _: Token) -> io::Result<Self> {
        Ok(Self(None))
    }

    pub fn set(&mut self, deadline: Duration) {
        self.0 = Some(deadline);
    }

    pub fn poll_timeout(&self) -> Option<Duration> {
        self.0.map(|deadline| deadline.saturating_sub(monotonic_now()))
    }
}

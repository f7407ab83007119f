//! The TCP sockets that listen on this machine.

use crate::sys::facts::SocketId;
use socket2::{Socket, Type};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::net::{IpAddr, SocketAddr};

const LISTENING: u8 = 10;

type Listener = (SocketAddr, SocketId);

/// Those that a connection to the address may reach. `None` if the system does not tell.
pub fn listening_sockets(address: IpAddr, port: u16) -> Option<Vec<SocketId>> {
    let reached = |all: Vec<Listener>| {
        let is_reached = |bound: IpAddr| bound.is_unspecified() || bound == address;
        let found = all.into_iter().filter(|(bound, _)| bound.port() == port && is_reached(bound.ip()));
        Vec::from_iter(found.map(|(_, id)| id))
    };
    // Sandboxes may refuse netlink, or answer it with nothing.
    from_netlink().map(reached).filter(|sockets| !sockets.is_empty()).or_else(|| from_tables().map(reached))
}

/// Unlike the tables, this does not walk the kernel's whole hash of connections, which takes milliseconds.
fn from_netlink() -> Option<Vec<Listener>> {
    let socket = Socket::new(libc::AF_NETLINK.into(), Type::DGRAM, Some(libc::NETLINK_SOCK_DIAG.into())).ok()?;
    // The kernel has each part of its answer ready before it is read.
    socket.set_nonblocking(true).ok()?;
    Some([ask(&socket, libc::AF_INET)?, ask(&socket, libc::AF_INET6)?].concat())
}

/// The layouts are those of sock_diag(7): `inet_diag_req_v2` and `inet_diag_msg`, each after an `nlmsghdr`.
fn ask(mut socket: &Socket, family: libc::c_int) -> Option<Vec<Listener>> {
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const HEADER_BYTES: usize = 16;
    const REQUEST_BYTES: usize = HEADER_BYTES + 56;
    const LARGEST_DATAGRAM: usize = 32 << 10;
    let mut request = [0; REQUEST_BYTES];
    request[..4].copy_from_slice(&(REQUEST_BYTES as u32).to_ne_bytes());
    request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request[6..8].copy_from_slice(&((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    request[HEADER_BYTES..][..2].copy_from_slice(&[family as u8, libc::IPPROTO_TCP as u8]);
    request[HEADER_BYTES + 4..][..4].copy_from_slice(&(1u32 << LISTENING).to_ne_bytes());
    socket.send(&request).ok()?;
    let mut listeners = Vec::new();
    let mut datagram = vec![0; LARGEST_DATAGRAM];
    loop {
        let length = socket.read(&mut datagram).ok().filter(|&length| length > 0)?;
        let mut rest = &datagram[..length];
        while !rest.is_empty() {
            let length = u32::from_ne_bytes(field(rest, 0)?) as usize;
            let kind = u16::from_ne_bytes(field(rest, 4)?);
            let body = rest.get(HEADER_BYTES..length)?;
            if kind != SOCK_DIAG_BY_FAMILY {
                let is_whole = i32::from(kind) == libc::NLMSG_DONE && field(body, 0) == Some([0; 4]);
                return is_whole.then_some(listeners);
            }
            let address = address_of(body.get(8..if family == libc::AF_INET { 12 } else { 24 })?)?;
            let port = u16::from_be_bytes(field(body, 4)?);
            let inode = u32::from_ne_bytes(field(body, 68)?);
            listeners.push(((address, port).into(), inode.into()));
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

fn field<const BYTES: usize>(message: &[u8], offset: usize) -> Option<[u8; BYTES]> {
    message.get(offset..)?.first_chunk().copied()
}

fn address_of(bytes: &[u8]) -> Option<IpAddr> {
    let short = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    Some(short.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()?.to_canonical())
}

fn from_tables() -> Option<Vec<Listener>> {
    /// Linux lists those that listen first, and then maybe a million others. Some sandboxes mix them.
    const MOST_OTHER_ROWS: usize = 256;
    let mut listeners = Vec::new();
    for table in [Some(File::open("/proc/net/tcp").ok()?), File::open("/proc/net/tcp6").ok()].into_iter().flatten() {
        let mut other_rows = 0;
        for line in BufReader::new(table).lines().map_while(Result::ok) {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [_, local, _, state, _, _, _, _, _, inode, ..] if u8::from_str_radix(state, 16) == Ok(LISTENING) => {
                    listeners.extend(table_address(local).zip(inode.parse().ok()));
                }
                _ if other_rows == MOST_OTHER_ROWS => break,
                _ => other_rows += 1,
            }
        }
    }
    Some(listeners)
}

/// The address is printed as 32-bit words in the machine's byte order.
fn table_address(text: &str) -> Option<SocketAddr> {
    let (address, port) = text.split_once(':')?;
    let words = hex::decode(address).ok()?;
    let bytes: Vec<u8> = words.as_chunks().0.iter().flat_map(|word| u32::from_be_bytes(*word).to_ne_bytes()).collect();
    Some((address_of(&bytes)?, u16::from_str_radix(port, 16).ok()?).into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::net::{TcpListener, TcpStream};

    #[test]
    fn netlink_and_the_tables_each_list_every_listener_and_no_connection() {
        // Enough for an answer in several datagrams. A machine may have no IPv6.
        let addresses = ["127.0.0.1:0", "127.0.0.2:0", "[::1]:0", "[::ffff:127.0.0.1]:0"].repeat(100);
        let open = Vec::from_iter(addresses.into_iter().filter_map(|address| TcpListener::bind(address).ok()));
        let _connection = TcpStream::connect(open[0].local_addr().unwrap()).unwrap();
        for all in [from_netlink().unwrap(), from_tables().unwrap()] {
            for listener in &open {
                let bound = listener.local_addr().unwrap();
                let inode = rustix::fs::fstat(listener).unwrap().st_ino;
                let bound = SocketAddr::new(bound.ip().to_canonical(), bound.port());
                let mut found = Vec::from_iter(all.iter().filter(|(address, _)| *address == bound));
                found.dedup();
                assert_eq!(found, [&(bound, inode)]);
            }
        }
    }
}

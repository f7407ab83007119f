//! The few system calls that std does not offer. Times are CLOCK_REALTIME
//! nanoseconds, because that is the clock the kernel stamps packets with.

use std::os::fd::RawFd;
use std::{io, mem, ptr};

pub fn now() -> i64 {
    let mut t = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    unsafe { libc::clock_gettime(libc::CLOCK_REALTIME, &mut t) };
    t.tv_sec * 1_000_000_000 + t.tv_nsec
}

/// Raises the open-file limit and asks for exact timer wake-ups.
pub fn prepare_process() {
    unsafe {
        let mut limit: libc::rlimit = mem::zeroed();
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        limit.rlim_cur = limit.rlim_max;
        libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        libc::prctl(libc::PR_SET_TIMERSLACK, 1);
    }
}

pub fn widen_backlog(listener: RawFd) {
    unsafe { libc::listen(listener, 65_535) };
}

pub fn stamp_arrivals(fd: RawFd) {
    let on: libc::c_int = 1;
    unsafe { libc::setsockopt(fd, libc::SOL_SOCKET, libc::SO_TIMESTAMPNS, ptr::from_ref(&on).cast(), 4) };
}

/// Reads into `buf`; returns the byte count and when the kernel received the last of them.
pub fn receive(fd: RawFd, buf: &mut [u8]) -> io::Result<(usize, i64)> {
    let mut control = [0u64; 8];
    let mut part = libc::iovec { iov_base: buf.as_mut_ptr().cast(), iov_len: buf.len() };
    unsafe {
        let mut message: libc::msghdr = mem::zeroed();
        message.msg_iov = &mut part;
        message.msg_iovlen = 1;
        message.msg_control = control.as_mut_ptr().cast();
        message.msg_controllen = mem::size_of_val(&control) as _;
        let count = libc::recvmsg(fd, &mut message, libc::MSG_DONTWAIT);
        if count < 0 {
            return Err(io::Error::last_os_error());
        }
        let header = libc::CMSG_FIRSTHDR(&message);
        if header.is_null() {
            return Ok((count as usize, now()));
        }
        let t: libc::timespec = ptr::read_unaligned(libc::CMSG_DATA(header).cast());
        Ok((count as usize, t.tv_sec * 1_000_000_000 + t.tv_nsec))
    }
}

pub struct Poller {
    fd: RawFd,
    events: Vec<libc::epoll_event>,
}

impl Poller {
    pub fn new() -> Self {
        let events = vec![libc::epoll_event { events: 0, u64: 0 }; 1024];
        Self { fd: unsafe { libc::epoll_create1(0) }, events }
    }

    pub fn watch(&self, fd: RawFd, token: usize) {
        let mut event = libc::epoll_event { events: libc::EPOLLIN as u32, u64: token as u64 };
        unsafe { libc::epoll_ctl(self.fd, libc::EPOLL_CTL_ADD, fd, &mut event) };
    }

    /// The tokens that became readable within `timeout_ns`.
    pub fn wait(&mut self, timeout_ns: i64) -> Vec<usize> {
        let ns = timeout_ns.max(0);
        let timeout = libc::timespec { tv_sec: ns / 1_000_000_000, tv_nsec: ns % 1_000_000_000 };
        let events = self.events.as_mut_ptr();
        let room = self.events.len();
        let count = unsafe { libc::syscall(libc::SYS_epoll_pwait2, self.fd, events, room, &timeout, 0usize, 0usize) };
        self.events[..count.max(0) as usize].iter().map(|e| e.u64 as usize).collect()
    }
}

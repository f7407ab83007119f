//! Kernel receive stamps, prompt acknowledgements and exact wake-ups.

use crate::sys::clocks::duration_of;
use crate::sys::facts::Received;
use mio::net::TcpStream;
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::time::Duration;
use std::{io, mem, ptr};

/// Asks the kernel to note when each packet arrives. Where it will not, reads simply come with no stamp.
pub fn stamp_arrivals(socket: &TcpStream) {
    switch_on(socket, libc::SOL_SOCKET, libc::SO_TIMESTAMPNS);
}

/// Holds until the next write. A kernel that expects to write again delays its acknowledgements by 40 ms.
pub fn acknowledge_at_once(socket: &TcpStream) {
    switch_on(socket, libc::IPPROTO_TCP, libc::TCP_QUICKACK);
}

fn switch_on(socket: &TcpStream, level: libc::c_int, option: libc::c_int) {
    let on: libc::c_int = 1;
    let size = size_of_val(&on) as libc::socklen_t;
    // SAFETY: `on` is valid for a read of `size` bytes.
    unsafe { libc::setsockopt(socket.as_raw_fd(), level, option, (&raw const on).cast(), size) };
}

pub fn receive(socket: &TcpStream, buffer: &mut [u8]) -> io::Result<Received> {
    let mut control = [0u64; 8];
    let mut part = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    // SAFETY: all zeros is a valid `msghdr`; its pointers are valid for the lengths given and outlive the call; the
    // control message is read only if the kernel wrote one of the expected type.
    unsafe {
        let mut message: libc::msghdr = mem::zeroed();
        message.msg_iov = &mut part;
        message.msg_iovlen = 1;
        message.msg_control = control.as_mut_ptr().cast();
        message.msg_controllen = size_of_val(&control) as _;
        let bytes = usize::try_from(libc::recvmsg(socket.as_raw_fd(), &mut message, 0))
            .map_err(|_| io::Error::last_os_error())?;
        let wall_stamp = libc::CMSG_FIRSTHDR(&message)
            .as_ref()
            .filter(|header| header.cmsg_level == libc::SOL_SOCKET && header.cmsg_type == libc::SCM_TIMESTAMPNS)
            .map(|_| duration_of(ptr::read_unaligned(libc::CMSG_DATA(libc::CMSG_FIRSTHDR(&message)).cast())));
        Ok(Received { bytes, wall_stamp })
    }
}

/// How many TCP segments with data this socket has received.
pub fn data_segments_received(socket: &TcpStream) -> Option<u32> {
    /// The place of `tcpi_data_segs_in` in `tcp_info`, in 32-bit words. Not every libc declares the field.
    const WORD: usize = 38;
    let mut info = [0u32; WORD + 1];
    let mut size = size_of_val(&info) as libc::socklen_t;
    // SAFETY: `info` is valid for a write of `size` bytes.
    let status = unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_INFO, info.as_mut_ptr().cast(), &mut size)
    };
    (status == 0 && size as usize == size_of_val(&info) && info[WORD] > 0).then_some(info[WORD])
}

/// Asks for short time slices, with which Linux 6.12 and later run a woken thread sooner. It needs no privilege.
pub fn favour_this_thread() {
    let size = size_of::<libc::sched_attr>() as libc::c_uint;
    // SAFETY: all zeros is a valid `sched_attr`, and it is valid for `size` bytes in both calls.
    unsafe {
        let mut attributes: libc::sched_attr = mem::zeroed();
        let known = libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0;
        if known && attributes.sched_policy == libc::SCHED_OTHER as u32 {
            attributes.sched_runtime = 100_000;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}

/// Wakes a poll at a time on the monotonic clock. A poll's own timeout counts in whole milliseconds.
pub struct Alarm(OwnedFd);

impl Alarm {
    pub fn new(registry: &Registry, token: Token) -> io::Result<Self> {
        // SAFETY: the call takes no pointers.
        let fd = unsafe { libc::timerfd_create(libc::CLOCK_MONOTONIC, libc::TFD_NONBLOCK | libc::TFD_CLOEXEC) };
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, so nothing else owns it.
        let timer = unsafe { OwnedFd::from_raw_fd(fd) };
        registry.register(&mut SourceFd(&fd), token, Interest::READABLE)?;
        Ok(Self(timer))
    }

    /// Replaces any earlier deadline.
    pub fn set(&mut self, deadline: Duration) {
        let time = libc::itimerspec {
            it_interval: libc::timespec { tv_sec: 0, tv_nsec: 0 },
            it_value: libc::timespec { tv_sec: deadline.as_secs() as _, tv_nsec: deadline.subsec_nanos() as _ },
        };
        // SAFETY: `time` is valid for the read, and the old value may be null.
        unsafe { libc::timerfd_settime(self.0.as_raw_fd(), libc::TFD_TIMER_ABSTIME, &time, ptr::null_mut()) };
    }

    /// The timeout that the poll needs in order to keep the deadline.
    pub fn poll_timeout(&self) -> Option<Duration> {
        None
    }
}

//! Mends the kernel sockets that the tcp provider opens. It has no call for them, but they are in
//! the epoll sets of its queues, which `/proc` lists. With other providers nothing is found.
#![allow(unsafe_code)]

use std::{
    ffi::c_int,
    fs, mem,
    os::fd::{AsRawFd, BorrowedFd, RawFd},
    time::Duration,
};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};

const LISTENING: u8 = 10;
/// The length of the header of tcp's connection request.
const REQUEST_HEADER: c_int = 32;

pub(crate) struct Socket<'a> {
    pub descriptor: BorrowedFd<'a>,
    state: libc::tcp_info,
}

/// The TCP sockets that `queue` waits on. The provider closes them only inside calls on that queue
/// or its endpoints, which the borrow rules out.
pub(crate) fn behind(queue: BorrowedFd<'_>) -> Vec<Socket<'_>> {
    let (mut sockets, mut unvisited) = (Vec::new(), vec![queue]);
    while let Some(descriptor) = unvisited.pop() {
        if let Some(state) = tcp_state(descriptor) {
            sockets.push(Socket { descriptor, state });
            continue;
        }
        let listing = fs::read_to_string(format!("/proc/self/fdinfo/{}", descriptor.as_raw_fd()));
        unvisited.extend(listing.unwrap_or_default().lines().filter_map(|line| {
            let member: RawFd =
                line.strip_prefix("tfd:")?.split_whitespace().next()?.parse().ok()?;
            // SAFETY: the provider takes a descriptor out of its set before closing it.
            Some(unsafe { BorrowedFd::borrow_raw(member) })
        }));
    }
    sockets
}

fn tcp_state(descriptor: BorrowedFd<'_>) -> Option<libc::tcp_info> {
    // SAFETY: zero is valid, and the call is told the size.
    unsafe {
        let mut state: libc::tcp_info = mem::zeroed();
        let (to, mut len) = ((&raw mut state).cast(), size_of_val(&state) as libc::socklen_t);
        let code = libc::getsockopt(
            descriptor.as_raw_fd(),
            libc::IPPROTO_TCP,
            libc::TCP_INFO,
            to,
            &mut len,
        );
        (code == 0).then_some(state)
    }
}

impl Socket<'_> {
    pub(crate) fn is_listening(&self) -> bool {
        self.state.tcpi_state == LISTENING
    }

    pub(crate) fn silence(&self) -> Duration {
        Duration::from_millis(self.state.tcpi_last_data_recv.into())
    }

    /// Otherwise a child program would hold the port, or hide this process's death from its peer.
    pub(crate) fn close_on_exec(&self) {
        let _ = fcntl(self.descriptor, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC));
    }

    /// The provider reads a request with blocking calls, so a caller that stopped halfway would stop
    /// the listener. Accepted sockets inherit these settings. The timeout comes to one tick of the
    /// kernel; 2.x leaks the socket if it passes with nothing read, which the low mark prevents.
    pub(crate) fn guard_against_slow_callers(&self) {
        self.set(libc::SO_RCVTIMEO, libc::timeval { tv_sec: 0, tv_usec: 1 });
        self.set(libc::SO_RCVLOWAT, REQUEST_HEADER + 1);
    }

    pub(crate) fn wake_for_any_byte(&self) {
        self.set::<c_int>(libc::SO_RCVLOWAT, 1);
    }

    /// The provider then reads the end of the stream, and closes the socket.
    pub(crate) fn hang_up(&self) {
        // SAFETY: it touches no memory.
        unsafe { libc::shutdown(self.descriptor.as_raw_fd(), libc::SHUT_RDWR) };
    }

    fn set<T>(&self, option: c_int, value: T) {
        let (value, len) = ((&raw const value).cast(), size_of::<T>() as libc::socklen_t);
        // SAFETY: the call is told the size.
        unsafe {
            libc::setsockopt(self.descriptor.as_raw_fd(), libc::SOL_SOCKET, option, value, len)
        };
    }
}

//! Sets options on the kernel sockets that the tcp provider opens. It has no call that returns
//! them, but they are in the epoll sets of its queues, which `/proc` lists. With other providers
//! nothing is found.
#![allow(unsafe_code)]

use std::{
    ffi::c_int,
    fs, mem,
    os::fd::{AsRawFd, BorrowedFd, RawFd},
    time::Duration,
};

use nix::{
    fcntl::{FcntlArg, FdFlag, fcntl},
    sys::{
        epoll::{Epoll, EpollEvent, EpollFlags},
        socket::{UnixAddr, getsockname},
    },
};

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
        unvisited.extend(members(descriptor).into_iter().map(|member| member.descriptor));
    }
    sockets
}

struct Member<'a> {
    descriptor: BorrowedFd<'a>,
    /// The provider's epoll user data.
    data: u64,
}

/// The descriptors in the epoll set `set`. It is empty for any other kind of descriptor.
fn members(set: BorrowedFd<'_>) -> Vec<Member<'_>> {
    let listing = fs::read_to_string(format!("/proc/self/fdinfo/{}", set.as_raw_fd()));
    let member = |line: &str| {
        let field = |name| line.split_once(name)?.1.split_whitespace().next();
        let (number, data): (RawFd, _) = (field("tfd:")?.parse().ok()?, field("data:")?);
        // SAFETY: the provider takes a descriptor out of its set before closing it.
        let descriptor = unsafe { BorrowedFd::borrow_raw(number) };
        Some(Member { descriptor, data: u64::from_str_radix(data, 16).ok()? })
    };
    listing.unwrap_or_default().lines().filter_map(member).collect()
}

/// To wake sleepers, tcp 1.17 sets a signal descriptor for each completion and clears it at its
/// next poll, which costs three system calls a message. This mutes that descriptor in the queue's
/// epoll set and adds it to `waiter`. It then still wakes us, but stays set until `fi_trywait`.
pub(crate) fn take_over_signal(queue: BorrowedFd<'_>, waiter: &Epoll) {
    let is_signal =
        |member: &Member<'_>| getsockname::<UnixAddr>(member.descriptor.as_raw_fd()).is_ok();
    let Some(signal) = members(queue).into_iter().find(is_signal) else { return };
    if waiter.add(signal.descriptor, EpollEvent::new(EpollFlags::EPOLLIN, 0)).is_ok() {
        let (set, member) = (queue.as_raw_fd(), signal.descriptor.as_raw_fd());
        let mut muted = libc::epoll_event { events: 0, u64: signal.data };
        // SAFETY: the event is valid, and keeps the provider's own data.
        unsafe { libc::epoll_ctl(set, libc::EPOLL_CTL_MOD, member, &mut muted) };
    }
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

    /// Without close-on-exec, a child program would hold the port, or hide this process's death
    /// from its peer.
    pub(crate) fn close_on_exec(&self) {
        let _ = fcntl(self.descriptor, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC));
    }

    /// The provider reads a connection request with blocking calls, so a caller that stopped
    /// halfway would block the listener. Accepted sockets inherit these settings. The timeout
    /// rounds up to one kernel tick. libfabric 2.x leaks the socket if it expires with nothing
    /// read, which `SO_RCVLOWAT` prevents.
    pub(crate) fn guard_against_slow_callers(&self) {
        self.limit_blocking_reads();
        self.set(libc::SO_RCVLOWAT, REQUEST_HEADER + 1);
    }

    pub(crate) fn limit_blocking_reads(&self) {
        self.set(libc::SO_RCVTIMEO, libc::timeval { tv_sec: 0, tv_usec: 1 });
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

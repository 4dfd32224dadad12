//! Closes a socket without losing what was last written to it.

use std::{
    io::Read,
    net::{Shutdown, TcpStream},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

const MAX_LINGER: Duration = Duration::from_secs(2);
const MAX_THREADS: usize = 32;

/// Shuts down the write side, and starts a thread that reads until the peer closes too. A closed
/// socket would answer the peer's next bytes with a reset, which discards our bytes that are still
/// in transit.
pub(crate) fn close(mut socket: TcpStream) {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    if socket.shutdown(Shutdown::Write).and_then(|()| socket.set_nonblocking(false)).is_err() {
        return;
    }
    let start = Instant::now();
    let drain = move || {
        while let Some(left) = MAX_LINGER.checked_sub(start.elapsed())
            && socket.set_read_timeout(Some(left)).is_ok()
            && matches!(socket.read(&mut [0; 16 << 10]), Ok(1..))
        {}
        THREADS.fetch_sub(1, Relaxed);
    };
    let builder = thread::Builder::new().name("wd-linger".into());
    if THREADS.fetch_add(1, Relaxed) >= MAX_THREADS || builder.spawn(drain).is_err() {
        THREADS.fetch_sub(1, Relaxed);
    }
}

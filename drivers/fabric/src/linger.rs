//! Finishes the closing of a link on a short-lived thread, so that its last messages arrive and its
//! owner need not wait.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpStream},
    process,
    sync::{
        Once,
        atomic::{
            AtomicU32, AtomicUsize,
            Ordering::{Relaxed, SeqCst},
        },
    },
    thread,
    time::{Duration, Instant},
};

use crate::ofi::at_exit;

const MAX_LINGER: Duration = Duration::from_secs(2);
const MAX_THREADS: usize = 32;

static THREADS: AtomicUsize = AtomicUsize::new(0);
/// How many of the threads must end before the process does, and which process has them.
static AWAITED: AtomicUsize = AtomicUsize::new(0);
static PROCESS: AtomicU32 = AtomicU32::new(0);

/// Counts in a static for as long as it lives.
struct Counted(&'static AtomicUsize);

impl Counted {
    fn new(count: &'static AtomicUsize) -> Self {
        count.fetch_add(1, SeqCst);
        Self(count)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

/// Drops `work` undone if there are too many threads already.
fn spawn(work: impl FnOnce() + Send + 'static) {
    let counted = Counted::new(&THREADS);
    if THREADS.load(SeqCst) <= MAX_THREADS {
        let _ = thread::Builder::new().name("wd-linger".into()).spawn(move || {
            work();
            drop(counted);
        });
    }
}

/// For `work` that calls libfabric, which tears itself down at exit.
pub(crate) fn finish_before_exit(work: impl FnOnce() + Send + 'static) {
    extern "C" fn wait() {
        let start = Instant::now();
        while AWAITED.load(SeqCst) > 0
            && PROCESS.load(Relaxed) == process::id()
            && start.elapsed() < MAX_LINGER
        {
            thread::sleep(Duration::from_millis(1));
        }
    }
    static HANDLER: Once = Once::new();
    HANDLER.call_once(|| at_exit(wait));
    PROCESS.store(process::id(), Relaxed);
    let counted = Counted::new(&AWAITED);
    spawn(move || {
        work();
        drop(counted);
    });
}

/// Writes `last_words`, shuts down the write side, and reads until the peer closes too. A closed
/// socket would answer the peer's next bytes with a reset, which discards our bytes that are still
/// in transit. If there are last words, the socket must be non-blocking.
pub(crate) fn close(mut socket: TcpStream, mut last_words: Vec<u8>) {
    if !last_words.is_empty() {
        let written = socket.write(&last_words).unwrap_or(0);
        last_words.drain(..written);
    }
    let is_all_written = last_words.is_empty();
    if (is_all_written && socket.shutdown(Shutdown::Write).is_err())
        || socket.set_nonblocking(false).is_err()
    {
        return;
    }
    let start = Instant::now();
    let left = move || MAX_LINGER.checked_sub(start.elapsed());
    spawn(move || {
        let mut rest = &last_words[..];
        while !rest.is_empty()
            && let Some(left) = left()
            && socket.set_write_timeout(Some(left)).is_ok()
            && let Ok(written @ 1..) = socket.write(rest)
        {
            rest = &rest[written..];
        }
        if !is_all_written {
            let _ = socket.shutdown(Shutdown::Write);
        }
        while let Some(left) = left()
            && socket.set_read_timeout(Some(left)).is_ok()
            && matches!(socket.read(&mut [0; 16 << 10]), Ok(1..))
        {}
    });
}

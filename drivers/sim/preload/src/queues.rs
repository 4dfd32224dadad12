//! `write`, `mmap` and `close` on the model's nodes.

use std::{
    collections::BTreeMap,
    ffi::{c_int, c_void},
    io,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use wd_core::idxd::{Descriptor, QueueFile, System};

use crate::{machine, portal};

/// A mapping holds the file too.
pub(crate) type Queue = Arc<Mutex<Box<dyn QueueFile>>>;

static QUEUES: Mutex<BTreeMap<c_int, Queue>> = Mutex::new(BTreeMap::new());
/// By descriptor. Signal handlers call `write` and `close`, so other files must need no lock.
static IS_QUEUE: [AtomicBool; 1 << 16] = [const { AtomicBool::new(false) }; _];

fn fail<T>(error: io::Error, result: T) -> T {
    // SAFETY: each thread has its own errno.
    unsafe { *libc::__errno_location() = error.raw_os_error().unwrap_or(libc::EIO) };
    result
}

/// Makes `fd`, which is open on a plain file, stand for `node`. Returns what `open` should.
pub(crate) fn attach(fd: c_int, node: &str) -> c_int {
    let flag = IS_QUEUE.get(fd as usize).ok_or(io::Error::from_raw_os_error(libc::EMFILE));
    match flag.and_then(|flag| Ok((flag, machine::model().open(node)?))) {
        Ok((flag, file)) => {
            QUEUES.lock().unwrap().insert(fd, Arc::new(Mutex::new(file)));
            flag.store(true, SeqCst);
            fd
        }
        Err(error) => {
            // SAFETY: nobody else knows the descriptor yet.
            unsafe { libc::close(fd) };
            fail(error, -1)
        }
    }
}

fn queue_of(fd: c_int) -> Option<Queue> {
    IS_QUEUE.get(fd as usize).filter(|flag| flag.load(SeqCst))?;
    QUEUES.lock().unwrap().get(&fd).cloned()
}

fn detach(fd: c_int) {
    if IS_QUEUE.get(fd as usize).is_some_and(|flag| flag.swap(false, SeqCst)) {
        // Closing drains the queue, which must not hold up the others.
        let queue = QUEUES.lock().unwrap().remove(&fd);
        drop(queue);
    }
}

/// `map_page` maps an inaccessible page, so that an instruction on it raises a signal.
fn map(queue: Queue, len: usize, map_page: impl FnOnce() -> *mut c_void) -> *mut c_void {
    let mapped = queue.lock().unwrap().map_portal();
    match mapped {
        Err(error) => fail(error, libc::MAP_FAILED),
        Ok(()) if len > portal::LEN => {
            fail(io::Error::from_raw_os_error(libc::EINVAL), libc::MAP_FAILED)
        }
        Ok(()) => {
            let page = map_page();
            if page != libc::MAP_FAILED {
                portal::add(page.addr(), queue);
            }
            page
        }
    }
}

interpose!(
    next,
    fn write(fd: c_int, bytes: *const c_void, len: usize) -> isize {
        let Some(queue) = queue_of(fd) else { return next(fd, bytes, len) };
        let descriptor = |index| bytes.cast::<Descriptor>().add(index).read_unaligned();
        let descriptors = Vec::from_iter((0..len / size_of::<Descriptor>()).map(descriptor));
        let taken = queue.lock().unwrap().write(&descriptors);
        taken.map_or_else(
            |error| fail(error, -1),
            |taken| (taken * size_of::<Descriptor>()) as isize,
        )
    }
);

interpose!(
    next,
    fn close(fd: c_int) -> c_int {
        detach(fd);
        next(fd)
    }
);

macro_rules! mapping {
    ($($name:ident),+) => {$(
        interpose!(next, fn $name(at: *mut c_void, len: usize, access: c_int, flags: c_int, fd: c_int, offset: i64) -> *mut c_void {
            match queue_of(fd).filter(|_| flags & libc::MAP_ANONYMOUS == 0) {
                Some(queue) => map(queue, len, || next(at, len, libc::PROT_NONE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0)),
                None => next(at, len, access, flags, fd, offset),
            }
        });
    )+};
}

mapping!(mmap, mmap64);

interpose!(
    next,
    fn munmap(at: *mut c_void, len: usize) -> c_int {
        if len <= portal::LEN {
            portal::remove(at.addr());
        }
        next(at, len)
    }
);

//! Removes the one unfinished output file when a signal ends the process.
//!
//! A handler may run on any thread, at any point. So the file is created, renamed and removed under
//! a lock. If a handler finds the lock taken, the holder handles the signal when it unlocks.
#![allow(unsafe_code)]

use std::{
    mem,
    os::{fd::AsRawFd, unix::ffi::OsStrExt},
    ptr,
    sync::{
        Once,
        atomic::{
            AtomicBool, AtomicI32, AtomicU8,
            Ordering::{Relaxed, SeqCst},
        },
    },
    thread,
};

use libc::{SIGABRT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU, SIGXFSZ, c_int};
use signal_hook::low_level::emulate_default_handler;

use super::location::FileLocation;

/// A failed allocation raises SIGABRT.
const FATAL: [c_int; 7] = [SIGABRT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU, SIGXFSZ];
const PATH_MAX: usize = libc::PATH_MAX as usize;

static IS_LOCKED: AtomicBool = AtomicBool::new(false);
static CAUGHT: AtomicI32 = AtomicI32::new(0);
static FOLDER: AtomicI32 = AtomicI32::new(libc::AT_FDCWD);
/// A C string, empty while no file is unfinished. The last byte is always zero.
static NAME: [AtomicU8; PATH_MAX + 1] = [const { AtomicU8::new(0) }; PATH_MAX + 1];

/// Holds the lock. Fatal signals are deferred until it is dropped.
pub struct SignalGuard(());

impl SignalGuard {
    pub fn begin() -> Self {
        static HANDLERS: Once = Once::new();
        HANDLERS.call_once(|| FATAL.into_iter().for_each(catch));
        // Only a handler that is ending the process can hold it.
        while IS_LOCKED.swap(true, SeqCst) {
            thread::yield_now();
        }
        Self(())
    }

    /// Registers the newly created file for removal on a signal. `location` holds the directory's
    /// descriptor, so it must live until [`cancel_removal`](Self::cancel_removal).
    pub fn remove_on_signal(&self, location: &FileLocation) {
        FOLDER.store(location.base().as_raw_fd(), Relaxed);
        let bytes = location.name.as_os_str().as_bytes().iter().chain(&[0]);
        NAME[..PATH_MAX].iter().zip(bytes).for_each(|(slot, &byte)| slot.store(byte, Relaxed));
    }

    pub fn cancel_removal(&self) {
        NAME[0].store(0, Relaxed);
    }
}

impl Drop for SignalGuard {
    fn drop(&mut self) {
        IS_LOCKED.store(false, SeqCst);
        match CAUGHT.load(SeqCst) {
            0 => {}
            signal => handle(signal),
        }
    }
}

/// A signal that the parent ignores, as `nohup` does, stays ignored.
fn catch(signal: c_int) {
    // SAFETY: all zeros is a valid `sigaction`, both pointers are valid or null, and `handle` makes
    // only async-signal-safe calls.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        if libc::sigaction(signal, ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_DFL
        {
            action.sa_sigaction = handle as extern "C" fn(c_int) as usize;
            action.sa_flags = libc::SA_RESTART;
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
}

extern "C" fn handle(signal: c_int) {
    CAUGHT.store(signal, SeqCst);
    if IS_LOCKED.swap(true, SeqCst) {
        return;
    }
    // SAFETY: `NAME` ends in a zero, and nobody writes it while we hold the lock. An empty name
    // removes nothing.
    unsafe { libc::unlinkat(FOLDER.load(Relaxed), NAME.as_ptr().cast(), 0) };
    let _ = emulate_default_handler(signal);
    signal_hook::low_level::exit(128 + signal);
}

//! The process's signal handlers, which libfabric and the libraries behind it change, and its exit.

use std::{ffi::c_int, mem, ptr};

use wd_core::wait::lock::Mutex;

/// Runs `work`, and puts back the signal handlers.
pub(super) fn preserving_signal_handlers<T>(work: impl FnOnce() -> T) -> T {
    // Without this lock, one thread could save a handler that another is about to undo.
    static LOCK: Mutex<()> = Mutex::new(());
    let _guard = LOCK.lock();
    let before: [_; 31] = std::array::from_fn(|index| action(index as c_int + 1));
    let result = work();
    for (signal, before) in (1..).zip(before) {
        let now = action(signal).sa_sigaction;
        // Keep a handler that lies in the program's own code: another of its threads has set it
        // meanwhile.
        let is_own = || object_at(now) == object_at(action as *const () as usize);
        if now != before.sa_sigaction && !is_own() {
            // SAFETY: the program had installed this action.
            unsafe { libc::sigaction(signal, &before, ptr::null_mut()) };
        }
    }
    result
}

/// Runs `handler` at exit, before the destructors of the libraries that are loaded by now.
pub(crate) fn at_exit(handler: extern "C" fn()) {
    // SAFETY: it is a plain function. If there is no room for it, exit only does not run it.
    unsafe { libc::atexit(handler) };
}

fn action(signal: c_int) -> libc::sigaction {
    // SAFETY: zero is a valid action, and the call only fills it in.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    }
}

/// The base of the program or library that holds `address`, or zero.
fn object_at(address: usize) -> usize {
    // SAFETY: zero is a valid `Dl_info`, and the address is not followed.
    unsafe {
        let mut found: libc::Dl_info = mem::zeroed();
        libc::dladdr(ptr::without_provenance(address), &mut found);
        found.dli_fbase.addr()
    }
}

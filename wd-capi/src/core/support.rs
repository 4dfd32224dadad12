//! The version, log levels and constant-time comparison.

use std::{ffi::c_int, hint::black_box};

use log::Level;

use crate::boundary::{guard, start_logging};

#[unsafe(no_mangle)]
extern "C" fn wd_get_version() {
    let lines = concat!("UADK version: 2.10\nProvided by wd ", env!("CARGO_PKG_VERSION"), "\0");
    // SAFETY: the text is terminated. C's own stream keeps it in order with the program's output.
    unsafe { libc::puts(lines.as_ptr().cast()) };
}

fn is_logged(level: Level) -> bool {
    guard(false, || {
        start_logging();
        log::log_enabled!(level)
    })
}

#[unsafe(no_mangle)]
extern "C" fn wd_need_debug() -> bool {
    is_logged(Level::Debug)
}

#[unsafe(no_mangle)]
extern "C" fn wd_need_info() -> bool {
    is_logged(Level::Info)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp_consttime(left: *const u8, right: *const u8, len: usize) -> c_int {
    if len > 0 && (left.is_null() || right.is_null()) {
        return -libc::EINVAL;
    }
    // SAFETY: the caller has `len` bytes at each.
    let differences = (0..len).map(|at| unsafe { *left.add(at) ^ *right.add(at) });
    // Hidden from the optimiser, which could otherwise stop once all bits are set.
    differences.fold(0, |seen, difference| black_box(seen | difference)).into()
}

//! Keeps malloc from returning memory that a network card may have registered.
#![allow(unsafe_code)]

/// Turns off glibc's heap trimming and fast bins for the whole process. Returns whether it could.
#[cfg(target_env = "gnu")]
pub(super) fn pin() -> bool {
    // SAFETY: mallopt takes plain numbers, and locks the main arena. Neither setting affects
    // memory that has been handed out.
    unsafe {
        libc::mallopt(libc::M_TRIM_THRESHOLD, -1) == 1 && libc::mallopt(libc::M_MXFAST, 0) == 1
    }
}

#[cfg(not(target_env = "gnu"))]
pub(super) fn pin() -> bool {
    false
}

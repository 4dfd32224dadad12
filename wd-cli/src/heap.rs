//! Under an address space limit, keeps malloc's arenas from using up the space that the work needs.
#![allow(unsafe_code)]

/// glibc reserves 64 MiB for each thread that allocates, unless they all share one arena.
pub fn fit_to_limits() {
    if wd_core::spare_memory().is_some() {
        // SAFETY: mallopt takes plain numbers, and this one affects no memory that is in use.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    }
}

//! How much more memory the process's limits allow.

use std::fs;

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

use super::huge::bytes_in;

/// The bytes that the process may still map under `ulimit -v` and `ulimit -d`, or `None` if it has
/// neither limit.
///
/// Once they are used up, any small allocation aborts the process. So code that can work with fewer
/// threads or buffers calls this first, and uses only part of what is left.
pub fn spare_memory() -> Option<usize> {
    let spare = |(resource, field)| {
        let (limit, _) = getrlimit(resource).ok().filter(|&(soft, _)| soft != RLIM_INFINITY)?;
        let limit = usize::try_from(limit).unwrap_or(usize::MAX);
        // If /proc cannot be read, assume that half of the limit is in use.
        Some(limit.saturating_sub(used(field).unwrap_or(limit / 2)))
    };
    [(Resource::RLIMIT_AS, "VmSize:"), (Resource::RLIMIT_DATA, "VmData:")]
        .into_iter()
        .filter_map(spare)
        .min()
}

fn used(field: &str) -> Option<usize> {
    // The program's name need not be UTF-8.
    let status = fs::read("/proc/self/status").ok()?;
    String::from_utf8_lossy(&status).lines().find_map(|line| bytes_in(line, field))
}

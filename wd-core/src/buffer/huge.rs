//! What the kernel says about huge pages.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
};

/// Less memory than this is not worth a huge page of any size.
pub(super) const SMALLEST: usize = 2 << 20;

/// The size of the huge pages that an administrator reserves.
pub(super) fn reserved_size() -> Option<usize> {
    let text = fs::read_to_string("/proc/meminfo").ok()?;
    text.lines().find_map(|line| bytes_in(line, "Hugepagesize:"))
}

/// The size of a transparent huge page. This ignores `WD_SYSFS_ROOT`, because only the running
/// kernel's value is useful.
pub(super) fn transparent_size() -> Option<usize> {
    let text = fs::read_to_string("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size").ok()?;
    text.trim().parse().ok()
}

/// Whether the mapping that starts at `address` holds a transparent huge page.
pub(super) fn is_transparent_at(address: usize) -> bool {
    let Ok(maps) = File::open("/proc/self/smaps") else { return false };
    let heading = format!("{address:08x}-");
    // The names of mapped files need not be UTF-8.
    BufReader::new(maps)
        .split(b'\n')
        .map_while(Result::ok)
        .skip_while(|line| !line.starts_with(heading.as_bytes()))
        .find_map(|line| bytes_in(str::from_utf8(&line).ok()?, "AnonHugePages:"))
        .is_some_and(|bytes| bytes > 0)
}

pub(super) fn bytes_in(line: &str, field: &str) -> Option<usize> {
    let kibibytes = line.strip_prefix(field)?.strip_suffix("kB")?;
    kibibytes.trim().parse::<usize>().ok()?.checked_mul(1024)
}

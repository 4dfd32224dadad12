//! Bringing in the pages at which a device has stopped.
//!
//! A fault costs a round trip, and the pages behind an absent one are mostly absent too. So a whole range
//! is touched, and not only the address that the device names.
#![allow(unsafe_code)]

use std::ptr;

use wd_core::{Error, ErrorKind};

const PAGE: usize = 4096;
/// A descriptor that faults this often in a row with no progress is given up. The kernel may take a page
/// away again at once, as it does to balance NUMA nodes, but seldom twice.
pub(crate) const MOST_FAULTS: u8 = 8;
pub(crate) const OUT_OF_REACH: Error =
    Error::new(ErrorKind::Unavailable, "the device cannot reach a page of the request's memory");

/// One address in each page of the range.
fn pages(start: u64, len: usize) -> impl Iterator<Item = *mut u8> {
    let (start, end) = (start as usize, start as usize + len);
    let first = (len > 0).then_some(start);
    let others = ((start + 1).next_multiple_of(PAGE)..end).step_by(PAGE);
    first.into_iter().chain(others).map(ptr::with_exposed_provenance_mut)
}

/// # Safety
/// The range must be valid for reads.
pub(crate) unsafe fn touch_to_read(start: u64, len: usize) {
    // SAFETY: our caller's promise.
    pages(start, len).for_each(|byte| _ = unsafe { byte.read_volatile() });
}

/// # Safety
/// The range must be valid for writes, hold nothing of value, and be in nobody else's use.
pub(crate) unsafe fn touch_to_write(start: u64, len: usize) {
    // SAFETY: our caller's promise.
    pages(start, len).for_each(|byte| unsafe { byte.write_volatile(0) });
}

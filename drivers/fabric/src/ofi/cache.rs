//! Keeps verbs from using libfabric's registration cache.
//!
//! With that cache, verbs lets peers write all registered memory, whatever access was asked for, and
//! closing a region revokes nothing. The usual switch is an environment variable, which a library
//! cannot safely set.

use std::{mem, ptr};

use memmap2::MmapOptions;
use wd_core::{Error, ErrorKind, Result};

use super::{Endpoint, Library, RegionAccess, abi::*, object::Object, page_size};

const INTERFACE_VERSION: u32 = 1 << 16 | 13;
const CACHE_IS_ON: Error = Error::new(
    ErrorKind::Unsupported,
    "libfabric's registration cache is on, which would let peers write this process's memory; set \
     FI_MR_CACHE_MAX_COUNT=0",
);

/// A domain has a cache only if the process's memory monitor starts. This imports a monitor (see
/// fi_mr(3)) and withdraws it, which leaves none. It has no effect if another user of libfabric in this
/// process has a cache or a monitor already.
pub(super) fn turn_off(library: &Library) {
    let Some(open) = library.open else { return };
    // SAFETY: zero is valid for both structures. The monitor's functions are called only for a domain
    // that opens before it is withdrawn, and ours open under the same lock.
    unsafe {
        let Ok(cache) = Object::<fid>::open(library, "open the cache", |out| {
            open(
                INTERFACE_VERSION,
                c"mr_cache".as_ptr(),
                ptr::null_mut(),
                0,
                0,
                out,
                ptr::null_mut(),
            )
        }) else {
            return;
        };
        let mut operations = fi_ops_mem_monitor {
            size: size_of::<fi_ops_mem_monitor>(),
            start: refuse_to_start,
            stop: ptr::null_mut(),
            subscribe: ptr::null_mut(),
            unsubscribe: ptr::null_mut(),
            valid: ptr::null_mut(),
        };
        let mut monitor = fid_mem_monitor { export_ops: &mut operations, ..mem::zeroed() };
        monitor.fid.fclass = FI_CLASS_MEM_MONITOR;
        let monitor = (&raw mut monitor).cast::<fid>();
        if call!(cache.fid(), ops => bind(monitor.cast(), 0)) == 0 {
            call!(monitor, ops => close());
        }
    }
}

extern "C" fn refuse_to_start(_monitor: Pointer) -> i32 {
    -libc::ENOSYS
}

/// Fails if the cache is on. It tests that by registering a read-only page, which the kernel allows
/// only if no write access is requested, and the cache always requests it.
pub(super) fn refuse_if_on(endpoint: &mut Endpoint) -> Result<()> {
    let page = MmapOptions::new().len(page_size()).map_anon().and_then(|it| it.make_read_only());
    let page =
        page.map_err(|error| Error::from_io(ErrorKind::Limit, "cannot map a page", error))?;
    // SAFETY: the region is closed first, and its key goes to no peer.
    let region =
        unsafe { endpoint.register(ptr::from_ref(&page[..]).cast_mut(), RegionAccess::PeerReads) };
    region.map(drop).map_err(|_| CACHE_IS_ON)
}

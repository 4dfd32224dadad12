//! Sets of nodes, laid out and allocated so that libnuma can read and free them.

use std::{ffi::c_ulong, ptr};

use super::abi::{DeviceList, allocate, handle_or_error, list_devices};
use crate::boundary::Code;

const WORD: usize = c_ulong::BITS as usize;
/// The most that Linux can be built for.
const NODES: usize = 1024;
/// Addresses from here up are error codes.
const FIRST_ERROR: usize = -999_isize as usize;

/// `struct bitmask`.
#[repr(C)]
struct NodeMask {
    bits: c_ulong,
    words: *mut c_ulong,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wd_create_device_nodemask(list: *const DeviceList) -> *mut NodeMask {
    ptr::with_exposed_provenance_mut(handle_or_error(|| {
        if list.is_null() {
            return Err(Code::EINVAL);
        }
        let mut words: [c_ulong; _] = [0; NODES / WORD];
        // SAFETY: the header's contract.
        let nodes = unsafe { list_devices(list) }.map(|device| device.node as usize);
        nodes
            .filter(|&node| node < NODES)
            .for_each(|node| words[node / WORD] |= 1 << (node % WORD));
        let words = allocate(words).cast::<c_ulong>();
        let mask = allocate(NodeMask { bits: NODES as c_ulong, words });
        if words.is_null() || mask.is_null() {
            // SAFETY: each is null or was just allocated.
            unsafe {
                libc::free(words.cast());
                libc::free(mask.cast());
            }
            return Err(Code::ENOMEM);
        }
        Ok(mask.expose_provenance())
    }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wd_free_device_nodemask(mask: *mut NodeMask) {
    if (1..FIRST_ERROR).contains(&mask.addr()) {
        // SAFETY: the caller gives up a mask of ours or of libnuma's, both from malloc.
        unsafe {
            libc::free((*mask).words.cast());
            libc::free(mask.cast());
        }
    }
}

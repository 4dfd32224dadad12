//! Lists of devices. They come from `malloc`, since callers mix in their own and `free` them.

use std::{
    ffi::{c_char, c_int},
    ptr,
};

use super::{
    abi::{Device, DeviceList, allocate, handle_or_error, list_devices, pointer, text},
    device::{devices_for, nearest_for},
};
use crate::boundary::Code;

#[unsafe(no_mangle)]
unsafe extern "C" fn wd_get_accel_list(algorithm: *const c_char) -> *mut DeviceList {
    pointer(|| {
        let mut next = ptr::null_mut();
        // SAFETY: the header's contract.
        for device in devices_for(unsafe { text(algorithm) }?).into_iter().rev() {
            let device = allocate(device);
            let link = allocate(DeviceList { device, next });
            if device.is_null() || link.is_null() {
                // SAFETY: we allocated all of these, and nobody else has seen them.
                unsafe {
                    libc::free(device.cast());
                    libc::free(link.cast());
                    wd_free_list_accels(next);
                }
                return None;
            }
            next = link;
        }
        Some(next)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wd_get_accel_dev(algorithm: *const c_char) -> *mut Device {
    // SAFETY: the header's contract.
    pointer(|| nearest_for(unsafe { text(algorithm) }?).map(allocate))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wd_free_list_accels(mut list: *mut DeviceList) {
    while !list.is_null() {
        // SAFETY: the caller gives up a list whose links and devices came from malloc.
        unsafe {
            let DeviceList { device, next } = list.read();
            libc::free(device.cast());
            libc::free(list.cast());
            list = next;
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn wd_clone_dev(device: Option<&Device>) -> *mut Device {
    pointer(|| device.copied().map(allocate))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wd_add_dev_to_list(mut list: *mut DeviceList, added: *mut DeviceList) {
    // A link that is there already would close a loop.
    while !list.is_null() && list != added {
        // SAFETY: the header's contract.
        let link = unsafe { &mut *list };
        list = link.next;
        if list.is_null() {
            link.next = added;
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wd_find_dev_by_numa(list: *const DeviceList, node: c_int) -> *mut Device {
    ptr::with_exposed_provenance_mut(handle_or_error(|| {
        if list.is_null() {
            return Err(Code::EINVAL);
        }
        // SAFETY: the header's contract.
        let local = unsafe { list_devices(list) }.filter(|device| device.node == node);
        let (_, least_busy) = local
            .filter_map(|device| Some((device.free_contexts().ok()?, device)))
            .filter(|&(free, _)| free > 0)
            .min_by_key(|&(free, _)| -free)
            .ok_or(Code::ENODEV)?;
        Ok(ptr::from_ref(least_busy).expose_provenance())
    }))
}

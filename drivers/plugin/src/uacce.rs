//! Gives a plugin access to a mapped uacce queue.
#![allow(unsafe_code)]

use std::{
    ffi::{CString, c_void},
    io,
    os::fd::{AsFd, AsRawFd},
    panic::{AssertUnwindSafe, catch_unwind},
    ptr::NonNull,
    slice,
};

use wd_core::{
    Result,
    uacce::{Description, MappedQueue, System},
};

use crate::{abi, tables::Padded};

/// A queue at a fixed address, which a plugin may use until this is dropped.
pub(crate) struct UacceHandle(NonNull<UacceState>);

/// The table is the first field, so that a pointer to it can be cast to a pointer to the whole
/// struct.
#[repr(C)]
struct UacceState {
    table: Padded<abi::Uacce>,
    queue: MappedQueue,
    strings: [CString; 3],
}

impl UacceHandle {
    pub(crate) fn open(system: &dyn System, device: &Description) -> Result<Self> {
        let mut queue = MappedQueue::open(system, device)?;
        let strings = [&device.name, &device.api, &device.algorithms.join("\n")]
            .map(|text| CString::new(text.as_str()).unwrap_or_default());
        let (mmio, dus) = (queue.mmio().memory(), queue.dus().memory());
        let table = Padded::new(abi::Uacce {
            size: abi::size::<abi::Uacce>(),
            fd: queue.as_fd().as_raw_fd(),
            name: strings[0].as_ptr(),
            api: strings[1].as_ptr(),
            algorithms: strings[2].as_ptr(),
            mmio: mmio.as_ptr().cast(),
            mmio_len: mmio.len(),
            dus: dus.as_ptr().cast(),
            dus_len: dus.len(),
            ioctl,
            start,
            stop,
            write_register,
            refresh,
        });
        Ok(Self(Box::leak(Box::new(UacceState { table, queue, strings })).into()))
    }

    pub(crate) fn table(&self) -> *const abi::Uacce {
        self.0.as_ptr().cast()
    }
}

impl Drop for UacceHandle {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and the plugin's right to it has ended.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

/// # Safety
/// `table` must belong to a live `UacceHandle` that no other thread is using.
unsafe fn with_queue(
    table: *const abi::Uacce,
    work: impl FnOnce(&mut MappedQueue) -> io::Result<()>,
) -> i32 {
    // SAFETY: our caller's promise.
    let queue = unsafe { &mut (*table.cast::<UacceState>().cast_mut()).queue };
    match catch_unwind(AssertUnwindSafe(|| work(queue))) {
        Ok(Ok(())) => 0,
        Ok(Err(error)) => error.raw_os_error().unwrap_or(libc::EIO),
        Err(_) => libc::EIO,
    }
}

unsafe extern "C" fn ioctl(
    table: *const abi::Uacce,
    command: u32,
    argument: *mut c_void,
    len: usize,
) -> i32 {
    // SAFETY: the header requires the plugin to meet the safety contract of `with_queue`, and to
    // pass a valid argument.
    unsafe {
        let argument = if argument.is_null() {
            &mut []
        } else {
            slice::from_raw_parts_mut(argument.cast(), len)
        };
        with_queue(table, |queue| queue.ioctl(command, argument))
    }
}

unsafe extern "C" fn start(table: *const abi::Uacce) -> i32 {
    // SAFETY: the header requires the plugin to meet the safety contract of `with_queue`.
    unsafe { with_queue(table, MappedQueue::start) }
}

unsafe extern "C" fn stop(table: *const abi::Uacce) -> i32 {
    // SAFETY: the header requires the plugin to meet the safety contract of `with_queue`.
    unsafe { with_queue(table, MappedQueue::stop) }
}

unsafe extern "C" fn write_register(table: *const abi::Uacce, offset: usize, value: u64) -> i32 {
    // SAFETY: the header requires the plugin to meet the safety contract of `with_queue`, and the
    // plugin is responsible for what the write makes the device do.
    unsafe {
        with_queue(table, |queue| {
            if !offset.is_multiple_of(8) || offset / 8 >= queue.mmio().memory().len() / 8 {
                return Err(io::Error::from_raw_os_error(libc::EINVAL));
            }
            queue.mmio().write_register(offset, value);
            Ok(())
        })
    }
}

unsafe extern "C" fn refresh(table: *const abi::Uacce) -> i32 {
    // SAFETY: the header requires the plugin to meet the safety contract of `with_queue`.
    unsafe { with_queue(table, |queue| queue.dus().refresh()) }
}

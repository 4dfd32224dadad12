//! Lending a mapped uacce queue to a plugin.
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
pub(crate) struct Loan(NonNull<Lent>);

/// The table comes first, so that its address leads to the rest.
#[repr(C)]
struct Lent {
    table: Padded<abi::Uacce>,
    queue: MappedQueue,
    texts: [CString; 3],
}

impl Loan {
    pub(crate) fn open(system: &dyn System, device: &Description) -> Result<Self> {
        let mut queue = MappedQueue::open(system, device)?;
        let texts = [&device.name, &device.api, &device.algorithms.join("\n")]
            .map(|text| CString::new(text.as_str()).unwrap_or_default());
        let (mmio, dus) = (queue.mmio().memory(), queue.dus().memory());
        let table = Padded::new(abi::Uacce {
            size: abi::size::<abi::Uacce>(),
            fd: queue.as_fd().as_raw_fd(),
            name: texts[0].as_ptr(),
            api: texts[1].as_ptr(),
            algorithms: texts[2].as_ptr(),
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
        Ok(Self(Box::leak(Box::new(Lent { table, queue, texts })).into()))
    }

    pub(crate) fn table(&self) -> *const abi::Uacce {
        self.0.as_ptr().cast()
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and the plugin's right to it has ended.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

/// # Safety
/// `table` must be a live loan's, which no other thread is using.
unsafe fn serve(
    table: *const abi::Uacce,
    work: impl FnOnce(&mut MappedQueue) -> io::Result<()>,
) -> i32 {
    // SAFETY: our caller's promise.
    let queue = unsafe { &mut (*table.cast::<Lent>().cast_mut()).queue };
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
    // SAFETY: the header binds the plugin to `serve`'s terms, and it vouches for the argument.
    unsafe {
        let argument = if argument.is_null() {
            &mut []
        } else {
            slice::from_raw_parts_mut(argument.cast(), len)
        };
        serve(table, |queue| queue.ioctl(command, argument))
    }
}

unsafe extern "C" fn start(table: *const abi::Uacce) -> i32 {
    // SAFETY: the header binds the plugin to `serve`'s terms.
    unsafe { serve(table, MappedQueue::start) }
}

unsafe extern "C" fn stop(table: *const abi::Uacce) -> i32 {
    // SAFETY: the header binds the plugin to `serve`'s terms.
    unsafe { serve(table, MappedQueue::stop) }
}

unsafe extern "C" fn write_register(table: *const abi::Uacce, offset: usize, value: u64) -> i32 {
    // SAFETY: the header binds the plugin to `serve`'s terms, and it vouches for the effect.
    unsafe {
        serve(table, |queue| {
            if !offset.is_multiple_of(8) || offset / 8 >= queue.mmio().memory().len() / 8 {
                return Err(io::Error::from_raw_os_error(libc::EINVAL));
            }
            queue.mmio().write_register(offset, value);
            Ok(())
        })
    }
}

unsafe extern "C" fn refresh(table: *const abi::Uacce) -> i32 {
    // SAFETY: the header binds the plugin to `serve`'s terms.
    unsafe { serve(table, |queue| queue.dus().refresh()) }
}

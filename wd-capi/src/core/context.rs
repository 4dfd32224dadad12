//! Contexts. The engine opens queues of its own, so a context takes one only when a call needs it.

use std::{
    ffi::{c_char, c_int, c_uint, c_ulong, c_void},
    io,
    os::fd::{AsRawFd, RawFd},
    ptr,
    sync::{
        Arc,
        atomic::{AtomicPtr, Ordering},
    },
};

use wd_core::uacce::{Description, Kernel, Mapping, Obstacle, QueueFile, Region, System};
use wd_core::wait::lock::Mutex;

use super::abi::{Device, SVA, Text, code_of, int_or_error, pointer, set_errno};
use crate::{
    boundary::{Code, Result, guard},
    handle::Table,
};

const START_QUEUE: c_ulong = 0x5700;
const PUT_QUEUE: c_ulong = 0x5701;

static CONTEXTS: Table<Context> = Table::new(16);

pub(super) struct Context {
    pub device: Device,
    name: Text<256>,
    /// `None` on the CPU.
    hardware: Option<Description>,
    private: AtomicPtr<c_void>,
    queue: Mutex<Queue>,
}

/// The file stays open as long as the context, and closes after the mappings have gone.
#[derive(Default)]
struct Queue {
    mappings: [Option<Box<dyn Mapping>>; 2],
    file: Option<Box<dyn QueueFile>>,
}

impl Queue {
    fn file(&mut self, device: &Description) -> Result<&mut Box<dyn QueueFile>> {
        let file = self.file.take().map_or_else(|| Kernel::new().open(device), Ok);
        Ok(self.file.insert(file.map_err(|error| {
            log::error!("{}", Obstacle::from_open_error(device, &error));
            code_of(&error)
        })?))
    }
}

impl Context {
    pub(super) fn get(handle: usize) -> Result<Arc<Self>> {
        CONTEXTS.get(handle).ok_or(Code::EINVAL)
    }

    pub(super) fn request(device: &Device) -> Option<usize> {
        CONTEXTS.insert(Self {
            device: *device,
            name: Text::new(device.name()),
            hardware: device.describe().map_err(set_errno).ok()?,
            private: AtomicPtr::default(),
            queue: Mutex::default(),
        })
    }

    /// `None` on the CPU.
    fn descriptor(&self) -> Result<Option<RawFd>> {
        let open = |device| Ok(self.queue.lock().file(device)?.as_fd().as_raw_fd());
        self.hardware.as_ref().map(open).transpose()
    }
}

/// Whether `handle` came from `wd_request_ctx` and has not been released.
pub(crate) fn is_context(handle: usize) -> bool {
    CONTEXTS.get(handle).is_some()
}

#[unsafe(no_mangle)]
extern "C" fn wd_request_ctx(device: Option<&Device>) -> usize {
    guard(None, || Context::request(device?)).unwrap_or(0)
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn wd_release_ctx(handle: usize) {
    guard((), || drop(CONTEXTS.remove(handle)));
}

/// As `ioctl`, it fails with -1 and `errno`. A bad handle gives `-WD_EINVAL`.
#[unsafe(no_mangle)]
unsafe extern "C" fn wd_ctx_set_io_cmd(
    handle: usize,
    command: c_ulong,
    argument: *mut c_void,
) -> c_int {
    int_or_error(|| {
        let context = Context::get(handle)?;
        if command == PUT_QUEUE && context.queue.lock().file.is_none() {
            return Ok(0);
        }
        let cause = match context.descriptor() {
            // SAFETY: the context keeps the file open, and the caller guarantees a valid argument.
            Ok(Some(file)) => return Ok(unsafe { libc::ioctl(file, command as _, argument) }),
            Ok(None) if command == START_QUEUE => return Ok(0),
            Ok(None) => Code(libc::ENOTTY),
            Err(cause) => cause,
        };
        set_errno(cause);
        Ok(-1)
    })
}

#[unsafe(no_mangle)]
extern "C" fn wd_ctx_start(handle: usize) -> c_int {
    // SAFETY: the command takes no argument.
    unsafe { wd_ctx_set_io_cmd(handle, START_QUEUE, ptr::null_mut()) }
}

#[unsafe(no_mangle)]
extern "C" fn wd_release_ctx_force(handle: usize) -> c_int {
    // SAFETY: the command takes no argument.
    unsafe { wd_ctx_set_io_cmd(handle, PUT_QUEUE, ptr::null_mut()) }
}

#[unsafe(no_mangle)]
extern "C" fn wd_ctx_wait(handle: usize, milliseconds: u16) -> c_int {
    int_or_error(|| {
        let context = Context::get(handle)?;
        // poll skips a negative descriptor, so the CPU times out as an idle queue does.
        let fd = context.descriptor()?.unwrap_or(-1);
        let mut watched = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
        // SAFETY: there is one entry, and the context keeps its file open.
        match unsafe { libc::poll(&mut watched, 1, milliseconds.into()) } {
            ..0 => Err(code_of(&io::Error::last_os_error())),
            ready => Ok(ready),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn wd_ctx_mmap_qfr(handle: usize, region: c_uint) -> *mut c_void {
    pointer(|| {
        let context = CONTEXTS.get(handle)?;
        let device = context.hardware.as_ref()?;
        let regions = [(Region::Mmio, device.mmio_size), (Region::Dus, device.dus_size)];
        let &(region, size) = regions.get(region as usize)?;
        let mut queue = context.queue.lock();
        if queue.mappings[region as usize].is_none() {
            let mapping = queue.file(device).ok()?.map(region, size);
            queue.mappings[region as usize] = mapping
                .inspect_err(|error| log::error!("{}: cannot map {region:?}: {error}", device.name))
                .ok();
        }
        Some(queue.mappings[region as usize].as_ref()?.memory().as_ptr().cast())
    })
}

#[unsafe(no_mangle)]
extern "C" fn wd_ctx_unmap_qfr(handle: usize, region: c_uint) {
    guard(None, || CONTEXTS.get(handle)?.queue.lock().mappings.get_mut(region as usize)?.take());
}

#[unsafe(no_mangle)]
extern "C" fn wd_ctx_get_region_size(handle: usize, region: c_uint) -> c_ulong {
    guard(None, || CONTEXTS.get(handle)?.device.region_sizes.get(region as usize).copied())
        .unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn wd_ctx_set_priv(handle: usize, private: *mut c_void) -> c_int {
    int_or_error(|| {
        Context::get(handle)?.private.store(private, Ordering::Release);
        Ok(0)
    })
}

#[unsafe(no_mangle)]
extern "C" fn wd_ctx_get_priv(handle: usize) -> *mut c_void {
    pointer(|| Some(CONTEXTS.get(handle)?.private.load(Ordering::Acquire)))
}

#[unsafe(no_mangle)]
extern "C" fn wd_ctx_get_api(handle: usize) -> *mut c_char {
    pointer(|| Some(CONTEXTS.get(handle)?.device.api.as_ptr().cast_mut()))
}

#[unsafe(no_mangle)]
extern "C" fn wd_ctx_get_dev_name(handle: usize) -> *mut c_char {
    pointer(|| Some(CONTEXTS.get(handle)?.name.as_ptr().cast_mut()))
}

#[unsafe(no_mangle)]
extern "C" fn wd_is_sva(handle: usize) -> c_int {
    int_or_error(|| Ok(Context::get(handle)?.device.flags & SVA))
}

#[unsafe(no_mangle)]
extern "C" fn wd_get_numa_id(handle: usize) -> c_int {
    int_or_error(|| Ok(Context::get(handle)?.device.node))
}

//! Asks a plugin about jobs from a later version of the ABI. The loader would never pass them on.
#![allow(unsafe_code)]

use std::{
    ffi::{CString, c_char, c_void},
    mem,
    os::unix::ffi::OsStrExt,
    path::{self, Path},
    ptr,
};

use wd_driver_plugin::abi;

use crate::case::{RuleResult, violation};

/// Numbers that no task or format has.
const UNKNOWN: [u32; 4] = [0, 64, 0x1_0001, u32::MAX];

static HOST: abi::Host =
    abi::Host { size: size_of::<abi::Host>() as u32, abi_version: abi::VERSION, log };

unsafe extern "C" fn log(_level: u32, _message: *const c_char) {}

/// A struct with zeros behind it, for a plugin whose header has a longer one.
#[repr(C)]
struct Padded<T>(T, [u8; 256]);

/// The loader must have accepted `file`.
pub(super) fn check(file: &Path) -> RuleResult<String> {
    // SAFETY: the loader has checked the same tables, and the header allows a second load.
    let Some(devices) = (unsafe { devices(file) }) else {
        return violation("it could not be loaded a second time");
    };
    let mut asked = 0;
    for (index, &(operation, accepts, this)) in devices.iter().enumerate() {
        for (task, format) in unknown_kinds(operation) {
            for level in [0, 1, 3, 6] {
                // SAFETY: a job is numbers and pointers, so zeros are valid.
                let blank = unsafe { mem::zeroed() };
                let job =
                    abi::Job { size: size_of::<abi::Job>() as u32, task, format, level, ..blank };
                let size = size_of::<abi::Lengths>() as u32;
                let lengths = abi::Lengths { size, shortest: 0, longest: usize::MAX };
                let (job, mut lengths) = (Padded(job, [0; 256]), Padded(lengths, [0; 256]));
                // SAFETY: the arguments are as the header says.
                if unsafe { accepts(this, (&raw const job).cast(), (&raw mut lengths).cast()) } != 0
                {
                    return violation(format!(
                        "device {index} accepts task {task} in format {format}"
                    ));
                }
                asked += 1;
            }
        }
    }
    Ok(format!("{asked} refused"))
}

/// Tasks, each with a format. Only compression must refuse a format that it does not know.
fn unknown_kinds(operation: u32) -> Vec<(u32, u32)> {
    let tasks = UNKNOWN.into_iter().flat_map(|task| (0..=6).map(move |format| (task, format)));
    let formats = UNKNOWN.into_iter().flat_map(|format| (1..=3).map(move |task| (task, format)));
    tasks.chain(formats.filter(|_| operation == abi::OP_COMPRESSION)).collect()
}

/// Each device's operation, its `accepts`, and that function's first argument.
///
/// # Safety
/// `file` must be a loaded plugin that keeps the header's rules about pointers.
unsafe fn devices(file: &Path) -> Option<Vec<(u32, abi::Accepts, *mut c_void)>> {
    let file = CString::new(path::absolute(file).ok()?.as_os_str().as_bytes()).ok()?;
    // SAFETY: our caller's promise; the header gives the symbol this type.
    unsafe {
        let library = ptr::NonNull::new(libc::dlopen(file.as_ptr(), libc::RTLD_NOW))?;
        let symbol = libc::dlsym(library.as_ptr(), c"wd_plugin_entry".as_ptr());
        let entry = mem::transmute::<*mut c_void, Option<abi::Entry>>(symbol)?;
        let (probe, mut devices) = (entry(&HOST).as_ref()?.probe?, Vec::new());
        for index in 0.. {
            let (mut device, mut cause) = (ptr::null(), ptr::null());
            match probe(index, &mut device, &mut cause) {
                // A device of another operation may have a table that we do not know.
                abi::OK => {
                    let operation = device.cast::<[u32; 2]>().as_ref()?[1];
                    if operation != 0 && !abi::is_later_operation(operation) {
                        devices.push((operation, (*device).accepts?, (*device).this));
                    }
                }
                abi::END => break,
                _ => return None,
            }
        }
        Some(devices)
    }
}

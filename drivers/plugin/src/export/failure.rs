//! Errors and panics, as statuses and causes.

use std::{
    any::Any,
    cell::RefCell,
    mem,
    panic::{AssertUnwindSafe, catch_unwind},
    ptr,
};

use wd_core::{Error, ErrorKind, Result};

use crate::abi;

thread_local! {
    /// The causes that this thread's last call gave out. The buffers are reused.
    static CAUSES: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// Runs the driver's code, and makes a panic its failure.
#[inline(always)]
pub(super) fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| Err(panicked(payload)))
}

#[cold]
fn panicked(payload: Box<dyn Any + Send>) -> Error {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
    let error = Error::with_message(ErrorKind::Unavailable, format!("the driver panicked: {text}"));
    // Dropping the payload runs the driver's code too.
    if let Err(second) = catch_unwind(AssertUnwindSafe(|| drop(payload))) {
        mem::forget(second);
    }
    error
}

/// Converts an error to a status and a C string. The string is valid until this thread calls this
/// again with the same `index`.
#[cold]
pub(super) fn to_status_and_cause(error: &Error, index: usize) -> (u32, abi::Cause) {
    use ErrorKind::*;
    let status = match error.kind() {
        OutputFull => return (abi::OUTPUT_FULL, ptr::null()),
        Corrupt => abi::CORRUPT,
        Truncated => abi::TRUNCATED,
        Checksum => abi::CHECKSUM,
        // The ABI has no status for these, and the device is not at fault. The job is declined, and
        // the CPU driver then reports the exact error.
        TrailingData | DictionaryNeeded | WrongDictionary | Limit | InvalidSetting
        | Unsupported => abi::DECLINED,
        _ => abi::FAILED,
    };
    let cause = CAUSES.try_with(|causes| {
        let mut causes = causes.borrow_mut();
        if causes.len() <= index {
            causes.resize_with(index + 1, Vec::new);
        }
        write_c_string(&mut causes[index], error.cause());
        causes[index].as_ptr().cast()
    });
    (status, cause.unwrap_or(ptr::null()))
}

pub(super) fn write_c_string(buffer: &mut Vec<u8>, text: &str) {
    buffer.clear();
    buffer.extend(text.bytes().map(|byte| if byte == 0 { b' ' } else { byte }).chain([0]));
}

/// The status of a call that reports failure through `cause`.
///
/// # Safety
/// `cause` must be valid for writes.
#[inline(always)]
pub(super) unsafe fn write_status(result: Result<()>, cause: *mut abi::Cause) -> u32 {
    let Err(error) = result else { return abi::OK };
    let (status, text) = to_status_and_cause(&error, 0);
    // SAFETY: our caller's promise.
    unsafe { cause.write(text) };
    status
}

/// For the calls that cannot give a cause.
pub(super) fn or_log<T>(after_panic: T, work: impl FnOnce() -> T) -> T {
    catch(|| Ok(work())).unwrap_or_else(|panic| {
        log::error!("{}", panic.cause());
        after_panic
    })
}

//! Status codes, pointers from C, and keeping panics on this side.

use std::{
    cell::RefCell,
    ffi::{CStr, CString, c_char, c_int},
    mem::MaybeUninit,
    panic::{AssertUnwindSafe, catch_unwind},
    slice,
    time::Duration,
};

use wd_copy::{Error, ErrorKind};

/// `enum wdt_status`.
#[derive(Clone, Copy)]
pub(crate) enum Status {
    Ok = 0,
    Pending = 1,
    Invalid = -1,
    BadHandle = -2,
    Busy = -3,
    Unavailable = -4,
    Cancelled = -5,
    TimedOut = -6,
    Callback = -7,
    Corrupt = -8,
    TooSmall = -9,
    Limit = -10,
    Unsupported = -11,
    Io = -12,
    Withheld = -13,
    Internal = -14,
}

/// A negative status and its cause.
pub(crate) struct Failure(Status, String);

pub(crate) type Result<T = Status> = std::result::Result<T, Failure>;

/// Where C wants a result, which it need not have initialised.
pub(crate) type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

thread_local! {
    static LAST_CAUSE: RefCell<CString> = RefCell::default();
}

impl Status {
    pub(crate) fn because(self, cause: impl Into<String>) -> Failure {
        Failure(self, cause.into())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::InvalidSetting => Status::Invalid,
            ErrorKind::Cancelled => Status::Cancelled,
            ErrorKind::TimedOut => Status::TimedOut,
            ErrorKind::Callback => Status::Callback,
            ErrorKind::Corrupt | ErrorKind::Checksum | ErrorKind::Truncated => Status::Corrupt,
            ErrorKind::OutputFull => Status::TooSmall,
            ErrorKind::Limit => Status::Limit,
            ErrorKind::Unsupported => Status::Unsupported,
            ErrorKind::Io => Status::Io,
            _ => Status::Unavailable,
        };
        status.because(error.to_string())
    }
}

/// The body of an export.
pub(crate) fn export(work: impl FnOnce() -> Result) -> c_int {
    let panicked = |_| Err(Status::Internal.because("wd has panicked"));
    let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(panicked);
    result.unwrap_or_else(|Failure(status, cause)| {
        let cause = CString::new(cause.replace('\0', " ")).unwrap_or_default();
        // A thread that is ending has nowhere to keep it.
        let _ = LAST_CAUSE.try_with(|last| last.replace(cause));
        status
    }) as c_int
}

/// The body of an export that makes a handle, or that has none yet.
pub(crate) fn export_handle(
    out: Out<'_, u64>,
    make: impl FnOnce() -> Result<Option<u64>>,
) -> c_int {
    export(|| {
        let out = out.ok_or_else(|| null("the place for the handle"))?.write(0);
        Ok(make()?.map_or(Status::Pending, |handle| {
            *out = handle;
            Status::Ok
        }))
    })
}

#[unsafe(no_mangle)]
extern "C" fn wdt_error() -> *const c_char {
    LAST_CAUSE.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

pub(crate) fn null(what: &str) -> Failure {
    Status::Invalid.because(format!("{what} is null"))
}

pub(crate) fn check_flags(flags: u32, known: u32) -> Result<()> {
    match flags & !known {
        0 => Ok(()),
        unknown => Err(Status::Invalid.because(format!("unknown flags {unknown:#x}"))),
    }
}

pub(crate) fn timeout(milliseconds: c_int) -> Duration {
    u64::try_from(milliseconds).map_or(Duration::MAX, Duration::from_millis)
}

/// # Safety
/// `start` is null, or a string that outlives `'a`.
pub(crate) unsafe fn uri<'a>(start: *const c_char) -> Result<&'a str> {
    if start.is_null() {
        return Err(null("the URI"));
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(start) }
        .to_str()
        .map_err(|_| Status::Invalid.because("the URI is not UTF-8"))
}

/// # Safety
/// `start` is null, or `count` items that outlive `'a`.
pub(crate) unsafe fn list<'a, T>(start: *const T, count: usize) -> Result<&'a [T]> {
    match count {
        0 => Ok(&[]),
        _ if start.is_null() => Err(null("a list that has items")),
        _ if count > isize::MAX as usize / size_of::<T>() => {
            Err(Status::Invalid.because(format!("a list cannot have {count} items")))
        }
        // SAFETY: the caller's promise.
        _ => Ok(unsafe { slice::from_raw_parts(start, count) }),
    }
}

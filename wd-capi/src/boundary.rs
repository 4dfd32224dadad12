//! Error codes, and keeping panics on this side.

use std::{
    ffi::c_int,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Once,
};

use wd_core::{Error, ErrorKind, logger::Logger};

/// One of UADK's error numbers, which are positive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Code(pub c_int);

pub(crate) type Result<T = ()> = std::result::Result<T, Code>;

impl Code {
    pub(crate) const EIO: Self = Self(libc::EIO);
    pub(crate) const EAGAIN: Self = Self(libc::EAGAIN);
    pub(crate) const ENOMEM: Self = Self(libc::ENOMEM);
    pub(crate) const EBUSY: Self = Self(libc::EBUSY);
    pub(crate) const EEXIST: Self = Self(libc::EEXIST);
    pub(crate) const ENODEV: Self = Self(libc::ENODEV);
    pub(crate) const EINVAL: Self = Self(libc::EINVAL);
    pub(crate) const ETIMEDOUT: Self = Self(libc::ETIMEDOUT);
    pub(crate) const HW_EACCESS: Self = Self(62);
    pub(crate) const IN_EPARA: Self = Self(67);
}

/// A code has no room for the cause, so that is logged.
impl From<Error> for Code {
    #[cold]
    fn from(error: Error) -> Self {
        log::error!("{error}");
        match error.kind() {
            ErrorKind::Unavailable | ErrorKind::StreamLost => Self::HW_EACCESS,
            ErrorKind::Unsupported => Self::ENODEV,
            ErrorKind::TimedOut => Self::ETIMEDOUT,
            ErrorKind::Io => Self::EIO,
            _ => Self::EINVAL,
        }
    }
}

#[inline(always)]
pub(crate) fn guard<T>(on_panic: T, work: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or(on_panic)
}

/// 0, or the negated code.
#[inline(always)]
pub(crate) fn status(work: impl FnOnce() -> Result) -> c_int {
    guard(Err(Code::EIO), work).map_or_else(|Code(code)| -code, |()| 0)
}

/// Sends the log where the `D_LOG_*` variables say. Later calls do nothing.
pub(crate) fn start_logging() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| _ = Logger::from_env(&[]).install());
}

//! wd's errors as the exceptions of `wd._errors`.

use std::io;

use pyo3::prelude::*;
use wd_core::{Error, ErrorKind};

pub(crate) fn exception(class: &str, message: impl Into<String>) -> PyErr {
    raise(class, message.into(), None)
}

pub(crate) fn invalid(message: impl Into<String>) -> PyErr {
    exception("InvalidSettingError", message)
}

fn raise(class: &str, message: String, errno: Option<i32>) -> PyErr {
    Python::attach(|py| {
        let made = py.import("wd._errors").and_then(|module| match errno {
            Some(errno) => module.call_method1(class, (errno, message)),
            None => module.call_method1(class, (message,)),
        });
        made.map_or_else(|error| error, PyErr::from_value)
    })
}

pub(crate) fn to_exception(error: &Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::Corrupt => "CorruptError",
        ErrorKind::Truncated => "TruncatedError",
        ErrorKind::Checksum => "ChecksumError",
        ErrorKind::TrailingData => "TrailingDataError",
        ErrorKind::DictionaryNeeded | ErrorKind::WrongDictionary => "DictionaryError",
        ErrorKind::OutputFull => "OutputFullError",
        ErrorKind::Limit => "LimitError",
        ErrorKind::InvalidSetting => "InvalidSettingError",
        ErrorKind::Unsupported => "UnsupportedError",
        ErrorKind::Unavailable | ErrorKind::StreamLost => "UnavailableError",
        ErrorKind::Cancelled => "CancelledError",
        ErrorKind::TimedOut => "TimedOutError",
        ErrorKind::Callback => "CallbackError",
        ErrorKind::Io => "IoError",
        _ => "Error",
    };
    let source = error.io_error().filter(|_| error.kind() == ErrorKind::Io);
    raise(class, error.to_string(), source.and_then(io::Error::raw_os_error))
}

/// Turns the error of a result into an exception.
pub(crate) trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for wd_core::Result<T> {
    #[inline]
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| to_exception(&error))
    }
}

/// wd's readers and writers wrap their errors in `io::Error`.
impl<T> OrRaise<T> for io::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| error.downcast().map_or_else(PyErr::from, |own| to_exception(&own)))
    }
}

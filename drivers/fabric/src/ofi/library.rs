//! Loads libfabric.

use std::{
    error::Error as _,
    ffi::{CStr, c_char, c_int},
    fmt::Display,
    mem,
    path::{Path, PathBuf},
};

use wd_core::wait::lock::Mutex;
use wd_core::{Error, ErrorKind, Result};

use super::{abi::*, process::preserving_signal_handlers};

type GetInfo = unsafe extern "C" fn(
    u32,
    *const c_char,
    *const c_char,
    u64,
    *const fi_info,
    *mut *mut fi_info,
) -> c_int;

type Open =
    unsafe extern "C" fn(u32, *const c_char, Pointer, usize, u64, *mut *mut fid, Pointer) -> c_int;

/// The exported functions. All others are slots in objects' tables.
pub(crate) struct Library {
    pub(super) getinfo: GetInfo,
    pub(super) dupinfo: unsafe extern "C" fn(*const fi_info) -> *mut fi_info,
    pub(super) freeinfo: unsafe extern "C" fn(*mut fi_info),
    pub(super) fabric:
        unsafe extern "C" fn(*mut fi_fabric_attr, *mut *mut fid_fabric, Pointer) -> c_int,
    /// Since 1.13.
    pub(super) open: Option<Open>,
    strerror: unsafe extern "C" fn(c_int) -> *const c_char,
    version: unsafe extern "C" fn() -> u32,
}

impl Library {
    /// Loads `file` once. It is never unloaded: providers leave threads and exit handlers behind.
    pub(crate) fn load(file: &Path) -> Result<&'static Self> {
        static LOADED: Mutex<Vec<(PathBuf, &'static Library)>> = Mutex::new(Vec::new());
        let mut loaded = LOADED.lock();
        if let Some((_, library)) = loaded.iter().find(|(name, _)| name == file) {
            return Ok(library);
        }
        let refuse = |why: String| {
            let message = format!(
                "cannot load {} ({why}): install the package libfabric1 (libfabric outside Debian \
                 and Ubuntu), or name the file in WD_LIBFABRIC",
                file.display()
            );
            Error::with_message(ErrorKind::Unavailable, message)
        };
        let library = preserving_signal_handlers(|| Self::open(file)).map_err(|error| {
            refuse(error.source().map_or(error.to_string(), ToString::to_string))
        })?;
        // SAFETY: it returns a constant.
        if unsafe { (library.version)() } < API_VERSION {
            return Err(refuse("it is older than 1.11".into()));
        }
        let library = &*Box::leak(Box::new(library));
        loaded.push((file.into(), library));
        Ok(library)
    }

    fn open(file: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: the file is the system's or the user's libfabric, whose functions have these
        // types. It stays loaded.
        unsafe {
            let file = mem::ManuallyDrop::new(libloading::Library::new(file)?);
            Ok(Self {
                getinfo: *file.get("fi_getinfo")?,
                dupinfo: *file.get("fi_dupinfo")?,
                freeinfo: *file.get("fi_freeinfo")?,
                fabric: *file.get("fi_fabric")?,
                open: file.get("fi_open").ok().map(|open| *open),
                strerror: *file.get("fi_strerror")?,
                version: *file.get("fi_version")?,
            })
        }
    }

    /// The major and minor version.
    pub(super) fn version(&self) -> (u32, u32) {
        // SAFETY: it returns a constant.
        let version = unsafe { (self.version)() };
        (version >> 16, version & 0xffff)
    }

    /// An error code of either sign, in words.
    pub(super) fn describe(&self, code: c_int) -> String {
        // SAFETY: it takes any positive code, and returns a terminated string.
        unsafe { CStr::from_ptr((self.strerror)(code.saturating_abs())) }.to_string_lossy().into()
    }

    /// Describes `code`, and adds the provider's own text, which says more: verbs has one `code`
    /// for most causes.
    ///
    /// # Safety
    /// `describe` is the `strerror` of the open `queue`, which has just reported this failure.
    pub(super) unsafe fn explain(
        &self,
        code: c_int,
        (queue, describe): (Pointer, Describe),
        (provider_code, data): (c_int, Pointer),
    ) -> String {
        let (general, mut buffer) = (self.describe(code), [0; 256]);
        if provider_code == 0 || provider_code == code {
            return general;
        }
        // SAFETY: the caller's promise. The text is terminated, in `buffer` or in the provider's memory.
        unsafe {
            let text = describe(queue, provider_code, data, buffer.as_mut_ptr(), buffer.len() - 1);
            let own = text.as_ref().map(|_| CStr::from_ptr(text).to_string_lossy());
            match own.filter(|own| *own != general) {
                Some(own) => format!("{general} ({own})"),
                None => general,
            }
        }
    }

    pub(super) fn check(&self, code: c_int, action: impl Display) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        let message = format!("cannot {action}: {}", self.describe(code));
        Err(Error::with_message(ErrorKind::Unavailable, message))
    }
}

//! A transfer under way, and its callback.

use std::{
    ffi::{c_int, c_void},
    ptr,
};

use wd_copy::{CallbackError, Canceller};
use wd_core::wait::lock::Mutex;

use crate::{
    boundary::{Out, Status, export, timeout},
    handles::{self, Object},
    memory::Hold,
};

/// `wdt_callback`.
pub(crate) type Function = unsafe extern "C" fn(*const Chunk, *mut c_void) -> c_int;

/// `struct wdt_chunk`.
#[repr(C)]
pub(crate) struct Chunk {
    key: u64,
    index: u64,
    offset: u64,
    length: u64,
    is_last: c_int,
}

pub(crate) struct Callback {
    function: Function,
    context: usize,
}

impl Callback {
    pub(crate) fn new(function: Function, context: *mut c_void) -> Self {
        Self { function, context: context.expose_provenance() }
    }

    pub(crate) fn call(&self, chunk: wd_copy::Chunk<'_>) -> Result<(), CallbackError> {
        let chunk = Chunk {
            key: chunk.request(),
            index: chunk.index(),
            offset: chunk.offset(),
            length: chunk.len() as u64,
            is_last: chunk.is_last().into(),
        };
        // SAFETY: the header says that the function gets its context on any thread, until the wait ends.
        let code =
            unsafe { (self.function)(&chunk, ptr::with_exposed_provenance_mut(self.context)) };
        if code == 0 { Ok(()) } else { Err(format!("it returned {code}").into()) }
    }
}

pub(crate) struct Transfer {
    /// `None` once a wait has ended it.
    running: Mutex<Option<(wd_copy::Transfer, Vec<Hold>)>>,
    canceller: Canceller,
}

impl Object for Transfer {
    const NAME: &str = "transfer";
}

impl Transfer {
    pub(crate) fn insert(transfer: wd_copy::Transfer, holds: Vec<Hold>) -> u64 {
        let canceller = transfer.canceller();
        let running = Mutex::new(Some((transfer, holds)));
        handles::insert(Self { running, canceller })
    }
}

#[unsafe(no_mangle)]
extern "C" fn wdt_wait(transfer: u64, bytes: Out<'_, u64>) -> c_int {
    wdt_wait_timeout(transfer, -1, bytes)
}

#[unsafe(no_mangle)]
extern "C" fn wdt_wait_timeout(handle: u64, timeout_ms: c_int, bytes: Out<'_, u64>) -> c_int {
    export(|| {
        let bytes = bytes.map(|bytes| bytes.write(0));
        let this = handles::get::<Transfer>(handle)?;
        this.canceller.check_may_wait().map_err(|error| Status::Busy.because(error.cause()))?;
        let busy = || Status::Busy.because("another thread is waiting for the transfer");
        let mut running = this.running.try_lock().ok_or_else(busy)?;
        let ended = || Status::BadHandle.because("another thread has waited for the transfer");
        let (transfer, _) = running.as_mut().ok_or_else(ended)?;
        let Some(finished) = transfer.wait_timeout(timeout(timeout_ms)) else {
            return Ok(Status::Pending);
        };
        *running = None;
        handles::remove::<Transfer>(handle)?;
        let summary = finished.result.map_err(|error| {
            if finished.is_memory_lost {
                return Status::Withheld
                    .because(format!("{error}; the memory may still be in use"));
            }
            error.into()
        })?;
        bytes.into_iter().for_each(|bytes| *bytes = summary.bytes);
        Ok(Status::Ok)
    })
}

#[unsafe(no_mangle)]
extern "C" fn wdt_cancel(transfer: u64) -> c_int {
    export(|| {
        handles::get::<Transfer>(transfer)?.canceller.cancel();
        Ok(Status::Ok)
    })
}

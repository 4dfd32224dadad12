//! Submitting async requests, and running their callbacks.

use std::{cell::Cell, ffi::c_int, sync::atomic::Ordering};

use super::{
    abi::{ASYNC, Req},
    async_context::{Entry, Stage},
    block, buffers,
    library::{self, Library},
    session::Session,
};
use crate::boundary::{Code, Result, status};

/// Completions that are taken in one go.
const BATCH: usize = 64;

thread_local! {
    static IS_POLLING: Cell<bool> = const { Cell::new(false) };
}

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_do_comp_async(handle: usize, req: Option<&Req>) -> c_int {
    status(|| {
        let (session, req) = (Session::get(handle)?, req.ok_or(Code::EINVAL)?);
        session.check_whole(req, ASYNC)?;
        let (library, context) = (&*session.library, session.pick(ASYNC)?);
        // SAFETY: it has been checked, and the caller keeps its memory until the callback.
        let request = unsafe { buffers::request(library, &session.codec, req) }?;
        library.async_contexts[context].submit(&session, req, request)?;
        library.note_submission();
        Ok(())
    })
}

/// Waits for the callbacks that other threads have begun, unless this thread is inside one.
pub(super) fn await_pollers(library: &Library) {
    if !IS_POLLING.get() {
        drop(library.polling.write());
    }
}

/// Runs up to `expected` callbacks, unless another thread is running the context's. Fewer is `EAGAIN`.
pub(crate) fn poll_context(index: u32, expected: u32) -> (u32, Result) {
    let library =
        library::current().ok().filter(|library| library.modes.get(index as usize) == Some(&ASYNC));
    let Some(library) = library.filter(|_| expected > 0) else { return (0, Err(Code::EINVAL)) };
    let (context, expected, mut count) =
        (&library.async_contexts[index as usize], expected as usize, 0);
    let Some(finished) = context.delivery.try_lock() else { return (0, Err(Code::EAGAIN)) };
    // It has a writer only once the library has been uninstalled.
    let Some(_polling) = library.polling.try_read() else { return (0, Err(Code::EAGAIN)) };
    let was_polling = IS_POLLING.replace(true);
    // A callback, or another thread, may uninstall the library.
    while count < expected && library.is_installed.load(Ordering::Relaxed) {
        let mut batch = finished.borrow_mut();
        if batch.is_empty() {
            context.take(BATCH.min(expected - count), &mut batch);
            library.note_completions(batch.len());
        }
        let Some(entry) = batch.pop_front() else { break };
        drop(batch);
        count += 1;
        run_callback(&library, entry);
    }
    IS_POLLING.set(was_polling);
    (count as u32, if count == expected { Ok(()) } else { Err(Code::EAGAIN) })
}

/// Whether the context has requests whose callbacks have not begun.
pub(crate) fn has_requests(index: u32) -> bool {
    library::current().is_ok_and(|library| {
        library.async_contexts.get(index as usize).is_some_and(|context| !context.is_empty())
    })
}

#[inline]
fn run_callback(library: &Library, Entry { mut req, stage }: Entry) {
    if let Stage::Finished(buffers, failure) = stage {
        let failure = failure.as_deref().map(|(error, codec)| (error.clone(), codec));
        // SAFETY: the buffers were made for this request, whose caller is still waiting for it.
        let result = unsafe { block::finish_request(library, &mut req, buffers, failure) };
        if let Err(Code(code)) = result {
            (req.status, req.src_len, req.dst_len) = (code as u32, 0, 0);
        }
    }
    if let Some(callback) = req.cb {
        let parameter = req.cb_param;
        // SAFETY: it is the program's own callback and parameter.
        unsafe { callback(&mut req, parameter) };
    }
}

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_comp_poll_ctx(index: u32, expected: u32, count: *mut u32) -> c_int {
    status(|| {
        if count.is_null() {
            return Err(Code::EINVAL);
        }
        let (polled, result) = poll_context(index, expected);
        // SAFETY: it is not null.
        unsafe { count.write(polled) };
        result
    })
}

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_comp_poll(expected: u32, count: *mut u32) -> c_int {
    status(|| {
        let sched = library::current()?.sched;
        let poll = sched.poll_policy.filter(|_| !count.is_null()).ok_or(Code::EINVAL)?;
        // SAFETY: it is the program's own scheduler.
        match unsafe { poll(sched.h_sched_ctx, expected, count) } {
            0 => Ok(()),
            code => Err(Code(code.saturating_neg())),
        }
    })
}

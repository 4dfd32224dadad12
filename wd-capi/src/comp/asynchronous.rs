//! Async requests: each async context has a channel for each codec that has been used on it.

use std::{cell::Cell, ffi::c_int, mem, ptr, sync::atomic::Ordering};

use parking_lot::Mutex;
use wd_comp::{Channel, Codec, Completion};

use super::{
    abi::{ASYNC, Req},
    block, buffers,
    library::{self, Library},
    session::Session,
};
use crate::boundary::{Code, Result, status};

/// Completions that are taken in one go.
const BATCH: usize = 64;

thread_local! {
    static IS_POLLING: Cell<bool> = const { Cell::new(false) };
    static FINISHED: Cell<Finished> = const { Cell::new(Finished { ready: Vec::new(), raw: Vec::new() }) };
}

/// Requests on their way to their callbacks.
#[derive(Default)]
struct Finished {
    /// Successes whose output is in place.
    ready: Vec<Req>,
    /// The others, which are concluded with no lock held.
    raw: Vec<(Req, Completion)>,
}

#[derive(Default)]
pub(super) struct Lane(Mutex<Queues>);

#[derive(Default)]
struct Queues {
    /// Each with its codec's number.
    channels: Vec<(usize, Codec, Channel)>,
    /// Copies, since the caller may reuse its own at once. A request's tag is its place here.
    requests: Vec<Req>,
    free: Vec<usize>,
    turn: usize,
}

impl Lane {
    pub(super) fn clear(&self) {
        let _queues = mem::take(&mut *self.0.lock());
    }

    /// Takes up to `budget` completions of one channel, each in its turn, and gives their codec.
    #[inline]
    fn take(&self, budget: usize, finished: &mut Finished) -> Option<Codec> {
        let Queues { channels, requests, free, turn } = &mut *self.0.lock();
        for _ in 0..if requests.len() == free.len() { 0 } else { channels.len() } {
            *turn = (*turn + 1) % channels.len();
            let (_, codec, channel) = &mut channels[*turn];
            let count = channel.poll(budget, |done| {
                let req = &requests[done.tag as usize];
                free.push(done.tag as usize);
                // Only a destination that was lent has the caller's own address.
                if done.result.is_ok()
                    && ptr::eq(done.dst.as_ptr(), req.dst.cast())
                    && finished.raw.is_empty()
                {
                    finished.ready.push(Req { status: 0, dst_len: done.dst.len() as u32, ..*req });
                    // It owns nothing.
                    mem::forget(done);
                } else {
                    finished.raw.push((*req, done));
                }
            });
            if count > 0 {
                return Some(codec.clone());
            }
        }
        None
    }
}

impl Queues {
    /// Keeps `req` in a new place.
    #[cold]
    fn grow(&mut self, depth: usize, req: &Req) -> Result<usize> {
        if self.requests.len() == depth {
            return Err(Code::EBUSY);
        }
        self.requests.push(*req);
        Ok(self.requests.len() - 1)
    }

    #[cold]
    fn open(&mut self, session: &Session) -> Result<usize> {
        let channel = session.codec.channel(session.library.depth)?;
        self.channels.push((session.codec_number, session.codec.clone(), channel));
        Ok(self.channels.len() - 1)
    }
}

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_do_comp_async(handle: usize, req: Option<&Req>) -> c_int {
    status(|| {
        let (session, req) = (Session::get(handle)?, req.ok_or(Code::EINVAL)?);
        session.check_whole(req, ASYNC)?;
        let (library, lane) = (&*session.library, session.pick(ASYNC)?);
        // SAFETY: it has been checked, and the caller keeps its memory until the callback.
        let request = unsafe { buffers::request(library, &session.codec, req) }?;
        let queues = &mut *library.lanes[lane].0.lock();
        let channel = match queues.channels.iter().position(|entry| entry.0 == session.codec_number)
        {
            Some(channel) => channel,
            None => queues.open(&session)?,
        };
        let place = match queues.free.pop() {
            Some(place) => {
                queues.requests[place] = *req;
                place
            }
            None => queues.grow(library.depth, req)?,
        };
        if queues.channels[channel].2.submit(request.tag(place as u64)).is_err() {
            queues.free.push(place);
            return Err(Code::EBUSY);
        }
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

/// Runs up to `expected` callbacks, with no lock held. Fewer is `EAGAIN`.
pub(crate) fn poll_context(index: u32, expected: u32) -> (u32, Result) {
    let library =
        library::current().ok().filter(|library| library.modes.get(index as usize) == Some(&ASYNC));
    let Some(library) = library.filter(|_| expected > 0) else { return (0, Err(Code::EINVAL)) };
    let (lane, expected, mut count) = (&library.lanes[index as usize], expected as usize, 0);
    let (_polling, was_polling) = (library.polling.read_recursive(), IS_POLLING.replace(true));
    let is_wanted = || library.is_installed.load(Ordering::Relaxed);
    let mut finished = FINISHED.try_with(Cell::take).unwrap_or_default();
    while count < expected
        && let Some(codec) = lane.take(BATCH.min(expected - count), &mut finished)
    {
        let taken = finished.ready.len() + finished.raw.len();
        count += taken;
        library.note_completions(taken);
        // A callback, or another thread, may uninstall the library.
        finished.ready.iter_mut().take_while(|_| is_wanted()).for_each(call_back);
        finished.ready.clear();
        finished
            .raw
            .drain(..)
            .take_while(|_| is_wanted())
            .for_each(|(req, done)| call_back(&mut concluded(&library, &codec, req, done)));
    }
    IS_POLLING.set(was_polling);
    let _ = FINISHED.try_with(|spare| spare.set(finished));
    (count as u32, if count == expected { Ok(()) } else { Err(Code::EAGAIN) })
}

fn concluded(library: &Library, codec: &Codec, mut req: Req, done: Completion) -> Req {
    // SAFETY: the buffers were made for this request, whose caller is still waiting for it.
    if let Err(Code(code)) = unsafe {
        block::conclude(library, codec, &mut req, (done.src, done.dst), done.result.err())
    } {
        (req.status, req.src_len, req.dst_len) = (code as u32, 0, 0);
    }
    req
}

#[inline]
fn call_back(req: &mut Req) {
    if let Some(callback) = req.cb {
        let parameter = req.cb_param;
        // SAFETY: it is the program's own callback and parameter.
        unsafe { callback(req, parameter) };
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

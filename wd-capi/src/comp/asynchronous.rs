//! Async requests: each async context has a channel for each codec that has been used on it.

use std::{cell::Cell, ffi::c_int, mem};

use parking_lot::Mutex;
use slab::Slab;
use wd_comp::{Channel, Codec, Completion};

use super::{
    abi::{ASYNC, Req},
    block, buffers,
    library::{self, CodecKey, Library},
    session::Session,
};
use crate::boundary::{Code, Result, status};

/// Completions that are taken in one go.
const BATCH: usize = 64;

thread_local! {
    static FINISHED: Cell<Vec<(Req, Completion)>> = const { Cell::new(Vec::new()) };
}

#[derive(Default)]
pub(super) struct Lane(Mutex<Queues>);

#[derive(Default)]
struct Queues {
    channels: Vec<(CodecKey, Codec, Channel)>,
    /// Copies, since the caller may reuse its own at once. A request's tag is its place here.
    requests: Slab<Req>,
    turn: usize,
}

impl Lane {
    pub(super) fn clear(&self) {
        let _queues = mem::take(&mut *self.0.lock());
    }

    /// Takes up to `budget` completions of one channel, each in its turn, and gives their codec.
    #[inline]
    fn take(&self, budget: usize, finished: &mut Vec<(Req, Completion)>) -> Option<Codec> {
        let Queues { channels, requests, turn } = &mut *self.0.lock();
        for _ in 0..if requests.is_empty() { 0 } else { channels.len() } {
            *turn = (*turn + 1) % channels.len();
            let (_, codec, channel) = &mut channels[*turn];
            if channel
                .poll(budget, |done| finished.push((requests.remove(done.tag as usize), done)))
                > 0
            {
                return Some(codec.clone());
            }
        }
        None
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
        let Queues { channels, requests, .. } = &mut *library.lanes[lane].0.lock();
        if requests.len() >= library.depth {
            return Err(Code::EBUSY);
        }
        let place = channels
            .iter()
            .position(|(key, ..)| *key == session.codec_key)
            .unwrap_or(channels.len());
        if place == channels.len() {
            channels.push((
                session.codec_key,
                session.codec.clone(),
                session.codec.channel(library.depth)?,
            ));
        }
        channels[place]
            .2
            .submit(request.tag(requests.vacant_key() as u64))
            .map_err(|_| Code::EBUSY)?;
        requests.insert(*req);
        library.note_submission();
        Ok(())
    })
}

/// Runs up to `expected` callbacks, with no lock held. Fewer is `EAGAIN`.
pub(crate) fn poll_context(index: u32, expected: u32) -> (u32, Result) {
    let library =
        library::current().ok().filter(|library| library.modes.get(index as usize) == Some(&ASYNC));
    let Some(library) = library.filter(|_| expected > 0) else { return (0, Err(Code::EINVAL)) };
    let (lane, expected, mut count) = (&library.lanes[index as usize], expected as usize, 0);
    let mut finished = FINISHED.try_with(Cell::take).unwrap_or_default();
    while count < expected
        && let Some(codec) = lane.take(BATCH.min(expected - count), &mut finished)
    {
        count += finished.len();
        library.note_completions(finished.len());
        finished.drain(..).for_each(|(req, done)| call_back(&library, &codec, req, done));
    }
    let _ = FINISHED.try_with(|spare| spare.set(finished));
    (count as u32, if count == expected { Ok(()) } else { Err(Code::EAGAIN) })
}

#[inline]
fn call_back(library: &Library, codec: &Codec, mut req: Req, done: Completion) {
    // SAFETY: the buffers were made for this request, whose caller is still waiting for it.
    if let Err(Code(code)) = unsafe {
        block::conclude(library, codec, &mut req, (done.src, done.dst), done.result.err())
    } {
        (req.status, req.src_len, req.dst_len) = (code as u32, 0, 0);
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

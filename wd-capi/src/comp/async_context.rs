//! The requests of one async context, which go to their callbacks in the order of submission.

use std::{cell::RefCell, collections::VecDeque, mem, ptr};

use wd_comp::{Buffer, Channel, Codec, Completion, Error, Request};
use wd_core::wait::lock::{Mutex, ReentrantMutex};

use super::{abi::Req, library::CodecId, session::Session};
use crate::boundary::{Code, Result};

#[derive(Default)]
pub(super) struct AsyncContext {
    state: Mutex<State>,
    /// Requests on their way to their callbacks. One thread delivers at a time, and a callback that
    /// polls goes on with the same list, so that the order holds.
    pub(super) delivery: ReentrantMutex<RefCell<VecDeque<Entry>>>,
}

#[derive(Default)]
struct State {
    /// One for each codec that has been used here.
    channels: Vec<(CodecId, Codec, Channel)>,
    /// A request's tag is its index here plus `delivered`.
    requests: VecDeque<Entry>,
    delivered: u64,
}

pub(super) struct Entry {
    /// A copy, since the caller may reuse its own at once.
    pub(super) req: Req,
    pub(super) stage: Stage,
}

pub(super) enum Stage {
    Running,
    /// It has succeeded, and its output is in place.
    Ready,
    /// It has completed, and still needs `block::finish_request`, which runs with no lock held.
    Finished((Buffer, Buffer), Option<Box<(Error, Codec)>>),
}

impl AsyncContext {
    pub(super) fn clear(&self) {
        let _state = mem::take(&mut *self.state.lock());
    }

    pub(super) fn is_empty(&self) -> bool {
        self.state.lock().requests.is_empty()
    }

    #[inline(always)]
    pub(super) fn submit(&self, session: &Session, req: &Req, request: Request) -> Result {
        let state = &mut *self.state.lock();
        if state.requests.len() == session.library.depth {
            return Err(Code::EBUSY);
        }
        let channel = match state.channels.iter().position(|(id, ..)| *id == session.codec_id) {
            Some(channel) => channel,
            None => state.open(session)?,
        };
        let tag = state.delivered + state.requests.len() as u64;
        state.channels[channel].2.submit(request.tag(tag)).map_err(|_| Code::EBUSY)?;
        state.requests.push_back(Entry { req: *req, stage: Stage::Running });
        Ok(())
    }

    /// Moves up to `max_count` requests to `finished`, stopping at the first that is still running.
    #[inline]
    pub(super) fn take(&self, max_count: usize, finished: &mut VecDeque<Entry>) {
        let State { channels, requests, delivered } = &mut *self.state.lock();
        let is_running = |entry: &Entry| matches!(entry.stage, Stage::Running);
        if requests.iter().take(max_count).any(is_running) {
            for (_, codec, channel) in channels {
                channel.poll(usize::MAX, |done| {
                    requests[(done.tag - *delivered) as usize].finish(done, codec);
                });
            }
        }
        let count = requests.iter().take(max_count).take_while(|entry| !is_running(entry)).count();
        if count == requests.len() && finished.is_empty() {
            mem::swap(requests, finished);
        } else {
            finished.extend(requests.drain(..count));
        }
        *delivered += count as u64;
    }
}

impl State {
    #[cold]
    fn open(&mut self, session: &Session) -> Result<usize> {
        let channel = session.codec.channel(session.library.depth)?;
        self.channels.push((session.codec_id, session.codec.clone(), channel));
        Ok(self.channels.len() - 1)
    }
}

impl Entry {
    #[inline]
    fn finish(&mut self, done: Completion, codec: &Codec) {
        // The destination has the caller's own address only in a zero-copy request.
        self.stage = if done.result.is_ok() && ptr::eq(done.dst.as_ptr(), self.req.dst.cast()) {
            (self.req.status, self.req.dst_len) = (0, done.dst.len() as u32);
            Stage::Ready
        } else {
            let failure = done.result.err().map(|error| Box::new((error, codec.clone())));
            Stage::Finished((done.src, done.dst), failure)
        };
    }
}

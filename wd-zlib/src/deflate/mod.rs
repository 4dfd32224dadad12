//! `deflate`: a stream that starts on wd's [`segments`], and moves to zlib-rs for the rest of its life
//! if it needs the [`fallback`].

mod buffers;
mod exports;
mod fallback;
mod params;
mod segments;
mod wrapper;

use std::{ffi::c_int, ptr};

pub(crate) use buffers::Buffers;
pub(crate) use exports::owns;
use fallback::Fallback;
use libz_rs_sys::{
    Z_BINARY, Z_BLOCK, Z_BUF_ERROR, Z_FINISH, Z_FULL_FLUSH, Z_NO_FLUSH, Z_OK, Z_PARTIAL_FLUSH,
    Z_STREAM_END, Z_STREAM_ERROR, Z_SYNC_FLUSH, Z_TEXT, Z_UNKNOWN,
};
pub(crate) use params::{Params, tight_bound};
use segments::{Ending, Segments};
use wd_comp::Format;
use wrapper::Wrapper;

use crate::{
    Result,
    allocator::{Allocator, Bytes},
};

/// Each segment indexes its history afresh, which for a shorter one costs more than wd's encoder saves.
const SHORT_SEGMENT: usize = 4 << 10;
/// A stream moves to zlib-rs at this many short flushes in a row.
const MAX_SHORT_FLUSHES: u8 = 4;
/// The input that decides between text and binary data.
const TYPE_SAMPLE: usize = 4 << 10;

pub(crate) struct Deflate {
    allocator: Allocator,
    params: Params,
    wrapper: Wrapper,
    segments: Segments,
    /// Once made, it is kept across resets: a pool may never take memory back.
    fallback: Option<Fallback>,
    /// Output that waits for room, from `progress.sent` on.
    output: Bytes,
    progress: Progress,
}

/// What a reset clears.
#[derive(Clone, Copy, Default)]
struct Progress {
    stage: Stage,
    is_on_fallback: bool,
    sent: usize,
    last_call: LastCall,
    /// The flush whose output is being handed out. To repeat it adds nothing.
    unsent_flush: Option<c_int>,
    short_flushes: u8,
    data_type: Option<c_int>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Header,
    Body,
    /// The trailer is in the output.
    Finished,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum LastCall {
    #[default]
    None,
    FilledOutput,
    Completed(c_int),
}

/// Orders flushes by how much they do.
fn rank(flush: c_int) -> c_int {
    if flush == Z_BLOCK { 1 } else { 2 * flush }
}

impl Deflate {
    pub(crate) fn new(params: Params, allocator: Allocator) -> Result<Self> {
        let mut this = Self {
            allocator,
            params,
            wrapper: Wrapper::new(params.format),
            segments: Segments::new(allocator),
            fallback: None,
            output: Bytes::new(allocator),
            progress: Progress::default(),
        };
        this.choose_encoder()?;
        Ok(this)
    }

    fn try_clone(&mut self) -> Result<Self> {
        Ok(Self {
            wrapper: self.wrapper.clone(),
            segments: self.segments.try_clone()?,
            fallback: self.fallback.as_mut().map(Fallback::try_clone).transpose()?,
            output: self.output.try_clone()?,
            ..*self
        })
    }

    fn reset(&mut self, keeps_history: bool) -> Result {
        let stays_on_fallback = keeps_history && self.progress.is_on_fallback;
        self.progress = Progress { is_on_fallback: stays_on_fallback, ..Progress::default() };
        self.output.truncate(0);
        self.segments.keep_last(if keeps_history { self.params.window() } else { 0 });
        self.segments.last_bits = 0;
        self.active_fallback().into_iter().for_each(|fallback| fallback.reset(true));
        // SAFETY: nothing is copied to a null pointer.
        let has_history = unsafe { self.history(ptr::null_mut()) } > 0;
        self.wrapper.reset(has_history);
        self.choose_encoder()
    }

    /// Takes the memory that the settings need now, since zlib's callers expect no later failure.
    fn choose_encoder(&mut self) -> Result {
        if self.params.restricts_codes() || self.progress.is_on_fallback {
            self.move_to_fallback().map(drop)
        } else {
            self.segments.reserve(self.params, &mut self.output)
        }
    }

    fn active_fallback(&mut self) -> Option<&mut Fallback> {
        self.fallback.as_mut().filter(|_| self.progress.is_on_fallback)
    }

    /// Segments end on whole bytes, so zlib-rs can carry on from their history and their waiting input.
    fn move_to_fallback(&mut self) -> Result<&mut Fallback> {
        let is_moving = !self.progress.is_on_fallback;
        let fallback = match &mut self.fallback {
            Some(fallback) => fallback,
            empty => empty.insert(Fallback::new(self.params, self.allocator)?),
        };
        if is_moving {
            fallback.reset(false);
            fallback.set_params(self.params, &mut self.output)?;
            let (history, waiting) = (self.segments.history(), self.segments.waiting());
            let len = self.output.len();
            let result = fallback
                .add_history(history)
                .and_then(|()| fallback.feed(waiting, &mut self.output));
            result.inspect_err(|_| self.output.truncate(len))?;
            self.segments.keep_last(0);
            self.progress.is_on_fallback = true;
        }
        Ok(fallback)
    }

    /// One call of `deflate`.
    pub(crate) fn run(&mut self, buffers: &mut Buffers<'_>, flush: c_int) -> Result<c_int> {
        let is_finished = self.progress.stage == Stage::Finished;
        if !(Z_NO_FLUSH..=Z_BLOCK).contains(&flush) || (is_finished && flush != Z_FINISH) {
            return Err(Z_STREAM_ERROR);
        }
        let has_input = !buffers.rest().is_empty();
        if buffers.is_full() || (is_finished && has_input) {
            return Err(Z_BUF_ERROR);
        }
        if let LastCall::Completed(last) = self.progress.last_call
            && (!has_input && self.pending().0 == 0)
            && (flush != Z_FINISH && rank(flush) <= rank(last))
        {
            self.progress.last_call = LastCall::Completed(flush);
            return Err(Z_BUF_ERROR);
        }
        if self.progress.stage == Stage::Header {
            self.output.extend(&self.wrapper.header(self.params))?;
            self.wrapper.begin_input();
            self.progress.stage = Stage::Body;
        }
        let mut is_done = false;
        while self.send(buffers) && !is_done && self.progress.stage == Stage::Body {
            let before = buffers.consumed;
            let result = self.advance(buffers, flush);
            self.note_input(buffers.consumed_since(before));
            is_done = result?;
            if self.progress.stage == Stage::Finished {
                self.output.extend(&self.wrapper.trailer())?;
            }
        }
        (self.progress.last_call, self.progress.unsent_flush) = match buffers.is_full() {
            true => (LastCall::FilledOutput, self.progress.unsent_flush),
            false => (LastCall::Completed(flush), None),
        };
        let has_ended = self.progress.stage == Stage::Finished && self.output.is_empty();
        Ok(if has_ended { Z_STREAM_END } else { Z_OK })
    }

    /// Hands out the output that waits. Returns whether room is left.
    fn send(&mut self, buffers: &mut Buffers<'_>) -> bool {
        self.progress.sent += buffers.put(&self.output[self.progress.sent..]);
        if self.progress.sent == self.output.len() {
            self.output.truncate(0);
            self.progress.sent = 0;
        }
        !buffers.is_full()
    }

    fn note_input(&mut self, input: &[u8]) {
        self.wrapper.add_input(input);
        if self.progress.data_type.is_none() && !input.is_empty() && self.params.level > 0 {
            self.progress.data_type = Some(data_type(&input[..input.len().min(TYPE_SAMPLE)]));
        }
    }

    /// Does the next piece of a call's work. Returns whether that was the last.
    fn advance(&mut self, buffers: &mut Buffers<'_>, flush: c_int) -> Result<bool> {
        let is_repeated = buffers.rest().is_empty()
            && self.progress.unsent_flush.is_some_and(|unsent| rank(flush) <= rank(unsent));
        if is_repeated {
            return Ok(true);
        }
        self.progress.unsent_flush = None;
        if let Some(fallback) = self.active_fallback() {
            if fallback.run(buffers, flush)? {
                self.progress.stage = Stage::Finished;
            }
            return Ok(true);
        }
        self.segments.push(buffers.take(self.segments.room(self.params)))?;
        if !buffers.rest().is_empty() {
            if self.params.has_whole_window() && self.compress(Ending::Open)? {
                self.segments.lengthen(self.params, &mut self.output);
            } else if let Err(code) = self.move_to_fallback() {
                // zlib's callers expect no lack of memory here. Segments with no history fit any window.
                self.compress(Ending::Open)?.then_some(()).ok_or(code)?;
                self.segments.keep_last(0);
            }
            return Ok(false);
        }
        if flush == Z_NO_FLUSH {
            return Ok(true);
        }
        self.flush_segment(flush)
    }

    /// Returns `false` if it has left the flush to the fallback.
    fn flush_segment(&mut self, flush: c_int) -> Result<bool> {
        let len = self.segments.waiting().len();
        if flush == Z_BLOCK && len == 0 {
            return Ok(true);
        }
        let is_short = len < SHORT_SEGMENT;
        let is_costly = is_short && flush == Z_SYNC_FLUSH && self.params.level > 0;
        self.progress.short_flushes =
            if is_costly { self.progress.short_flushes.saturating_add(1) } else { 0 };
        // A sync marker does all that these two promise, but their callers want to save its bytes.
        let is_finer = is_short && matches!(flush, Z_PARTIAL_FLUSH | Z_BLOCK);
        let wants_fallback = is_finer || self.progress.short_flushes >= MAX_SHORT_FLUSHES;
        if wants_fallback && self.move_to_fallback().is_ok() {
            return Ok(false);
        }
        if !self.compress(if flush == Z_FINISH { Ending::Final } else { Ending::Sync })? {
            return self.move_to_fallback().map(|_| false);
        }
        match flush {
            Z_FINISH => self.progress.stage = Stage::Finished,
            Z_FULL_FLUSH => self.segments.keep_last(0),
            _ => {}
        }
        self.progress.unsent_flush = Some(flush);
        Ok(true)
    }

    fn compress(&mut self, ending: Ending) -> Result<bool> {
        self.segments.compress(self.params, ending, &mut self.output)
    }

    /// `flush` must run a `Z_BLOCK`, and say whether it took all the input.
    pub(crate) fn set_params(
        &mut self,
        level: c_int,
        strategy: c_int,
        flush: impl FnOnce(&mut Self) -> Result<bool>,
    ) -> Result {
        let params = self.params.with(level, strategy)?;
        if self.params.needs_flush_for(params)
            && self.progress.last_call != LastCall::None
            && !(flush(self)? && self.segments.waiting().is_empty())
        {
            return Err(Z_BUF_ERROR);
        }
        if let (Some(fallback), true) = (&mut self.fallback, self.progress.is_on_fallback) {
            fallback.set_params(params, &mut self.output)?;
        }
        let old = std::mem::replace(&mut self.params, params);
        self.choose_encoder().inspect_err(|_| self.params = old)
    }

    fn set_dictionary(&mut self, dictionary: &[u8]) -> Result {
        match (self.params.format, self.progress.stage) {
            (Format::Zlib, Stage::Header) | (Format::Deflate, _)
                if self.segments.waiting().is_empty() => {}
            _ => return Err(Z_STREAM_ERROR),
        }
        match self.active_fallback() {
            Some(fallback) => fallback.add_history(dictionary)?,
            None => self.segments.add_history(dictionary, self.params)?,
        }
        self.wrapper.add_dictionary(dictionary);
        Ok(())
    }

    /// Returns the length of the window's contents, and copies them unless `dst` is null.
    ///
    /// # Safety
    /// `dst` is null, or has room for them.
    unsafe fn history(&mut self, dst: *mut u8) -> usize {
        if let Some(fallback) = self.active_fallback() {
            // SAFETY: the same contract.
            return unsafe { fallback.history(dst) };
        }
        let contents = self.segments.contents();
        let history = &contents[contents.len().saturating_sub(self.params.window())..];
        if !dst.is_null() {
            // SAFETY: the caller's promise.
            unsafe { dst.copy_from_nonoverlapping(history.as_ptr(), history.len()) };
        }
        history.len()
    }

    fn pending(&mut self) -> (usize, c_int) {
        let (bytes, bits) = self.active_fallback().map_or((0, 0), Fallback::pending);
        (bytes + self.output.len() - self.progress.sent, bits)
    }

    fn bound(&self, len: usize) -> usize {
        let wrapper = self.wrapper.header(self.params).len() + self.wrapper.trailer().len();
        self.params.bound(len).saturating_add(wrapper)
    }

    fn data_type(&self) -> c_int {
        self.progress.data_type.unwrap_or(Z_UNKNOWN)
    }
}

/// zlib's rule: text has a printable byte, and none of the control codes that text never has.
fn data_type(sample: &[u8]) -> c_int {
    // Without an early exit, the compiler vectorises it.
    let any =
        |is_match: fn(u8) -> bool| sample.iter().fold(false, |any, &byte| any | is_match(byte));
    let is_text = any(|byte| matches!(byte, 9 | 10 | 13 | 32..))
        && !any(|byte| matches!(byte, 0..=6 | 14..=25 | 28..=31));
    if is_text { Z_TEXT } else { Z_BINARY }
}

//! One job's memory, with guard bytes around it.
#![allow(unsafe_code)]

use std::{ptr, sync::Arc};

use wd_core::{
    ErrorKind, Operation, Outcome, Result,
    driver::{Call, Job},
};

use crate::case::{RuleResult, TestCase, violation};

const GUARD_LEN: usize = 4096;
static DESTINATION_GUARD: [u8; GUARD_LEN] = [0xa5; GUARD_LEN];
/// This differs from the destination's pattern. Otherwise a copy that overruns would copy one guard
/// onto the other and go unnoticed.
static SOURCE_GUARD: [u8; GUARD_LEN] = [0x5a; GUARD_LEN];

/// A buffer between guard bytes. It is held by raw pointer, because a device may write to it while
/// this value moves.
struct GuardedBuffer {
    whole: *mut [u8],
    start: usize,
    len: usize,
}

// SAFETY: it owns its memory.
unsafe impl Send for GuardedBuffer {}

impl GuardedBuffer {
    fn new(len: usize, filler: u8) -> Self {
        // Callers' buffers have any alignment.
        let start = GUARD_LEN + len % 13;
        Self { whole: Box::into_raw(vec![filler; start + len + GUARD_LEN].into()), start, len }
    }

    fn inner(&self) -> *mut [u8] {
        ptr::slice_from_raw_parts_mut(self.whole.cast::<u8>().wrapping_add(self.start), self.len)
    }

    /// The guard before, the buffer, and the guard behind.
    fn parts(&mut self) -> [&mut [u8]; 3] {
        // SAFETY: this value owns the memory, and `GuardedJob` calls this only while the device is
        // not allowed to access it.
        let (before, rest) = unsafe { &mut *self.whole }.split_at_mut(self.start);
        let (inner, behind) = rest.split_at_mut(self.len);
        [before, inner, behind]
    }
}

impl Drop for GuardedBuffer {
    fn drop(&mut self) {
        // SAFETY: it came from a box. Memory that a device may hold is never dropped.
        drop(unsafe { Box::from_raw(self.whole) });
    }
}

fn is_all(bytes: &[u8], pattern: &[u8; GUARD_LEN]) -> bool {
    bytes.chunks(GUARD_LEN).all(|piece| *piece == pattern[..piece.len()])
}

fn is_untouched(bytes: &[u8]) -> bool {
    is_all(bytes, &DESTINATION_GUARD)
}

/// One run of a case. While a queue has its [`job`](Self::job), it must be left alone.
pub(crate) struct GuardedJob<O: Operation> {
    pub(crate) case: Arc<TestCase<O>>,
    src: GuardedBuffer,
    dst: GuardedBuffer,
}

impl<O: Operation> GuardedJob<O> {
    pub(crate) fn new(case: &Arc<TestCase<O>>) -> Self {
        let mut src = GuardedBuffer::new(case.src.len(), SOURCE_GUARD[0]);
        src.parts()[1].copy_from_slice(&case.src);
        Self { case: case.clone(), src, dst: GuardedBuffer::new(case.room, DESTINATION_GUARD[0]) }
    }

    pub(crate) fn call(&mut self) -> Call<'_, O> {
        let ([_, src, _], [_, dst, _]) = (self.src.parts(), self.dst.parts());
        Call::new(&self.case.setup, self.case.task, src, dst)
    }

    pub(crate) fn job(&mut self, tag: u64) -> Job<O> {
        let mut job = Job::new(tag, self.call());
        (job.src, job.dst) = (self.src.inner(), self.dst.inner());
        job
    }

    /// Checks the memory and the result. Returns whether the job was done, and not declined.
    pub(crate) fn validate(&mut self, result: &Result<Outcome<O>>) -> RuleResult<bool> {
        self.check_guards()?;
        let (task, len, room) = (self.case.task, self.case.src.len(), self.case.room);
        let produced = match result {
            Err(error) if error.kind() == ErrorKind::Unsupported => return Ok(false),
            Err(_) => 0,
            Ok(outcome) if outcome.is_possible(task, len, room) => outcome.produced,
            Ok(Outcome { consumed, produced, .. }) => {
                return self.fail(&format!("it reports {consumed} read and {produced} written"));
            }
        };
        match (self.case.validate)(result, &self.dst.parts()[1][..produced]) {
            Ok(()) => Ok(true),
            Err(cause) => self.fail(&cause),
        }
    }

    /// Overwrites the destination with the guard pattern, as a caller that reuses it would, so that
    /// a late write can be detected.
    pub(crate) fn refill_destination(&mut self) {
        // Only `copy_from_slice` is quick in a debug build.
        for piece in self.dst.parts()[1].chunks_mut(GUARD_LEN) {
            piece.copy_from_slice(&DESTINATION_GUARD[..piece.len()]);
        }
    }

    /// Checks that nothing was written since [`Self::refill_destination`], which followed `event`.
    pub(crate) fn check_untouched(&mut self, event: &str) -> RuleResult {
        if !is_untouched(self.dst.parts()[1]) {
            return self.fail(&format!("it wrote to the destination after {event}"));
        }
        self.check_guards()
    }

    fn check_guards(&mut self) -> RuleResult {
        let ([before, _, behind], [left, src, right]) = (self.dst.parts(), self.src.parts());
        let cause = if !is_untouched(before) {
            "it wrote before the destination"
        } else if !is_untouched(behind) {
            "it wrote beyond the destination"
        } else if *src != *self.case.src
            || !is_all(left, &SOURCE_GUARD)
            || !is_all(right, &SOURCE_GUARD)
        {
            "it wrote to the source"
        } else {
            return Ok(());
        };
        self.fail(cause)
    }

    fn fail<T>(&self, cause: &str) -> RuleResult<T> {
        let TestCase { label, src, room, .. } = &*self.case;
        violation(format!("{cause} ({label}; {} bytes, room for {room})", src.len()))
    }
}

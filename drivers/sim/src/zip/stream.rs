//! Streams: the state that the device keeps between requests, and the words that the driver must
//! pass back.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use wd_core::wait::lock::Mutex;

use super::{
    codec::{self, Inflater, Step},
    sqe::{COMPRESS, Sqe, status, word},
};
use crate::{
    dma::{Span, field},
    engine::QueueContext,
    violations::rule,
};

/// How much of the driver's context buffer the device may use.
const CONTEXT_SIZE: usize = 0x9800 - 64;
const HISTORY_SIZE: usize = 32 << 10;
/// A decoder keeps the input that it holds back this far into the context, plus its window's length.
const HELD_BITS: usize = 0xc00;
/// Marks a context whose stream can go on.
const LIVE_MAGIC: u32 = u32::from_le_bytes(*b"wdZS");

/// The start of a context buffer. A compressor's history follows it. As on hardware, this lives in
/// the driver's memory, so the model detects a driver that frees or shares that memory.
#[derive(Default)]
struct ContextHeader {
    magic: u32,
    id: u32,
    /// The request type and the queue type.
    kind: u32,
    history_len: u32,
    carried: [u32; 5],
}

impl ContextHeader {
    const SIZE: usize = 36;

    fn load(context: Span) -> Self {
        let bytes = context.part(0, Self::SIZE).read();
        let [magic, id, kind, history_len, carried @ ..]: [u32; 9] =
            std::array::from_fn(|index| field(&bytes, index * 4, 4) as u32);
        Self { magic, id, kind, history_len, carried }
    }

    fn store(&self, context: Span) {
        let words = [self.magic, self.id, self.kind, self.history_len].into_iter();
        context.write(&words.chain(self.carried).flat_map(u32::to_le_bytes).collect::<Vec<_>>());
    }
}

/// The streams of all of a machine's devices.
#[derive(Default)]
pub struct Streams {
    serial: AtomicU32,
    /// An inflater does not fit in a context buffer, so it is stored here by id, with its context's
    /// address.
    inflaters: Mutex<HashMap<u32, (u64, Inflater)>>,
}

impl Streams {
    /// Runs one request of a stream, and gives its new state words. `None` if it broke a rule.
    pub fn step(
        &self,
        sqe: Sqe<'_>,
        input: &[u8],
        queue_context: &QueueContext<'_>,
    ) -> Option<(Step, [u32; 3])> {
        let Some(context) = Span::new(sqe.context(), CONTEXT_SIZE) else {
            queue_context.reporter.report(format_args!("stream context is not mapped"));
            return None;
        };
        let serial = self.serial.fetch_add(1, Relaxed).wrapping_add(1);
        let kind = sqe.request_type() << 16 | u32::from(queue_context.queue_type);
        let mut header = if sqe.is_first() {
            self.forget_abandoned(sqe.context());
            ContextHeader { magic: LIVE_MAGIC, id: serial, kind, ..ContextHeader::default() }
        } else {
            Self::resume(sqe, context, kind, queue_context)?
        };
        let (step, window_len) = if queue_context.queue_type == COMPRESS {
            (Self::deflate(sqe, input, context, &mut header), 0)
        } else {
            self.inflate(sqe, input, context, &header, queue_context)?
        };
        // Bits that no driver reads change every time, which exposes a missed copy.
        let state =
            [step.pause | serial << 20, !serial << 20, window_len | serial.wrapping_mul(13) << 20];
        header.carried = [state[0], state[1], state[2], step.totals.len, step.totals.checksum];
        header.store(context);
        Some((step, state))
    }

    /// A device is never told that a stream was abandoned. But a new context that overlaps its context
    /// shows that the driver has freed that.
    fn forget_abandoned(&self, new_context: u64) {
        let is_apart = |context: u64| context.abs_diff(new_context) >= CONTEXT_SIZE as u64;
        self.inflaters.lock().retain(|_, (context, _)| is_apart(*context));
    }

    fn resume(
        sqe: Sqe<'_>,
        context: Span,
        kind: u32,
        queue_context: &QueueContext<'_>,
    ) -> Option<ContextHeader> {
        let (header, to) = (ContextHeader::load(context), queue_context.reporter);
        let carried = word::CARRIED.map(|index| sqe.0[index]);
        let valid =
            rule!(to, header.magic == LIVE_MAGIC, "continuation without a live stream context")
                && rule!(to, header.kind == kind, "stream changed format or direction")
                && rule!(
                    to,
                    header.carried == carried,
                    "words 15 and 28 to 31 were not carried over"
                );
        valid.then_some(header)
    }

    fn deflate(sqe: Sqe<'_>, input: &[u8], context: Span, header: &mut ContextHeader) -> Step {
        let kept = context.part(ContextHeader::SIZE, HISTORY_SIZE);
        let mut history = kept.part(0, header.history_len as usize).read();
        let step = codec::deflate(sqe, &history, input);
        history.extend_from_slice(&input[input.len().saturating_sub(HISTORY_SIZE)..]);
        let recent = &history[history.len().saturating_sub(HISTORY_SIZE)..];
        kept.write(recent);
        header.history_len = recent.len() as u32;
        if sqe.is_last() || !step.succeeded() {
            header.magic = 0;
        }
        step
    }

    /// Also gives the length of the window.
    fn inflate(
        &self,
        sqe: Sqe<'_>,
        input: &[u8],
        context: Span,
        header: &ContextHeader,
        queue_context: &QueueContext<'_>,
    ) -> Option<(Step, u32)> {
        let waiting = self.inflaters.lock().remove(&header.id).map(|(_, inflater)| inflater);
        let Some(mut inflater) = sqe.is_first().then(Inflater::new).or(waiting) else {
            queue_context
                .reporter
                .report(format_args!("stream continued after it ended or failed"));
            return None;
        };
        if input.is_empty() && !inflater.wants_empty_request() {
            queue_context.reporter.report(format_args!("empty request with nothing to flush"));
            return None;
        }
        let (step, window_len) = (inflater.step(sqe, input), inflater.window_len());
        context
            .part(HELD_BITS + window_len.next_multiple_of(16) as usize, 8)
            .write(inflater.held());
        if step.status == status::OK {
            self.inflaters.lock().insert(header.id, (sqe.context(), inflater));
        }
        Some((step, window_len))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_context_ends_the_streams_that_it_overlaps_and_no_other() {
        let (streams, new, size) = (Streams::default(), 1 << 20, CONTEXT_SIZE as u64);
        let contexts = [new - size, new - size + 1, new, new + size - 1, new + size];
        streams.inflaters.lock().extend((0..).zip(contexts.map(|at| (at, Inflater::new()))));
        streams.forget_abandoned(new);
        let mut left = Vec::from_iter(streams.inflaters.lock().values().map(|&(at, _)| at));
        left.sort_unstable();
        assert_eq!(left, [new - size, new + size]);
    }
}

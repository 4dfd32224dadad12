//! Streams: what the device keeps between requests, and what it demands back.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use parking_lot::Mutex;

use super::{
    codec::{self, Inflater, Step},
    sqe::{COMPRESS, Sqe, status, word},
};
use crate::{
    dma::{Span, field},
    engine::Origin,
    violations::rule,
};

/// How much of the driver's context buffer the device may use.
const CONTEXT_SIZE: usize = 0x9800 - 64;
const HISTORY_SIZE: usize = 32 << 10;
/// A decoder keeps the input that it holds back this far into the context, plus its window's length.
const HELD_BITS: usize = 0xc00;
/// Marks a context whose stream can go on.
const LIVE: u32 = u32::from_le_bytes(*b"wdZS");

/// The start of a context buffer. A compressor's history follows it. As on hardware, this lives in
/// the driver's memory, so a driver that frees or shares that memory is found out.
#[derive(Default)]
struct Record {
    mark: u32,
    id: u32,
    /// The request type and the queue type.
    kind: u32,
    history_len: u32,
    carried: [u32; 5],
}

impl Record {
    const SIZE: usize = 36;

    fn load(context: Span) -> Self {
        let bytes = context.part(0, Self::SIZE).read();
        let [mark, id, kind, history_len, carried @ ..]: [u32; 9] =
            std::array::from_fn(|index| field(&bytes, index * 4, 4) as u32);
        Self { mark, id, kind, history_len, carried }
    }

    fn store(&self, context: Span) {
        let words = [self.mark, self.id, self.kind, self.history_len].into_iter();
        context.write(&words.chain(self.carried).flat_map(u32::to_le_bytes).collect::<Vec<_>>());
    }
}

/// The streams of all of a machine's devices.
#[derive(Default)]
pub struct Streams {
    serial: AtomicU32,
    /// An inflater does not fit in a context. It waits here by id, with its context's address.
    inflaters: Mutex<HashMap<u32, (u64, Inflater)>>,
}

impl Streams {
    /// Runs one request of a stream, and gives its new state words. `None` if it broke a rule.
    pub fn step(
        &self,
        sqe: Sqe<'_>,
        input: &[u8],
        origin: &Origin<'_>,
    ) -> Option<(Step, [u32; 3])> {
        let Some(context) = Span::new(sqe.context(), CONTEXT_SIZE) else {
            origin.reporter.report(format_args!("stream context is not mapped"));
            return None;
        };
        let serial = self.serial.fetch_add(1, Relaxed).wrapping_add(1);
        let kind = sqe.request_type() << 16 | u32::from(origin.queue_type);
        let mut record = if sqe.is_first() {
            self.inflaters.lock().retain(|_, (address, _)| *address != sqe.context());
            Record { mark: LIVE, id: serial, kind, ..Record::default() }
        } else {
            Self::resume(sqe, context, kind, origin)?
        };
        let (step, window_len) = if origin.queue_type == COMPRESS {
            (Self::deflate(sqe, input, context, &mut record), 0)
        } else {
            self.inflate(sqe, input, context, &record, origin)?
        };
        // Bits that no driver reads change every time, which exposes a missed copy.
        let state =
            [step.pause | serial << 20, !serial << 20, window_len | serial.wrapping_mul(13) << 20];
        record.carried = [state[0], state[1], state[2], step.totals.len, step.totals.checksum];
        record.store(context);
        Some((step, state))
    }

    fn resume(sqe: Sqe<'_>, context: Span, kind: u32, origin: &Origin<'_>) -> Option<Record> {
        let (record, to) = (Record::load(context), origin.reporter);
        let carried = word::CARRIED.map(|index| sqe.0[index]);
        let valid = rule!(to, record.mark == LIVE, "continuation without a live stream context")
            && rule!(to, record.kind == kind, "stream changed format or direction")
            && rule!(to, record.carried == carried, "words 15 and 28 to 31 were not carried over");
        valid.then_some(record)
    }

    fn deflate(sqe: Sqe<'_>, input: &[u8], context: Span, record: &mut Record) -> Step {
        let kept = context.part(Record::SIZE, HISTORY_SIZE);
        let mut history = kept.part(0, record.history_len as usize).read();
        let step = codec::deflate(sqe, &history, input);
        history.extend_from_slice(&input[input.len().saturating_sub(HISTORY_SIZE)..]);
        let recent = &history[history.len().saturating_sub(HISTORY_SIZE)..];
        kept.write(recent);
        record.history_len = recent.len() as u32;
        if sqe.is_last() || !step.succeeded() {
            record.mark = 0;
        }
        step
    }

    /// Also gives the length of the window.
    fn inflate(
        &self,
        sqe: Sqe<'_>,
        input: &[u8],
        context: Span,
        record: &Record,
        origin: &Origin<'_>,
    ) -> Option<(Step, u32)> {
        let waiting = self.inflaters.lock().remove(&record.id).map(|(_, inflater)| inflater);
        let Some(mut inflater) = sqe.is_first().then(Inflater::new).or(waiting) else {
            origin.reporter.report(format_args!("stream continued after it ended or failed"));
            return None;
        };
        if input.is_empty() && !inflater.wants_empty_request() {
            origin.reporter.report(format_args!("empty request with nothing to flush"));
            return None;
        }
        let (step, window_len) = (inflater.step(sqe, input), inflater.window_len());
        context
            .part(HELD_BITS + window_len.next_multiple_of(16) as usize, 8)
            .write(inflater.held());
        if step.status == status::OK {
            self.inflaters.lock().insert(record.id, (sqe.context(), inflater));
        }
        Some((step, window_len))
    }
}

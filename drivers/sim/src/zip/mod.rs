//! The ZIP engine: deflate, zlib and gzip in both directions.

mod buffers;
mod codec;
mod sqe;
mod stream;

use std::sync::Arc;

pub(crate) use stream::Streams;

use self::{
    codec::Inflater,
    sqe::{COMPRESS, DECOMPRESS, Sqe, status, word},
};
use crate::{
    Counters, Model,
    dma::Span,
    engine::{Descriptor, EngineModel, QueueContext},
    fault::{FaultFlag, FaultFlags},
};

pub(crate) struct Zip {
    v2: bool,
    null: bool,
    /// The status of a stateless decompression that succeeded.
    stateless_end: u32,
    streams: Arc<Streams>,
}

impl Zip {
    pub fn new(model: &Model, streams: Arc<Streams>) -> Self {
        let mut stateless_end =
            if model.stateless_end_status { status::STREAM_END } else { status::LAST_BLOCK };
        if !model.stateless_last_block {
            stateless_end &= !status::LAST_BLOCK;
        }
        Self { v2: model.api == 2, null: model.null, stateless_end, streams }
    }

    /// Fills in the results of a null device, and returns the status.
    #[inline]
    fn complete_null(&self, descriptor: &mut Descriptor, queue_type: u16) -> u32 {
        let sqe = Sqe(descriptor);
        let (input, room, stateful) = (sqe.input_len(), sqe.room(), sqe.is_stateful());
        descriptor[word::CONSUMED] = input;
        descriptor[word::PRODUCED] = input.min(room);
        descriptor[word::STATE[0]] = 0;
        match queue_type {
            COMPRESS => status::OK,
            _ if stateful => status::STREAM_END,
            _ => self.stateless_end,
        }
    }

    /// Does the work, and returns the status. `None` if the request broke a rule.
    #[inline(never)]
    fn work(&self, descriptor: &mut Descriptor, queue_context: &QueueContext<'_>) -> Option<u32> {
        let request = *descriptor;
        let sqe = Sqe(&request);
        let source = buffers::resolve(&sqe.source(), queue_context.reporter)?;
        let destination = buffers::resolve(&sqe.destination(), queue_context.reporter)?;
        let input = buffers::gather(&source);
        let (mut step, state) = if sqe.is_stateful() {
            self.streams.step(sqe, &input, queue_context)?
        } else if queue_context.queue_type == COMPRESS {
            (codec::deflate(sqe, &[], &input), [0; 3])
        } else {
            (Inflater::new().step(sqe, &input), [0; 3])
        };
        let len = step.output.len();
        if len > 0 && step.succeeded() && queue_context.fault_flags.take(FaultFlag::CorruptOutput) {
            step.output[len / 2] ^= 0xff;
        }
        buffers::scatter(&destination, &step.output);
        descriptor[word::CONSUMED] = step.consumed;
        descriptor[word::PRODUCED] = len as u32;
        descriptor[word::PLAIN_LEN] = step.totals.len;
        descriptor[word::CHECKSUM] = step.totals.checksum;
        for (index, value) in word::STATE.into_iter().zip(state) {
            descriptor[index] = value;
        }
        let ended_stateless = step.status == status::STREAM_END && !sqe.is_stateful();
        Some(if ended_stateless { self.stateless_end } else { step.status })
    }

    #[cold]
    fn corrupt_completion(&self, descriptor: &mut Descriptor, fault_flags: &FaultFlags) {
        if fault_flags.take(FaultFlag::WrongTag) {
            descriptor[if self.v2 { word::TAG_V2 } else { word::TAG_V3 }] ^= u32::MAX;
        }
        if fault_flags.take(FaultFlag::WrongLength) {
            descriptor[word::PRODUCED] = Sqe(descriptor).room().saturating_add(1);
        }
    }
}

impl EngineModel for Zip {
    fn algorithms(&self) -> Vec<&'static str> {
        if self.v2 { vec!["zlib", "gzip"] } else { vec!["zlib", "gzip", "deflate"] }
    }

    fn has_queue_type(&self, queue_type: u16) -> bool {
        matches!(queue_type, COMPRESS | DECOMPRESS)
    }

    fn input_len(&self, descriptor: &Descriptor, _queue_type: u16) -> u32 {
        Sqe(descriptor).input_len()
    }

    fn run(
        &self,
        descriptor: &mut Descriptor,
        queue_context: &QueueContext<'_>,
        counters: &mut Counters,
    ) {
        let sqe = Sqe(descriptor);
        counters.stateful += u64::from(sqe.is_stateful());
        counters.sgl += u64::from(sqe.uses_lists());
        descriptor[word::STATUS] = if !sqe.check(self.v2, queue_context) {
            status::BAD_DESCRIPTOR
        } else if self.null {
            self.complete_null(descriptor, queue_context.queue_type)
        } else {
            self.work(descriptor, queue_context).unwrap_or(status::BAD_DESCRIPTOR)
        };
        if queue_context.fault_flags.any() {
            self.corrupt_completion(descriptor, queue_context.fault_flags);
        }
    }

    fn destination(&self, descriptor: &Descriptor, queue_context: &QueueContext<'_>) -> Vec<Span> {
        let sqe = Sqe(descriptor);
        if !sqe.check(self.v2, queue_context) {
            return Vec::new();
        }
        buffers::resolve(&sqe.destination(), queue_context.reporter).unwrap_or_default()
    }
}

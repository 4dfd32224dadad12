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
    engine::{Descriptor, Engine, Origin},
    fault::{Alert, Alerts},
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
    fn pretend(&self, descriptor: &mut Descriptor, queue_type: u16) -> u32 {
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
    fn work(&self, descriptor: &mut Descriptor, origin: &Origin<'_>) -> Option<u32> {
        let request = *descriptor;
        let sqe = Sqe(&request);
        let source = buffers::resolve(&sqe.source(), origin.reporter)?;
        let destination = buffers::resolve(&sqe.destination(), origin.reporter)?;
        let input = buffers::gather(&source);
        let (mut step, state) = if sqe.is_stateful() {
            self.streams.step(sqe, &input, origin)?
        } else if origin.queue_type == COMPRESS {
            (codec::deflate(sqe, &[], &input), [0; 3])
        } else {
            (Inflater::new().step(sqe, &input), [0; 3])
        };
        let len = step.output.len();
        if len > 0 && step.succeeded() && origin.alerts.take(Alert::CorruptOutput) {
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
    fn falsify(&self, descriptor: &mut Descriptor, alerts: &Alerts) {
        if alerts.take(Alert::WrongTag) {
            descriptor[if self.v2 { word::TAG_V2 } else { word::TAG_V3 }] ^= u32::MAX;
        }
        if alerts.take(Alert::WrongLength) {
            descriptor[word::PRODUCED] = Sqe(descriptor).room().saturating_add(1);
        }
    }
}

impl Engine for Zip {
    fn algorithms(&self) -> Vec<&'static str> {
        if self.v2 { vec!["zlib", "gzip"] } else { vec!["zlib", "gzip", "deflate"] }
    }

    fn has_queue_type(&self, queue_type: u16) -> bool {
        matches!(queue_type, COMPRESS | DECOMPRESS)
    }

    fn input_len(&self, descriptor: &Descriptor, _queue_type: u16) -> u32 {
        Sqe(descriptor).input_len()
    }

    fn run(&self, descriptor: &mut Descriptor, origin: &Origin<'_>, counters: &mut Counters) {
        let sqe = Sqe(descriptor);
        counters.stateful += u64::from(sqe.is_stateful());
        counters.sgl += u64::from(sqe.uses_lists());
        descriptor[word::STATUS] = if !sqe.check(self.v2, origin) {
            status::BAD_DESCRIPTOR
        } else if self.null {
            self.pretend(descriptor, origin.queue_type)
        } else {
            self.work(descriptor, origin).unwrap_or(status::BAD_DESCRIPTOR)
        };
        if origin.alerts.any() {
            self.falsify(descriptor, origin.alerts);
        }
    }

    fn destination(&self, descriptor: &Descriptor, origin: &Origin<'_>) -> Vec<Span> {
        let sqe = Sqe(descriptor);
        if !sqe.check(self.v2, origin) {
            return Vec::new();
        }
        buffers::resolve(&sqe.destination(), origin.reporter).unwrap_or_default()
    }
}

//! The UDMA engine: copy and fill, on the queues of type 2 of a ZIP device.

mod sqe;

use self::sqe::{Range, Sqe, status, word};
use crate::{
    Counters, Model,
    dma::Span,
    engine::{Descriptor, EngineModel, QueueContext},
    fault::FaultFlag,
    violations::ViolationReporter,
    zip::Zip,
};

const QUEUE_TYPE: u16 = 2;

/// Both engines. A queue's type says which of them gets its descriptors.
pub(crate) struct ZipAndUdma {
    zip: Zip,
    null: bool,
    kernel_rejects_udma: bool,
}

impl ZipAndUdma {
    pub fn new(model: &Model, zip: Zip) -> Self {
        Self { zip, null: model.null, kernel_rejects_udma: model.kernel_rejects_udma }
    }

    /// Returns how many bytes were asked for. `None` if the request broke a rule.
    fn work(&self, sqe: Sqe<'_>, queue_context: &QueueContext<'_>) -> Option<u64> {
        let ranges = sqe.checked_ranges(queue_context.reporter)?;
        if !self.null {
            let spans = resolve(&ranges, queue_context.reporter)?;
            for &(source, destination) in &spans {
                match source {
                    Some(source) => source.copy_to(destination),
                    None => destination.fill(sqe.fill_byte()),
                }
            }
            if queue_context.fault_flags.take(FaultFlag::CorruptOutput) {
                let (_, first) = spans[0];
                let byte = first.part(first.len() / 2, 1);
                byte.fill(!byte.read()[0]);
            }
        }
        Some(ranges.iter().map(|range| range.len).sum())
    }
}

/// Each range's source, if it has one, and its destination.
fn resolve(ranges: &[Range], reporter: &ViolationReporter) -> Option<Vec<(Option<Span>, Span)>> {
    let spans = ranges.iter().map(|range| {
        let span = |name, address| {
            let span = Span::new(address, range.len as usize);
            if span.is_none() {
                reporter.report(format_args!("{name} {address:#x} is not mapped"));
            }
            span
        };
        let source = match range.source {
            Some(address) => Some(span("source", address)?),
            None => None,
        };
        Some((source, span("destination", range.destination)?))
    });
    spans.collect()
}

impl EngineModel for ZipAndUdma {
    fn algorithms(&self) -> Vec<&'static str> {
        [self.zip.algorithms(), vec!["udma"]].concat()
    }

    fn has_queue_type(&self, queue_type: u16) -> bool {
        (queue_type == QUEUE_TYPE && !self.kernel_rejects_udma)
            || self.zip.has_queue_type(queue_type)
    }

    fn input_len(&self, descriptor: &Descriptor, queue_type: u16) -> u32 {
        match queue_type {
            QUEUE_TYPE => Sqe(descriptor).total_len(),
            _ => self.zip.input_len(descriptor, queue_type),
        }
    }

    fn run(
        &self,
        descriptor: &mut Descriptor,
        queue_context: &QueueContext<'_>,
        counters: &mut Counters,
    ) {
        if queue_context.queue_type != QUEUE_TYPE {
            return self.zip.run(descriptor, queue_context, counters);
        }
        let sqe = Sqe(descriptor);
        let done = self.work(sqe, queue_context);
        counters.sgl += u64::from(sqe.has_table());
        counters.udma_bytes += done.unwrap_or(0);
        if queue_context.fault_flags.any() {
            if queue_context.fault_flags.take(FaultFlag::WrongLength) {
                descriptor[word::LEN] = sqe.total_len().saturating_add(1);
            }
            if queue_context.fault_flags.take(FaultFlag::WrongTag) {
                descriptor[word::TAG] ^= u32::MAX;
            }
        }
        descriptor[word::RESULT] = done.map_or(status::BAD_DESCRIPTOR, |_| status::DONE);
    }

    fn destination(&self, descriptor: &Descriptor, queue_context: &QueueContext<'_>) -> Vec<Span> {
        if queue_context.queue_type != QUEUE_TYPE {
            return self.zip.destination(descriptor, queue_context);
        }
        let ranges = Sqe(descriptor).checked_ranges(queue_context.reporter);
        let spans = ranges.and_then(|ranges| resolve(&ranges, queue_context.reporter));
        spans.into_iter().flatten().map(|(_, destination)| destination).collect()
    }
}

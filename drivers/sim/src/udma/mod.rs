//! The UDMA engine: copy and fill, on the queues of type 2 of a ZIP device.

mod sqe;

use self::sqe::{Range, Sqe, status, word};
use crate::{
    Counters, Model,
    dma::Span,
    engine::{Descriptor, Engine, Origin},
    fault::Alert,
    violations::Reporter,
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
    fn work(&self, sqe: Sqe<'_>, origin: &Origin<'_>) -> Option<u64> {
        let ranges = sqe.checked_ranges(origin.reporter)?;
        if !self.null {
            let spans = resolve(&ranges, origin.reporter)?;
            for &(source, destination) in &spans {
                match source {
                    Some(source) => source.copy_to(destination),
                    None => destination.fill(sqe.fill_byte()),
                }
            }
            if origin.alerts.take(Alert::CorruptOutput) {
                let (_, first) = spans[0];
                let byte = first.part(first.len() / 2, 1);
                byte.fill(!byte.read()[0]);
            }
        }
        Some(ranges.iter().map(|range| range.len).sum())
    }
}

/// Each range's source, if it has one, and its destination.
fn resolve(ranges: &[Range], reporter: &Reporter) -> Option<Vec<(Option<Span>, Span)>> {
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

impl Engine for ZipAndUdma {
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

    fn run(&self, descriptor: &mut Descriptor, origin: &Origin<'_>, counters: &mut Counters) {
        if origin.queue_type != QUEUE_TYPE {
            return self.zip.run(descriptor, origin, counters);
        }
        let sqe = Sqe(descriptor);
        let done = self.work(sqe, origin);
        counters.sgl += u64::from(sqe.has_table());
        counters.udma_bytes += done.unwrap_or(0);
        if origin.alerts.any() {
            if origin.alerts.take(Alert::WrongLength) {
                descriptor[word::LEN] = sqe.total_len().saturating_add(1);
            }
            if origin.alerts.take(Alert::WrongTag) {
                descriptor[word::TAG] ^= u32::MAX;
            }
        }
        descriptor[word::RESULT] = done.map_or(status::BAD_DESCRIPTOR, |_| status::DONE);
    }

    fn destination(&self, descriptor: &Descriptor, origin: &Origin<'_>) -> Vec<Span> {
        if origin.queue_type != QUEUE_TYPE {
            return self.zip.destination(descriptor, origin);
        }
        let ranges = Sqe(descriptor).checked_ranges(origin.reporter);
        let spans = ranges.and_then(|ranges| resolve(&ranges, origin.reporter));
        spans.into_iter().flatten().map(|(_, destination)| destination).collect()
    }
}

//! Running one descriptor: the checks that all operations share, batches, and the completion record.

use fastrand::Rng;

use super::{
    IdxdCounters, IdxdFault, IdxdModel,
    descriptor::{
        BLOCK_ON_FAULT, Descriptor, FENCE, PAGE_FAULT, Record, SUCCESS, Violation, WITH_RECORD,
    },
    device::Device,
    dsa, iaa,
    model::Kind,
};
use crate::{
    dma::{Span, publish},
    violations::{ViolationReporter, rule},
};

const BATCH: u8 = 0x01;
const MEMBER_FAILED: u8 = 0x05;
const LIST_FAULT: u8 = 0x06;

/// One run of an operation, and the faults that may meet it.
pub(super) struct Run<'a> {
    device: &'a Device,
    pub descriptor: &'a Descriptor,
}

impl Run<'_> {
    /// The length that stands at `at`.
    pub(super) fn len(&self, at: usize) -> Result<usize, Violation> {
        let (len, most) = (self.descriptor.get(at, 4), self.device.model.max_transfer.into());
        let out_of_range =
            || Violation::new(0x13, format!("the length {len} is not from 1 to {most}"));
        (1..=most).contains(&len).then_some(len as usize).ok_or_else(out_of_range)
    }

    fn waits_for_pages(&self) -> bool {
        self.descriptor.flags() & BLOCK_ON_FAULT != 0
    }

    /// The offset of the first page of `span` at which the device stops.
    pub(super) fn absent(&self, span: Span) -> Option<usize> {
        if self.waits_for_pages() { None } else { span.first_absent() }
    }

    /// The offset of an injected page fault within `len` bytes.
    pub(super) fn injected_fault(&self, len: usize) -> Option<usize> {
        let offset = self.device.state.lock().take_fault(|fault| match fault {
            IdxdFault::PageFault { offset } if offset < len => Some(offset),
            _ => None,
        });
        offset.filter(|_| !self.waits_for_pages())
    }

    pub(super) fn goes_wrong(&self) -> bool {
        takes(self.device, IdxdFault::WrongResult)
    }
}

fn takes(device: &Device, wanted: IdxdFault) -> bool {
    device.state.lock().take_fault(|fault| (fault == wanted).then_some(())).is_some()
}

pub(super) fn run(
    device: &Device,
    descriptor: &Descriptor,
    reporter: &ViolationReporter,
    rng: &mut Rng,
) {
    if device.model.kind == Kind::Dsa && descriptor.opcode() == BATCH && device.model.max_batch > 0
    {
        let result = run_batch(device, descriptor, reporter, rng);
        device.state.lock().counters.batches += 1;
        complete(device, descriptor, reporter, result);
    } else {
        run_one(device, descriptor, reporter, false);
    }
}

/// Returns whether it has succeeded.
fn run_one(
    device: &Device,
    descriptor: &Descriptor,
    reporter: &ViolationReporter,
    is_member: bool,
) -> bool {
    let (model, flags, run) = (&device.model, descriptor.flags(), Run { device, descriptor });
    let result = match (model.kind, descriptor.opcode()) {
        _ if flags & FENCE != 0 && !is_member => {
            Err(Violation::new(0x11, "a fence outside a batch"))
        }
        _ if run.waits_for_pages() && !model.block_on_fault => {
            Err(Violation::new(0x11, "the queue does not allow blocking on faults"))
        }
        (_, 0x00) => descriptor.uses_only(0, &[]).map(|()| Record::new(SUCCESS)),
        (Kind::Dsa, 0x03 | 0x04 | 0x10 | 0x11) => dsa::run(&run),
        (Kind::Iaa, 0x42) => iaa::decompress(&run),
        (Kind::Iaa, 0x43) => iaa::compress(&run),
        _ => Err(Violation::new(0x10, "the device does not offer it here")),
    };
    let status = result.as_ref().map_or_else(|violation| violation.status, Record::status);
    let mut state = device.state.lock();
    let is_lost =
        state.take_fault(|fault| (fault == IdxdFault::LostCompletion).then_some(())).is_some();
    state.counters.descriptors += 1;
    state.counters.page_faults += u64::from(status == PAGE_FAULT);
    state.apply_due_faults();
    drop(state);
    if !is_lost {
        complete(device, descriptor, reporter, result);
    }
    status == SUCCESS
}

fn run_batch(
    device: &Device,
    batch: &Descriptor,
    reporter: &ViolationReporter,
    rng: &mut Rng,
) -> Result<Record, Violation> {
    batch.uses_only(0, &[16..24, 32..36])?;
    let (count, most) = (batch.len(), device.model.max_batch as usize);
    if !(2..=most).contains(&count) {
        return Err(Violation::new(0x14, format!("a batch of {count} is not from 2 to {most}")));
    }
    let list = batch.span(16, 64 * count)?;
    if !list.address().is_multiple_of(64) {
        return Err(Violation::new(0x18, "a batch's list is not aligned"));
    }
    let stop = device.state.lock().take_fault(|fault| match fault {
        IdxdFault::ListFault { after } if after < count => Some(after),
        _ => None,
    });
    let bytes = list.part(0, 64 * stop.unwrap_or(count)).read();
    let mut members = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(Descriptor));
    let (mut done, mut has_failed) = (0, false);
    // Between two fences, members run in any order. A fence after a failure ends the batch.
    for group in members.chunk_by_mut(|_, next| next.flags() & FENCE == 0) {
        rng.shuffle(group);
        for member in &*group {
            let is_clear = Span::new(member.record_address(), 1).is_none_or(|it| it.read() == [0]);
            let _ = rule!(reporter, is_clear, "a member's status was not cleared");
            has_failed |= !run_one(device, member, reporter, true);
        }
        done += group.len();
        if has_failed {
            break;
        }
    }
    let record = match stop {
        Some(after) => Record::new(LIST_FAULT).with(8, 8, list.address() + 64 * after as u64),
        None => Record::new(if has_failed { MEMBER_FAILED } else { SUCCESS }),
    };
    Ok(record.with(4, 4, done as u64))
}

fn complete(
    device: &Device,
    descriptor: &Descriptor,
    reporter: &ViolationReporter,
    result: Result<Record, Violation>,
) {
    let record = result.unwrap_or_else(|Violation { status, what }| {
        reporter.report(format_args!("opcode {:#04x}: {what}", descriptor.opcode()));
        Record::new(status)
    });
    let (address, len) = (descriptor.record_address(), device.model.kind.record_len());
    let span = Span::new(address, len).filter(|_| address.is_multiple_of(len as u64));
    if rule!(
        reporter,
        descriptor.flags() & WITH_RECORD == WITH_RECORD,
        "a descriptor asks for no record"
    ) && rule!(
        reporter,
        span.is_some(),
        "the record at {address:#x} is not mapped or not aligned"
    ) {
        publish(address, &record.0[..len]);
    }
}

/// What a null device does. Its output is half its input, its counts are made up, and a stream that it only
/// checks is cut short.
pub(super) fn pretend(model: &IdxdModel, descriptor: &Descriptor, counters: &mut IdxdCounters) {
    let mut record = Record::new(SUCCESS);
    if model.kind == Kind::Iaa {
        record = record.with(24, 4, descriptor.get(48, 4).min(descriptor.len() as u64 / 2));
        if descriptor.opcode() == 0x42 && descriptor.get(38, 2) & iaa::SUPPRESS_OUTPUT != 0 {
            record = iaa::error(iaa::NO_END_OF_BLOCK);
        }
    }
    if descriptor.opcode() == 0x43 && descriptor.get(38, 2) & iaa::COUNT != 0 {
        let counts: [u32; 320] =
            std::array::from_fn(|symbol| [0, 1, symbol as u32 % 31][symbol % 3]);
        let _ = descriptor.span(24, 1280).map(|dst| dst.write(bytemuck::cast_slice(&counts)));
    }
    if descriptor.opcode() == BATCH {
        let list = descriptor.span(16, 64 * descriptor.len()).map_or(Vec::new(), Span::read);
        list.as_chunks().0.iter().for_each(|&member| pretend(model, &Descriptor(member), counters));
        counters.batches += 1;
    } else {
        counters.descriptors += 1;
    }
    publish(descriptor.record_address(), &record.0[..model.kind.record_len()]);
}

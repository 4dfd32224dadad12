//! DSA's move, fill, CRC and copy with CRC.

use crc::{CRC_32_ISCSI, Crc, Table};

use super::{
    descriptor::{BLOCK_ON_FAULT, CACHE_CONTROL, Record, SUCCESS, Violation},
    engine::Run,
};
use crate::dma::{Span, field};

const MOVE: u8 = 0x03;
const FILL: u8 = 0x04;
const CRC: u8 = 0x10;
const COPY_WITH_CRC: u8 = 0x11;
const SEED_FROM_MEMORY: u32 = 1 << 16;

static CRC32C: Crc<u32, Table<16>> = Crc::<u32, Table<16>>::new(&CRC_32_ISCSI);

pub(super) fn run(run: &Run<'_>) -> Result<Record, Violation> {
    let (descriptor, opcode) = (run.descriptor, run.descriptor.opcode());
    let is_seed_in_memory = descriptor.flags() & SEED_FROM_MEMORY != 0;
    let seed_bytes = if is_seed_in_memory { 48..56 } else { 40..44 };
    match opcode {
        CRC => {
            descriptor.uses_only(BLOCK_ON_FAULT | SEED_FROM_MEMORY, &[16..24, 32..36, seed_bytes])
        }
        COPY_WITH_CRC => descriptor
            .uses_only(BLOCK_ON_FAULT | CACHE_CONTROL | SEED_FROM_MEMORY, &[16..36, seed_bytes]),
        _ => descriptor.uses_only(BLOCK_ON_FAULT | CACHE_CONTROL, &[16..32, 32..36]),
    }?;
    let len = run.len(32)?;
    let src = (opcode != FILL).then(|| descriptor.span(16, len)).transpose()?;
    let dst = (opcode != CRC).then(|| descriptor.span(24, len)).transpose()?;
    let overlaps = src.zip(dst).is_some_and(|(src, dst)| src.overlaps(dst));
    if overlaps && opcode == COPY_WITH_CRC {
        return Err(Violation::new(0x16, "its buffers overlap"));
    }

    // Each stop is an offset, and whether the fault is on a write. An overlapping move, which the device may
    // do backwards, is not stopped here.
    let stops = [
        src.and_then(|src| run.absent(src)).map(|offset| (offset, false)),
        dst.and_then(|dst| run.absent(dst)).map(|offset| (offset, true)),
    ];
    let stop = stops.into_iter().flatten().min().filter(|_| !overlaps);
    let injected =
        || run.injected_fault(len).map(|it| (it, src.is_none() || (dst.is_some() && it % 2 == 1)));
    let stop = stop.or_else(|| if overlaps { None } else { injected() });
    let done = stop.map_or(len, |(offset, _)| offset);

    let mut crc = 0;
    if let Some(src) = src.filter(|_| opcode != MOVE) {
        let seed = if is_seed_in_memory {
            field(&descriptor.span(48, 4)?.read(), 0, 4)
        } else {
            descriptor.get(40, 4)
        };
        let mut digest = CRC32C.digest_with_initial((!(seed as u32)).reverse_bits());
        digest.update(&src.part(0, done).read());
        crc = digest.finalize();
    }
    match (src, dst) {
        (Some(src), Some(dst)) => src.copy_to(dst.part(0, done)),
        (None, Some(dst)) => {
            _ = dst.part(0, done).write(&descriptor.0[16..24].repeat(done.div_ceil(8)))
        }
        _ => {}
    }
    let record = match stop {
        Some((offset, is_write)) => {
            let address = if is_write { dst } else { src }.map_or(0, Span::address);
            Record::page_fault(is_write, done, address + offset as u64)
        }
        None => Record::new(SUCCESS),
    };
    if stop.is_none() && run.goes_wrong() {
        match dst {
            Some(dst) => dst.flip_a_bit(),
            None => crc ^= 1,
        }
    }
    Ok(record.with(16, 4, crc.into()))
}

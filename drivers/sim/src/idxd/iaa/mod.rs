//! IAA's compress and decompress descriptors, and their state block (AECS).

mod decoder;
mod encoder;

pub(super) use decoder::NO_END_OF_BLOCK;
use encoder::Bits;
use zlib_rs::crc32::crc32;

use super::{
    descriptor::{BLOCK_ON_FAULT, CACHE_CONTROL, Record, SUCCESS, Violation},
    engine::Run,
};
use crate::dma::{Span, field};

/// How far back a match may reach, in both directions.
const HISTORY: usize = 4096;

const READ_AECS: u32 = 1 << 16;
const WRITE_AECS: u32 = 1 << 18;
const WRITE_AECS_ON_OVERFLOW: u32 = 1 << 19;
const SWAP_HALVES: u32 = 1 << 22;
const COMMON_FLAGS: u32 = BLOCK_ON_FAULT | CACHE_CONTROL | SWAP_HALVES;

const AECS_LEN: usize = 1568;
const TABLES_AT: usize = 288;
const TABLES_LEN: usize = 1280;

pub(super) const COUNT: u64 = 0x1;
const FLUSH: u64 = 0x2;
const APPEND: u64 = 0xc;
const LITERALS_ONLY: u64 = 0x10;
/// Enable, flush, stop at an end of block, and check for one.
const DECODE: u64 = 0xf;
const ONLY_THE_FINAL_BLOCK: u64 = 0x10;
pub(super) const SUPPRESS_OUTPUT: u64 = 0x200;

const BAD_AECS: u8 = 22;
const NO_ROOM: u8 = 25;
const UNCODED_SYMBOL: u8 = 30;

pub(super) fn error(code: u8) -> Record {
    Record::new(0x0a).with(1, 1, code.into())
}

/// The source, the destination, and the halves of the AECS to read and to write.
struct Operands {
    src: Span,
    dst: Span,
    read: Option<Span>,
    written: Option<Span>,
}

impl Operands {
    fn of(run: &Run<'_>) -> Result<Self, Violation> {
        let (descriptor, flags) = (run.descriptor, run.descriptor.flags());
        let (src, dst) = (descriptor.span(16, run.len(32)?)?, descriptor.span(24, run.len(48)?)?);
        if src.overlaps(dst) {
            return Err(Violation::new(0x16, "its buffers overlap"));
        }
        let (reads, writes) =
            (flags & READ_AECS != 0, flags & (WRITE_AECS | WRITE_AECS_ON_OVERFLOW) != 0);
        if !reads && !writes {
            descriptor.uses_only(!0, &[16..40, 48..52])?;
            return Ok(Self { src, dst, read: None, written: None });
        }
        let (len, is_swapped) = (run.len(52)?, flags & SWAP_HALVES != 0);
        let pair = descriptor.span(40, if writes || is_swapped { 2 * len } else { len })?;
        if !pair.address().is_multiple_of(32) || !len.is_multiple_of(32) {
            return Err(Violation::new(0x1c, "its AECS is not aligned to 32"));
        }
        let half = |is_second: bool| pair.part(usize::from(is_second) * len, len);
        Ok(Self {
            src,
            dst,
            read: reads.then(|| half(is_swapped)),
            written: writes.then(|| half(!is_swapped)),
        })
    }

    /// IAA has no partial result, so a fault reports no bytes as done.
    fn fault_on_input(&self, run: &Run<'_>) -> Option<Record> {
        let absent = |span: Span| Some(span.address() + run.absent(span)? as u64);
        let injected = || Some(self.src.address() + run.injected_fault(self.src.len())? as u64);
        let address = self.read.and_then(absent).or_else(|| absent(self.src)).or_else(injected)?;
        Some(Record::page_fault(false, 0, address))
    }

    /// Writes as much of `output` as the device would, and returns the fault that stops it, if any.
    fn put(&self, run: &Run<'_>, output: &[u8]) -> Option<Record> {
        let used = self.dst.part(0, output.len());
        let stop = run.absent(used);
        used.part(0, stop.unwrap_or(usize::MAX)).write(output);
        stop.map(|offset| Record::page_fault(true, 0, used.address() + offset as u64))
    }

    fn succeed(&self, run: &Run<'_>, output_len: usize, crc: u32) -> Record {
        if output_len > 0 && run.goes_wrong() {
            self.dst.part(0, output_len).flip_a_bit();
        }
        Record::new(SUCCESS).with(24, 4, output_len as u64).with(32, 4, crc.into())
    }
}

pub(super) fn compress(run: &Run<'_>) -> Result<Record, Violation> {
    let (descriptor, flags) = (run.descriptor, run.descriptor.get(38, 2));
    descriptor.uses_only(COMMON_FLAGS | READ_AECS | WRITE_AECS, &[16..36, 38..56])?;
    if flags & !(COUNT | FLUSH | APPEND | LITERALS_ONLY) != 0 {
        return Err(Violation::new(0x30, format!("compression flags {flags:#x} are not modelled")));
    }
    let operands = Operands::of(run)?;
    if let Some(fault) = operands.fault_on_input(run) {
        return Ok(fault);
    }
    let plain = operands.src.read();
    let tokens = encoder::tokens(&plain, flags & LITERALS_ONLY != 0);
    if flags & COUNT != 0 {
        if operands.dst.len() < TABLES_LEN {
            return Ok(error(NO_ROOM));
        }
        let fault = operands.put(run, bytemuck::cast_slice(&encoder::count(&tokens)));
        return Ok(fault.unwrap_or(Record::new(SUCCESS).with(24, 4, TABLES_LEN as u64)));
    }

    let Some(aecs) = operands.read.filter(|aecs| aecs.len() == AECS_LEN).map(Span::read) else {
        return Err(Violation::new(0x30, "it compresses without an AECS of 1568 bytes to read"));
    };
    let Some(mut bits) = Bits::starting_with(&aecs[32..TABLES_AT], field(&aecs, 28, 4) as usize)
    else {
        return Ok(error(BAD_AECS));
    };
    let tables = std::array::from_fn(|index| field(&aecs, TABLES_AT + 4 * index, 4) as u32);
    if encoder::encode(&tokens, &tables, (flags & APPEND) >> 2, &mut bits).is_none() {
        return Ok(error(UNCODED_SYMBOL));
    }
    let (mut output, (last, last_bits)) = bits.into_parts();
    let held_bits = if flags & FLUSH != 0 { 0 } else { last_bits };
    output.extend((last_bits > held_bits).then_some(last));
    if let Some(fault) = operands.put(run, &output) {
        return Ok(fault);
    }
    if output.len() > operands.dst.len() {
        return Ok(error(NO_ROOM));
    }
    let crc = crc32(field(&aecs, 0, 4) as u32, &plain);
    if let Some(written) = operands.written {
        let held = if held_bits > 0 { last } else { 0 };
        let state = Record([0; 64]).with(0, 4, crc.into()).with(28, 4, held_bits.into());
        written.write(&state.with(32, 1, held.into()).0);
    }
    Ok(operands.succeed(run, output.len(), crc).with(28, 1, (last_bits - held_bits).into()))
}

pub(super) fn decompress(run: &Run<'_>) -> Result<Record, Violation> {
    let (descriptor, flags) = (run.descriptor, run.descriptor.get(38, 2));
    descriptor.uses_only(COMMON_FLAGS | WRITE_AECS_ON_OVERFLOW, &[16..36, 38..56])?;
    if flags & !(ONLY_THE_FINAL_BLOCK | SUPPRESS_OUTPUT) != DECODE {
        return Err(Violation::new(
            0x30,
            format!("decompression flags {flags:#x} are not modelled"),
        ));
    }
    let operands = Operands::of(run)?;
    if let Some(fault) = operands.fault_on_input(run) {
        return Ok(fault);
    }
    let (is_silent, room) = (flags & SUPPRESS_OUTPUT != 0, operands.dst.len());
    let limit = if is_silent { u32::MAX as usize } else { room };
    let (plain, result) =
        decoder::decode(&operands.src.read(), limit, flags & ONLY_THE_FINAL_BLOCK != 0);
    let output = if is_silent { &[] } else { &plain[..] };
    Ok(match (operands.put(run, output), result) {
        (Some(fault), _) => fault,
        _ if output.len() > room && operands.written.is_some() => {
            return Err(Violation::new(0x0b, "resuming after an overflow is not modelled"));
        }
        _ if output.len() > room => Record::new(0x0b),
        (_, Err(code)) => error(code),
        // Like the device, this does not tell where the stream has ended.
        (_, Ok(())) => operands.succeed(run, output.len(), crc32(0, &plain)),
    })
}

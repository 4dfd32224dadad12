//! Compressing, in pieces of one block each.
//!
//! The device applies a code, but does not make one. So it first counts a piece's symbols, the CPU builds
//! their code, and the device goes over the piece again. It writes neither stored blocks nor Adler-32, and
//! the CPU does.

use wd_core::{
    Error, Outcome, Result,
    comp::{
        Compression, Format, Task,
        deflate::{Held, Writer, store},
    },
    driver::{Call, Job},
    sum::Algorithm,
};

use super::{
    HISTORY,
    aecs::{Aecs, Tables},
    jobs::{IMPOSSIBLE_LENGTH, Next, Slot, is_output_full},
};
use crate::{
    layout::{Fields, Record, control, flag, opcode, status},
    queue::job_error,
};

/// A stream's chunk is one piece.
const LONGEST_PIECE: usize = 512 << 10;
const LONGEST_STORED_BLOCK: usize = 65535;
const STORED_HEADER: usize = 5;

const COUNT_SYMBOLS: u16 = 0x1;
/// Both flush the last bits. The second also appends an empty stored block, which ends on a byte.
const END_BLOCK: u16 = 0x6;
const END_BLOCK_AND_SYNC: u16 = 0xa;
/// The error code for a symbol that has no code.
const UNCODED_SYMBOL: u8 = 30;

pub(super) struct Compressing {
    pass: Pass,
    read: usize,
    piece_len: usize,
    written: usize,
    /// Where the room for blocks ends, and that for the trailer begins.
    end: usize,
    /// gzip's CRC-32 of all before the piece.
    crc: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Count,
    Fitted,
    Fixed,
}

impl Compressing {
    /// Begins a page at the fastest level, in the fixed codes: a second round trip and a code of its own would
    /// cost more than they save. Every queue takes a page in one piece.
    #[inline(always)]
    pub(super) fn begin_page(call: &mut Call<'_, Compression>) -> Option<Self> {
        let piece_len = call.src.len();
        if call.setup.level != 1 || !(1..=HISTORY).contains(&piece_len) {
            return None;
        }
        let (written, end) = write_header(call).filter(|(written, end)| written < end)?;
        Some(Self { pass: Pass::Fixed, read: 0, piece_len, written, end, crc: 0 })
    }

    /// Ends a job of one piece, if the device's output stands as it is.
    #[inline(always)]
    pub(super) fn end_only_piece(
        &self,
        call: &mut Call<'_, Compression>,
        slot: &Slot,
        record: &Record,
    ) -> Option<Outcome<Compression>> {
        let (len, read) = (record.output_len as usize, self.piece_len);
        let is_done = self.pass != Pass::Count && read == call.src.len();
        (is_done && len <= self.room(slot) && len <= read + STORED_HEADER)
            .then(|| finish(call, self.written + len, record.iaa_crc))
    }

    /// `Err` has the result of a job that ends at once.
    pub(super) fn begin(
        call: &mut Call<'_, Compression>,
        slot: &Slot,
    ) -> Result<Self, Result<Outcome<Compression>>> {
        let Some((written, end)) = write_header(call) else {
            return Err(Err(Error::output_full()));
        };
        let piece_len = call.src.len().min(LONGEST_PIECE).min(slot.max_transfer);
        let mut state = Self { pass: Pass::Count, read: 0, piece_len, written, end, crc: 0 };
        // The device takes no empty range.
        if (piece_len == 0 || written == end)
            && let Next::End(result) = state.store_piece(call, slot)
        {
            return Err(result);
        }
        Ok(state)
    }

    #[inline(always)]
    fn is_final(&self, task: Task, len: usize) -> bool {
        task == Task::Compress && self.read + self.piece_len == len
    }

    #[inline(always)]
    fn room(&self, slot: &Slot) -> usize {
        (self.end - self.written).min(slot.max_transfer)
    }

    #[inline(always)]
    pub(super) fn descriptor(&self, job: &Job<Compression>, slot: &Slot) -> Fields {
        let is_final = self.is_final(job.task, job.src.len());
        let (src, len) = ((job.src.expose_provenance() + self.read) as u64, self.piece_len as u32);
        let own_aecs = slot.aecs.expose_provenance() as u64;
        if self.pass == Pass::Count {
            return Fields {
                control: control(opcode::COMPRESS, 0),
                iaa_flags: COUNT_SYMBOLS,
                src,
                len,
                dst: own_aecs + std::mem::offset_of!(Aecs, tables) as u64,
                room: size_of::<Tables>() as u32,
                ..Fields::EMPTY
            };
        }
        Fields {
            control: control(opcode::COMPRESS, flag::READ_AECS),
            iaa_flags: if is_final { END_BLOCK } else { END_BLOCK_AND_SYNC },
            src,
            len,
            dst: (job.dst.expose_provenance() + self.written) as u64,
            room: self.room(slot) as u32,
            operand: if self.pass == Pass::Fixed {
                slot.fixed[usize::from(is_final)]
            } else {
                own_aecs
            },
            aecs_len: size_of::<Aecs>() as u32,
            ..Fields::EMPTY
        }
    }

    #[inline(always)]
    pub(super) fn advance(
        &mut self,
        call: &mut Call<'_, Compression>,
        slot: &Slot,
        aecs: &mut Aecs,
        record: &Record,
    ) -> Result<Next> {
        let output_len = record.output_len as usize;
        match self.pass {
            _ if record.status != status::SUCCESS => {
                self.recover(call, slot, record.status, record.code)
            }
            Pass::Count => Ok(self.fit_code(call, slot, aecs)),
            _ if output_len > self.room(slot) => Err(IMPOSSIBLE_LENGTH),
            _ if output_len > self.piece_len + STORED_HEADER => Ok(self.store_piece(call, slot)),
            _ => Ok(self.end_piece(call, slot, output_len, record.iaa_crc)),
        }
    }

    #[cold]
    fn recover(
        &mut self,
        call: &mut Call<'_, Compression>,
        slot: &Slot,
        status: u8,
        code: u8,
    ) -> Result<Next> {
        let record = &Record { status, code, ..bytemuck::zeroed() };
        if is_output_full(record) {
            return Ok(self.store_piece(call, slot));
        }
        // The device has found other matches than when it counted.
        if (status, code, self.pass) == (status::ANALYTICS_ERROR, UNCODED_SYMBOL, Pass::Fitted) {
            self.pass = Pass::Fixed;
            return Ok(Next::Descriptor);
        }
        Ok(Next::End(Err(job_error(record)?)))
    }

    #[inline(never)]
    fn fit_code(&mut self, call: &mut Call<'_, Compression>, slot: &Slot, aecs: &mut Aecs) -> Next {
        let is_final = self.is_final(call.task, call.src.len());
        let least_len;
        (*aecs, least_len) = Aecs::fitting(&aecs.tables, self.piece_len, is_final);
        if least_len >= self.piece_len + STORED_HEADER {
            return self.store_piece(call, slot);
        }
        self.pass = Pass::Fitted;
        Next::Descriptor
    }

    #[cold]
    fn store_piece(&mut self, call: &mut Call<'_, Compression>, slot: &Slot) -> Next {
        let is_final = self.is_final(call.task, call.src.len());
        let plain = &call.src[self.read..][..self.piece_len];
        let mut out = Writer::new(&mut call.dst[self.written..self.end], Held::default());
        let mut blocks = plain.chunks(LONGEST_STORED_BLOCK);
        while let Some(block) = blocks.next() {
            store([block, &[]], is_final && blocks.len() == 0, &mut out);
        }
        if !is_final || plain.is_empty() {
            store([&[], &[]], is_final, &mut out);
        }
        let Some(len) = out.written() else { return Next::End(Err(Error::output_full())) };
        let crc = if call.setup.format == Format::Gzip { crc32fast::hash(plain) } else { 0 };
        self.end_piece(call, slot, len, crc)
    }

    #[inline(always)]
    fn end_piece(
        &mut self,
        call: &mut Call<'_, Compression>,
        slot: &Slot,
        len: usize,
        crc: u32,
    ) -> Next {
        self.crc = match self.read {
            0 => crc,
            _ => {
                Algorithm::Crc32.combine(self.crc.into(), crc.into(), self.piece_len as u64) as u32
            }
        };
        (self.read, self.written) = (self.read + self.piece_len, self.written + len);
        if self.read == call.src.len() {
            return Next::End(Ok(finish(call, self.written, self.crc)));
        }
        if self.written == self.end {
            return Next::End(Err(Error::output_full()));
        }
        self.piece_len = (call.src.len() - self.read).min(LONGEST_PIECE).min(slot.max_transfer);
        self.pass = Pass::Count;
        Next::Descriptor
    }
}

/// Appends the trailer, where there is one. `crc` is that of the whole input.
#[inline(always)]
fn finish(call: &mut Call<'_, Compression>, written: usize, crc: u32) -> Outcome<Compression> {
    let (src, read) = (call.src, call.src.len());
    let trailer = &mut call.dst[written..];
    match (call.task, call.setup.format) {
        (Task::Compress, Format::Gzip) => {
            trailer[..8].copy_from_slice(&(u64::from(crc) | (read as u64) << 32).to_le_bytes());
            Outcome::new(read, written + 8)
        }
        (Task::Compress, Format::Zlib) => {
            trailer[..4].copy_from_slice(&adler32(src).to_be_bytes());
            Outcome::new(read, written + 4)
        }
        (_, Format::Gzip) => Outcome::chunk(read, written, crc),
        (_, Format::Zlib) => Outcome::chunk(read, written, adler32(src)),
        _ => Outcome::new(read, written),
    }
}

#[inline(never)]
fn adler32(data: &[u8]) -> u32 {
    simd_adler32::adler32(&data)
}

/// Returns where the room for blocks starts and ends, or `None` if the header and trailer do not fit.
#[inline(always)]
fn write_header(call: &mut Call<'_, Compression>) -> Option<(usize, usize)> {
    let mut put = |header: &[u8], trailer_len: usize| {
        let end = call.dst.len().checked_sub(trailer_len)?;
        call.dst[..end].get_mut(..header.len())?.copy_from_slice(header);
        Some((header.len(), end))
    };
    match (call.task, call.setup.format) {
        (Task::Compress, Format::Gzip) => put(&[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3], 8),
        (Task::Compress, Format::Zlib) => {
            let window_bits = u16::from(call.setup.window_bits.unwrap_or(15));
            put(&((window_bits - 8) << 12 | 0x0880).next_multiple_of(31).to_be_bytes(), 4)
        }
        _ => put(&[], 0),
    }
}

//! Decompressing one member in one descriptor.
//!
//! The device stops at the final block's end, but does not say where that was. So it could pass over a
//! second member or trailing data, and with two equal members even the checksum would agree. A second pass
//! without the last byte, and without output, rules that out: it must find the stream cut short.
//!
//! Whatever the device cannot decode is declined, and never called corrupt, since most valid data reaches
//! back further than 4 KiB.

use std::ops::Range;

use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Format, HeaderParser},
    driver::{Call, Job},
};

use super::jobs::{IMPOSSIBLE_LENGTH, Next, Slot, is_output_full};
use crate::{
    layout::{Fields, Record, control, opcode, status},
    queue::job_error,
};

/// Decode, flush, and both stop at and check for the end of the final block.
const WHOLE_STREAM: u16 = 0x1f;
const NO_OUTPUT: u16 = 0x200;
/// No deflate stream is shorter.
const MIN_BODY_LEN: usize = 2;

const DECLINED: Error = Error::new(
    ErrorKind::Unsupported,
    "IAA decodes only one undamaged member whose matches reach back at most 4 KiB",
);
const TOO_LONG: Error =
    Error::new(ErrorKind::Unsupported, "IAA decodes no more than its queue's max_transfer_size");

pub(super) struct Decompressing {
    body: Range<usize>,
    /// The length of the output, once the first pass has given it.
    produced: Option<usize>,
}

impl Decompressing {
    /// `Err` has the result of a job that ends at once.
    #[inline(always)]
    pub(super) fn begin(
        call: &Call<'_, Compression>,
        slot: &Slot,
    ) -> Result<Self, Result<Outcome<Compression>>> {
        let trailer_len = match call.setup.format {
            Format::Gzip => 8,
            Format::Zlib => 4,
            _ => 0,
        };
        match HeaderParser::measure(call.setup.format, call.src) {
            _ if call.src.len() > slot.max_transfer => Err(Err(TOO_LONG)),
            Ok(start) if start + MIN_BODY_LEN + trailer_len <= call.src.len() => {
                Ok(Self { body: start..call.src.len() - trailer_len, produced: None })
            }
            _ => Err(Err(DECLINED)),
        }
    }

    pub(super) fn has_output(&self) -> bool {
        self.produced.is_some()
    }

    #[inline(always)]
    pub(super) fn descriptor(&self, job: &Job<Compression>, slot: &Slot) -> Fields {
        // The device takes no empty range, so the job's state block stands in for one.
        let (dst, room) = match job.dst.len() {
            0 => (slot.aecs.expose_provenance(), 1),
            room => (job.dst.expose_provenance(), room.min(slot.max_transfer)),
        };
        Fields {
            control: control(opcode::DECOMPRESS, 0),
            iaa_flags: if self.has_output() { WHOLE_STREAM | NO_OUTPUT } else { WHOLE_STREAM },
            src: (job.src.expose_provenance() + self.body.start) as u64,
            len: (self.body.len() - usize::from(self.has_output())) as u32,
            dst: dst as u64,
            room: room as u32,
            ..Fields::EMPTY
        }
    }

    #[inline(always)]
    pub(super) fn advance(
        &mut self,
        call: &Call<'_, Compression>,
        slot: &Slot,
        record: &Record,
    ) -> Result<Next> {
        let (len, room) = (record.output_len as usize, call.dst.len());
        let result = match (self.produced, record.status) {
            (None, status::SUCCESS) if len > room.clamp(1, slot.max_transfer) => {
                return Err(IMPOSSIBLE_LENGTH);
            }
            (None, status::SUCCESS) if len > room => Err(Error::output_full()),
            (None, status::SUCCESS) if self.has_right_trailer(call, len, record.iaa_crc) => {
                self.produced = Some(len);
                return Ok(Next::Descriptor);
            }
            (None, _) if is_output_full(record) && room > slot.max_transfer => Err(TOO_LONG),
            (None, _) if is_output_full(record) => Err(Error::output_full()),
            (Some(len), status::ANALYTICS_ERROR) if !is_output_full(record) => {
                Ok(Outcome::new(call.src.len(), len))
            }
            (_, status::SUCCESS | status::ANALYTICS_ERROR | status::OUTPUT_OVERFLOW) => {
                Err(DECLINED)
            }
            _ => Err(job_error(record)?),
        };
        Ok(Next::End(result))
    }

    #[inline(always)]
    fn has_right_trailer(&self, call: &Call<'_, Compression>, len: usize, crc: u32) -> bool {
        let trailer = &call.src[self.body.end..];
        match call.setup.format {
            Format::Gzip => trailer == (u64::from(crc) | (len as u64) << 32).to_le_bytes(),
            Format::Zlib => trailer == simd_adler32::adler32(&&call.dst[..len]).to_be_bytes(),
            _ => true,
        }
    }
}

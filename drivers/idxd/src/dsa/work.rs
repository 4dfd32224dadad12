//! wd's two operations in DSA's terms.

use wd_core::{
    Error, ErrorKind, Operation, Outcome, Result,
    copy::{self, Copying},
    driver::Job,
    sum::{self, Algorithm, Summing},
};

use crate::layout::{control, flag, opcode};

const NO_SUCH_TASK: Error = Error::new(ErrorKind::Unsupported, "DSA has no such task");

/// A whole job, of any length.
#[derive(Clone, Copy, Default)]
pub(super) struct Work {
    /// The opcode, and the flags that it wants if the device has them.
    pub control: u32,
    /// For a fill, the pattern.
    pub src: u64,
    /// 0 if nothing is written.
    pub dst: u64,
    pub len: usize,
    /// The length of the source, which a fill ignores but reports as consumed.
    pub consumed: usize,
    /// The CRC of what came before.
    pub seed: u32,
}

impl Work {
    fn opcode(&self) -> u8 {
        (self.control >> 24) as u8
    }

    pub(super) fn reads(&self) -> bool {
        self.opcode() != opcode::FILL
    }

    pub(super) fn writes(&self) -> bool {
        self.opcode() != opcode::CRC
    }

    pub(super) fn has_crc(&self) -> bool {
        matches!(self.opcode(), opcode::CRC | opcode::COPY_WITH_CRC)
    }

    pub(super) fn outcome<O: DsaOperation>(&self, crc: u32) -> Outcome<O> {
        let produced = if self.writes() { self.len } else { 0 };
        Outcome::new(self.consumed, produced).with_detail(crc.into())
    }
}

pub(super) trait DsaOperation: Operation<Setup = (), Detail = u64> {
    /// Its opcodes, the most useful first.
    const OPCODES: &[u8];

    fn opcode(task: Self::Task) -> Option<u8>;

    fn work(job: &Job<Self>) -> Result<Work>;
}

impl DsaOperation for Copying {
    const OPCODES: &[u8] = &[opcode::MOVE, opcode::COPY_WITH_CRC, opcode::FILL];

    #[inline(always)]
    fn opcode(task: copy::Task) -> Option<u8> {
        match (task.fill, task.checksum) {
            (None, None) => Some(opcode::MOVE),
            (Some(_), None) => Some(opcode::FILL),
            (None, Some(Algorithm::Crc32c)) => Some(opcode::COPY_WITH_CRC),
            _ => None,
        }
    }

    #[inline(always)]
    fn work(&Job { task, src, dst, .. }: &Job<Self>) -> Result<Work> {
        let Some(opcode) = Self::opcode(task) else { return Err(NO_SUCH_TASK) };
        let consumed = src.len();
        let (src, len) = match task.fill {
            Some(byte) => (u64::from_ne_bytes([byte; 8]), dst.len()),
            None if src.len() > dst.len() => return Err(Error::output_full()),
            None => (src.expose_provenance() as u64, src.len()),
        };
        let dst = dst.expose_provenance() as u64;
        let control = control(opcode, if task.is_cold { 0 } else { flag::WRITE_TO_CACHE });
        Ok(Work { control, src, dst, len, consumed, seed: 0 })
    }
}

impl DsaOperation for Summing {
    const OPCODES: &[u8] = &[opcode::CRC];

    #[inline(always)]
    fn opcode(task: sum::Task) -> Option<u8> {
        (task.algorithm == Algorithm::Crc32c).then_some(opcode::CRC)
    }

    #[inline(always)]
    fn work(&Job { task, src, .. }: &Job<Self>) -> Result<Work> {
        let Some(opcode) = Self::opcode(task) else { return Err(NO_SUCH_TASK) };
        let (src, len, seed) = (src.expose_provenance() as u64, src.len(), task.previous as u32);
        Ok(Work { control: control(opcode, 0), src, dst: 0, len, consumed: len, seed })
    }
}

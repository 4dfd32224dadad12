//! The bytes that are copied, and the check that they arrived.
//!
//! Every destination is cleared before a timing and checksummed after it. So an earlier copy cannot
//! hide a failed one, and every method starts with the caches in the same state.

use std::{hint::black_box, time::Instant};

use nix::sys::sysinfo::sysinfo;

use crate::problem::{Problem, Result};

const SEED: u64 = 1952;
/// Short copies are repeated up to this many bytes, or reading the clock would outweigh them.
const TIMED_BYTES: usize = 256 << 10;

/// A source and a destination in private memory.
pub struct Buffers {
    src: Vec<u8>,
    dst: Vec<u8>,
    checksum: u32,
}

impl Buffers {
    pub fn new(len: usize) -> Result<Self> {
        let mut src = allocate(len)?;
        fastrand::Rng::with_seed(SEED).fill(&mut src);
        // Even one byte must differ from a cleared destination.
        src[len - 1] |= 1;
        Ok(Self { checksum: crc32fast::hash(&src), src, dst: allocate(len)? })
    }

    pub fn source(&self) -> &[u8] {
        &self.src
    }

    /// How many seconds one `copy` takes.
    pub fn time(&mut self, copy: impl Fn(&[u8], &mut [u8]) -> Result<()>) -> Result<f64> {
        self.dst.fill(0);
        let repeats = TIMED_BYTES.div_ceil(self.src.len()) as u32;
        let start = Instant::now();
        for _ in 0..repeats {
            copy(black_box(&self.src), black_box(&mut self.dst))?;
        }
        let elapsed = start.elapsed();
        verify(self.checksum, crc32fast::hash(&self.dst))?;
        Ok(elapsed.as_secs_f64() / f64::from(repeats))
    }

    pub fn time_memcpy(&mut self) -> Result<f64> {
        self.time(|src, dst| {
            dst.copy_from_slice(src);
            Ok(())
        })
    }
}

pub fn allocate(len: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let refusal = |_| Problem::Error(format!("cannot allocate {len} bytes"));
    bytes.try_reserve_exact(len).map_err(refusal)?;
    bytes.resize(len, 0);
    Ok(bytes)
}

/// Fails early if the buffers exceed RAM. With overcommit, the allocations would succeed and the
/// process would be killed while filling them.
pub fn check_memory(buffers: u64, len: usize) -> Result<()> {
    let memory = sysinfo().map_or(u64::MAX, |info| info.ram_total());
    if buffers.saturating_mul(len as u64) > memory {
        return Err(Problem::Error(format!(
            "{buffers} buffers of {len} bytes do not fit in this machine's {memory} bytes of memory"
        )));
    }
    Ok(())
}

pub fn verify(sent: u32, arrived: u32) -> Result<()> {
    if sent != arrived {
        return Err(Problem::Error("the bytes that arrived differ from the source".into()));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::Buffers;

    #[test]
    fn a_copy_that_falls_short_is_caught_after_a_whole_one() {
        for (len, copied) in [(1, 0), (5000, 0), (5000, 4999)] {
            let mut buffers = Buffers::new(len).unwrap();
            buffers.time_memcpy().unwrap();
            let short = buffers.time(|src, dst| {
                dst[..copied].copy_from_slice(&src[..copied]);
                Ok(())
            });
            assert!(format!("{short:?}").contains("differ"), "{copied} of {len}");
        }
    }
}

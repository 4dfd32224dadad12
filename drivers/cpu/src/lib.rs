//! wd's CPU driver: deflate, zlib, gzip, zstd and LZ4, copies, and with the feature `sum` checksums.
//!
//! `wd-comp` adds it to every engine. It can also be called with no scheduler:
//!
//! ```
//! use wd_core::comp::{Format, Setup, Task};
//! use wd_core::driver::{Call, Compute};
//!
//! let (setup, mut packed) = (Setup::new(Format::Zstd), [0; 300]);
//! let outcome = wd_driver_cpu::Cpu.run(Call::new(&setup, Task::Compress, &[7; 4096], &mut packed))?;
//! assert!(outcome.produced < 100);
//! # Ok::<(), wd_core::Error>(())
//! ```

mod codecs;
mod copy;
mod decode;
mod deflate;
mod deflater;
mod inflate;
mod lz4;
mod speculative;
#[cfg(feature = "sum")]
mod sum;
mod zstd;

use std::{ops::RangeInclusive, sync::Arc};

pub use copy::CpuCopy;
#[cfg(fuzzing)]
pub use deflater::on_every_kernel;
#[cfg(feature = "sum")]
pub use sum::CpuSum;
use wd_core::{
    Outcome, Result,
    comp::{Compression, Format, Setup, Task},
    driver::{Call, Capabilities, Compute, Device, DeviceClass, DeviceInfo, Driver},
};

/// The CPU driver, which is also its one device. Each thread keeps its own codec state.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cpu;

impl Driver<Compression> for Cpu {
    fn probe(&self) -> Vec<Result<Device<Compression>>> {
        vec![Ok(Device::Compute(Arc::new(Self)))]
    }

    fn reference(&self) -> Option<Arc<dyn Compute<Compression>>> {
        Some(Arc::new(Self))
    }
}

impl Capabilities<Compression> for Cpu {
    fn info(&self) -> DeviceInfo {
        let mut info = DeviceInfo::new("cpu", "cpu", DeviceClass::Cpu);
        info.rank = -1;
        info
    }

    fn accepts(&self, setup: &Setup, task: Task) -> Option<RangeInclusive<usize>> {
        let format = setup.format;
        let offered = match task {
            Task::Compress | Task::Decompress => true,
            Task::Chunk => format.is_deflate() || format == Format::Lz4,
            Task::DecodeMembers => matches!(format, Format::Gzip | Format::Zstd | Format::Lz4),
            Task::PrimedChunk
            | Task::DecodePiece
            | Task::Resolve
            | Task::Inflate
            | Task::Resume => format.is_deflate(),
            Task::Decode => format != Format::Lz4Block,
            Task::Encode | Task::SyncFlush | Task::FullFlush | Task::Finish => {
                format.is_deflate() || format == Format::Zstd
            }
            Task::Segment => {
                format == Format::Deflate
                    && setup.is_plain()
                    && deflater::Deflater::LEVELS.contains(&setup.level)
            }
            Task::Spread | Task::Pledge => format == Format::Zstd,
            _ => false,
        };
        let longest = match (format, task) {
            (Format::Lz4Block, Task::Compress) => lz4::MAX_BLOCK_INPUT,
            (Format::Lz4Block, _) => i32::MAX as usize,
            _ => usize::MAX,
        };
        offered.then_some(0..=longest)
    }
}

impl Compute<Compression> for Cpu {
    fn run(&self, call: Call<'_, Compression>) -> Result<Outcome<Compression>> {
        codecs::run(call)
    }
}

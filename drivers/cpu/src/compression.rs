//! The driver for compression, and the tasks that it offers.

use std::{ops::RangeInclusive, sync::Arc};

use wd_core::{
    Outcome, Result,
    comp::{Compression, Format, Setup, Task},
    driver::{Call, Capabilities, Compute, Device, DeviceInfo, Driver},
};

use crate::{codecs, deflater, lz4};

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
        crate::device_info()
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

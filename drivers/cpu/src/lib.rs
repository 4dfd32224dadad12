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

#[cfg(feature = "codecs")]
mod codecs;
#[cfg(feature = "codecs")]
mod compression;
mod copy;
#[cfg(feature = "codecs")]
mod decode;
#[cfg(feature = "codecs")]
mod deflate;
#[cfg(feature = "codecs")]
mod deflater;
#[cfg(feature = "codecs")]
mod inflate;
#[cfg(feature = "codecs")]
mod lz4;
#[cfg(feature = "codecs")]
mod speculative;
#[cfg(feature = "sum")]
mod sum;
#[cfg(feature = "codecs")]
mod zstd;

#[cfg(feature = "codecs")]
pub use compression::Cpu;
pub use copy::CpuCopy;
#[cfg(all(fuzzing, feature = "codecs"))]
pub use deflater::on_every_kernel;
#[cfg(feature = "sum")]
pub use sum::CpuSum;
use wd_core::driver::{DeviceClass, DeviceInfo};

fn device_info() -> DeviceInfo {
    let mut info = DeviceInfo::new("cpu", "cpu", DeviceClass::Cpu);
    info.rank = -1;
    info
}

//! CRC-32, CRC-32C and CRC-64/NVMe, in one piece or continued, by sync call, channel and future.
//!
//! ```
//! use wd_sum::{Algorithm, Checksummer};
//!
//! let crc32c = Checksummer::new(Algorithm::Crc32c)?;
//! assert_eq!(crc32c.checksum(b"123456789")?, 0xe306_9283);
//!
//! let start = crc32c.checksum(b"1234")?;
//! assert_eq!(crc32c.update(start, b"56789")?, 0xe306_9283);
//!
//! let done = crc32c.submit(crc32c.request(b"123456789".to_vec())).wait();
//! assert_eq!(done.result?.detail, 0xe306_9283);
//! # Ok::<(), wd_sum::Error>(())
//! ```
#![forbid(unsafe_code)]

mod borrowed;
mod checksummer;
mod writer;

pub use checksummer::{Checksummer, ChecksummerBuilder};
pub use wd_core::{
    Buffer, BufferPool, Error, ErrorKind, Result,
    sum::{Algorithm, Summing, Task},
};
pub use wd_sched::{
    Custody, Engine, EngineBuilder, Full, Handle, Preference, Priority, Terms, Verify,
};
pub use writer::Writer;

/// The built-in drivers, for [`EngineBuilder::driver`].
pub mod drivers {
    #[cfg(feature = "cpu")]
    pub use wd_drivers::CpuSum;
    #[cfg(feature = "idxd")]
    pub use wd_drivers::DsaSum;
}

wd_sched::operation_types!(
    Summing,
    "A request for a buffer's checksum, which comes back as the outcome's `detail`. Start from [`Checksummer::request`]."
);

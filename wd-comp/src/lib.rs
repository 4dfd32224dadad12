//! Standard compression through wd's scheduler: gzip, zlib, deflate, zstd and LZ4.
//!
//! ```
//! use wd_comp::{Codec, Format};
//!
//! let gzip = Codec::new(Format::Gzip)?;
//! let packed = gzip.compress(b"hello, hello, hello")?;
//! assert_eq!(gzip.decompress(&packed)?, b"hello, hello, hello");
//! # Ok::<(), wd_comp::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | compress a buffer and wait | [`Codec::compress`], [`Codec::compress_into`] |
//! | keep many buffers in flight | [`Codec::channel`] |
//! | await a request | [`Codec::submit`] |
//! | compress a file or pipe on all cores | [`Codec::compress_stream`] |
//! | write a stream piece by piece | [`Codec::writer`], [`Codec::parallel_writer`], [`Codec::encoder`] |
//! | read one of any size | [`detect`], [`Codec::decompress_stream`] |
//! | read one in pieces | [`Codec::reader`], [`Codec::member_reader`], [`Codec::decoder`] |
//! | choose threads, drivers or a policy | [`Engine::builder`], [`CodecBuilder::engine`] |
//!
//! The features `cpu`, `hisi`, `idxd` and `plugin`, all on by default, add the CPU's codecs, HiSilicon's
//! and Intel's accelerators and the loading of plugins. `tokio` and `futures-io` add `Codec::async_reader` and
//! `Codec::async_writer`.
#![forbid(unsafe_code)]

#[cfg(any(feature = "tokio", feature = "futures-io"))]
mod asynchronous;
mod bgzf;
mod block;
mod codec;
mod decode;
mod drop_support;
mod encode;
mod gzip_header;
mod io;
mod summary;
mod vectored;

#[cfg(any(feature = "tokio", feature = "futures-io"))]
pub use asynchronous::{AsyncReader, AsyncWriter};
pub use codec::{Codec, CodecBuilder};
pub use decode::{
    DecompressingWriter, Detected, MemberDecoder, MemberReader, ParallelReader, Reader, detect,
    push::{Decoded, Decoder},
};
#[doc(hidden)]
pub use encode::SegmentOutput;
pub use encode::{CompressingReader, Encoder, Flush, Writer};
pub use gzip_header::{GzipHeader, Rewound};
pub use summary::Summary;
pub use wd_core::{
    Buffer, BufferPool, BufferPoolBuilder, Error, ErrorKind, Node, Result, Topology,
    comp::{Compression, Dictionary, Format, Task},
    driver::{DeviceClass, DeviceInfo},
};
pub use wd_sched::{
    Context, ContextStats, Custody, Engine, EngineBuilder, Fallback, Fallbacks, Full, Handle,
    Latency, Mode, Policy, Preference, Priority, Stats, Terms, Totals, Verify, WaitMode, policy,
};

/// The built-in drivers, for [`EngineBuilder::driver`].
pub mod drivers {
    #[cfg(feature = "cpu")]
    pub use wd_drivers::Cpu;
    #[cfg(feature = "idxd")]
    pub use wd_drivers::Iaa;
    #[cfg(feature = "hisi")]
    pub use wd_drivers::Zip;
}

wd_sched::operation_types!(
    Compression,
    "A request to compress or decompress a buffer. Start from [`Request::compress`] or [`Request::decompress`]."
);

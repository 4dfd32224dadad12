//! Zstandard, on libzstd.

mod decoder;
mod encoder;
pub(crate) mod window;

pub(crate) use decoder::{Decoder, Decompressor};
pub(crate) use encoder::{Compressors, Encoder};
use wd_core::{Error, ErrorKind};
use zstd_safe::{ErrorCode, zstd_sys::ZSTD_ErrorCode};

const OUT_OF_MEMORY: Error = Error::new(ErrorKind::Limit, "out of memory");

const BAD_DICTIONARY: Error =
    Error::new(ErrorKind::InvalidSetting, "the dictionary has zstd's magic number but is damaged");

#[cold]
fn classify(code: ErrorCode) -> Error {
    use ZSTD_ErrorCode::*;
    let is = |kind| zstd_safe::is_error_kind(code, kind);
    if is(ZSTD_error_dstSize_tooSmall) {
        Error::output_full()
    } else if is(ZSTD_error_checksum_wrong) {
        Error::new(ErrorKind::Checksum, "the data does not match its stored checksum")
    } else if is(ZSTD_error_memory_allocation) {
        OUT_OF_MEMORY
    } else {
        Error::new(ErrorKind::Corrupt, zstd_safe::get_error_name(code))
    }
}

//! Deflate, zlib and gzip: which codec takes a whole buffer, a chunk or a stream.

mod body;
mod compress;
mod decoder;
mod decompress;
mod reopen;
mod stream;
mod zlib_encoder;

pub(crate) use body::{BodyDecoder, checksum};
pub(crate) use compress::Compressors;
pub(crate) use decoder::Decoder;
pub(crate) use decompress::Decompressors;
pub(crate) use stream::Encoder;
use wd_core::comp::Setup;

#[inline]
fn has_small_window(setup: &Setup) -> bool {
    setup.window_bits.is_some_and(|bits| bits < 15)
}

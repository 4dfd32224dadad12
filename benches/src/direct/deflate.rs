//! libdeflate. Each format is its own type, so that the baseline pays for no dispatch.

use libdeflater::{CompressionLvl, Compressor, Decompressor};

use crate::sync_calls::BlockCodec;

macro_rules! libdeflate_codec {
    ($name:ident, $compress:ident, $decompress:ident) => {
        pub struct $name(Compressor, Decompressor);

        impl $name {
            pub fn new(level: i32) -> Self {
                let level = CompressionLvl::new(level).expect("a level of libdeflate");
                Self(Compressor::new(level), Decompressor::new())
            }
        }

        impl BlockCodec for $name {
            fn pack(&mut self, src: &[u8], dst: &mut [u8]) -> usize {
                self.0.$compress(src, dst).expect("libdeflate compresses")
            }

            fn unpack(&mut self, src: &[u8], dst: &mut [u8]) -> usize {
                self.1.$decompress(src, dst).expect("libdeflate decompresses")
            }
        }
    };
}

libdeflate_codec!(Deflate, deflate_compress, deflate_decompress);
libdeflate_codec!(Zlib, zlib_compress, zlib_decompress);
libdeflate_codec!(Gzip, gzip_compress, gzip_decompress);

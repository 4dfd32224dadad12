//! libzstd, with the content checksum that wd writes.

use zstd_safe::{CCtx, CParameter, DCtx};

use crate::sync_calls::BlockCodec;

pub struct Zstd(CCtx<'static>, DCtx<'static>);

impl Zstd {
    pub fn new(level: i32) -> Self {
        let mut compressor = CCtx::create();
        for parameter in [CParameter::CompressionLevel(level), CParameter::ChecksumFlag(true)] {
            compressor.set_parameter(parameter).expect("a parameter of libzstd");
        }
        Self(compressor, DCtx::create())
    }
}

impl BlockCodec for Zstd {
    fn pack(&mut self, src: &[u8], dst: &mut [u8]) -> usize {
        self.0.compress2(dst, src).expect("libzstd compresses")
    }

    fn unpack(&mut self, src: &[u8], dst: &mut [u8]) -> usize {
        self.1.decompress(dst, src).expect("libzstd decompresses")
    }
}

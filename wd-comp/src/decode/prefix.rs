//! Decompressing what a buffer starts with.

use crate::{Codec, Decoded, Error, ErrorKind, Result};

impl Codec {
    /// Like [`decompress_into`](Self::decompress_into), but whatever follows the last member or frame
    /// is no error. [`Decoded::consumed`] says where it begins.
    pub fn decompress_prefix(&self, src: &[u8], dst: &mut [u8]) -> Result<Decoded> {
        self.require_streams()?;
        self.decode_buffer(|mut decoder| {
            let (mut read, mut written) = (0, 0);
            loop {
                match decoder.step(&src[read..], &mut dst[written..], true) {
                    Ok(step) if step.end.is_none() => {
                        (read, written) = (read + step.consumed, written + step.produced);
                    }
                    Err(error) if error.kind() == ErrorKind::Limit && written == dst.len() => {
                        return Err(Error::output_full());
                    }
                    Err(error) => return Err(error),
                    Ok(_) => return Ok(Decoded { consumed: read, produced: written, ended: true }),
                }
            }
        })
    }
}

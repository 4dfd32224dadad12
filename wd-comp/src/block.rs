//! Sync calls on whole buffers.

use wd_core::comp::Task;

use crate::{Codec, Error, ErrorKind, Format, Request, Result, decode::Decoder};

/// The first guess at a decoded size is never more than this many times the input, whatever the
/// input claims. Beyond it, memory grows only with what has really been decoded.
const TRUSTED_RATIO: usize = 16;
const USUAL_RATIO: usize = 4;
const SMALLEST_GUESS: usize = 4096;

impl Codec {
    /// Compresses `src` into `dst` and returns the bytes written. It allocates nothing.
    ///
    /// [`ErrorKind::OutputFull`] is cheap, so a capped buffer is a good way to skip data that does
    /// not compress. It never happens with [`bound`](Self::bound) bytes of room.
    #[inline]
    pub fn compress_into(&self, src: &[u8], dst: &mut [u8]) -> Result<usize> {
        Ok(self.session.call(Task::Compress, src, dst)?.produced)
    }

    /// Decompresses every member or frame of `src` into `dst` and returns the bytes written. A
    /// buffer of exactly the decoded size is enough.
    #[inline]
    pub fn decompress_into(&self, src: &[u8], dst: &mut [u8]) -> Result<usize> {
        Ok(self.session.call(Task::Decompress, src, dst)?.produced)
    }

    /// Runs `request` and waits for it. An accelerator works straight on its buffers, where the
    /// calls on slices copy to and from memory of wd's own. Returns the bytes written.
    ///
    /// If a device fails and may still use the buffers, they are left to it for ever, and the
    /// request gets copies.
    #[inline]
    pub fn run(&self, request: &mut Request) -> Result<usize> {
        Ok(self.session.run(request)?.produced)
    }

    /// Compresses `src` into a new vector.
    pub fn compress(&self, src: &[u8]) -> Result<Vec<u8>> {
        let mut dst = vec![0; self.bound(src.len())];
        let written = self.compress_into(src, &mut dst)?;
        Ok(trimmed(dst, written))
    }

    /// Decompresses every member or frame of `src` into a new vector.
    pub fn decompress(&self, src: &[u8]) -> Result<Vec<u8>> {
        let mut dst = vec![0; self.guess_decoded_len(src)];
        loop {
            match self.decompress_into(src, &mut dst) {
                Ok(written) => return Ok(trimmed(dst, written)),
                Err(error) if error.kind() != ErrorKind::OutputFull => return Err(error),
                // A raw block cannot be streamed, but it expands 255 times at most.
                Err(_) if self.format() == Format::Lz4Block => grow(&mut dst)?,
                Err(_) => return self.decompress_growing(src, dst),
            }
        }
    }

    fn guess_decoded_len(&self, src: &[u8]) -> usize {
        let usual = src.len().saturating_mul(USUAL_RATIO).max(SMALLEST_GUESS);
        match (self.format(), src.last_chunk()) {
            (Format::Gzip, Some(&claimed)) => (u32::from_le_bytes(claimed) as usize)
                .min(src.len().saturating_mul(TRUSTED_RATIO).max(SMALLEST_GUESS)),
            _ => usual,
        }
    }

    fn decompress_growing(&self, mut src: &[u8], mut dst: Vec<u8>) -> Result<Vec<u8>> {
        let (mut decoder, mut written) = (Decoder::new(self), 0);
        loop {
            if written == dst.len() {
                grow(&mut dst)?;
            }
            let step = decoder.step(src, &mut dst[written..], true)?;
            src = &src[step.consumed..];
            written += step.produced;
            match step.end {
                Some(end) if end.trailing_garbage => return Err(Error::trailing_data()),
                Some(_) => return Ok(trimmed(dst, written)),
                None => {}
            }
        }
    }
}

fn grow(buffer: &mut Vec<u8>) -> Result<()> {
    let extra = buffer.len().max(SMALLEST_GUESS);
    let no_memory = |_| Error::new(ErrorKind::Limit, "the decoded data does not fit in memory");
    buffer.try_reserve_exact(extra).map_err(no_memory)?;
    buffer.resize(buffer.len() + extra, 0);
    Ok(())
}

fn trimmed(mut buffer: Vec<u8>, len: usize) -> Vec<u8> {
    buffer.truncate(len);
    buffer.shrink_to_fit();
    buffer
}

//! Compresses a large buffer in chunks, on all the engine's threads and devices.

use wd_core::comp::Task;

use super::compressor::{CHUNK, keeps_history};
use crate::{Codec, ErrorKind, Result, block::NO_ROOM, codec::MIN_MEMORY};

/// With fewer chunks, waking the workers and copying to them take too much of the gain.
const MIN_LEN: usize = 4 * CHUNK;

impl Codec {
    /// Whether to compress a buffer of `len` bytes in chunks. The number of threads has no say, so
    /// that it does not change the output.
    pub(crate) fn is_worth_spreading(&self, len: usize) -> bool {
        let session = &self.session;
        let takes_any_chunk = || {
            let lengths = session.input_lengths(Task::Chunk);
            lengths.is_some_and(|lengths| lengths.contains(&1) && lengths.contains(&CHUNK))
        };
        len >= MIN_LEN
            && self.format().is_deflate()
            && self.level() > 0
            && (session.setup().dictionary.is_none() || keeps_history(self))
            // A device that takes only whole buffers must not be left out.
            && session.devices_also_take(Task::Compress, len, Task::Chunk)
            && takes_any_chunk()
    }

    /// Like [`compress_into`](Self::compress_into), in chunks. `dst` must hold the bound.
    pub(crate) fn compress_spread(&self, src: &[u8], dst: &mut [u8]) -> Result<usize> {
        // The chunks' buffers fail gracefully, but a channel's small allocations would abort.
        if wd_core::spare_memory().is_some_and(|spare| spare < MIN_MEMORY) {
            return Err(NO_ROOM);
        }
        let mut plain = self.clone();
        let streams = &mut plain.streams;
        (streams.is_bgzf, streams.header, streams.content_size) = (false, None, None);
        (streams.chunk_len, streams.has_independent_chunks) = (None, false);
        match plain.compress_stream(src, &mut *dst) {
            // A device may fill each chunk's bound, and together those exceed the buffer's.
            Err(error) if error.kind() == ErrorKind::Io => self.compress_into(src, dst),
            result => Ok(result?.bytes_out as usize),
        }
    }
}

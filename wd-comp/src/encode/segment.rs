//! Raw deflate for a caller that keeps its stream's state itself, as zlib's interface must.

use std::io::Write;

use wd_core::comp::{Task, segment::Prefix};

use super::compressor::{CHUNK, keeps_history};
use crate::{Codec, Error, ErrorKind, Flush, Result};

/// A shorter stream is not worth a trip to a device.
const MIN_OFFLOADED: usize = 8 << 10;
/// A device takes no history, and a shorter segment would lose too much without it.
const MIN_OFFLOADED_AFTER_HISTORY: usize = 64 << 10;
const MALFORMED: Error = Error::new(ErrorKind::InvalidSetting, "that is no segment");

/// What [`Codec::compress_segment`] wrote.
#[derive(Clone, Copy, Debug)]
pub struct SegmentOutput {
    /// In bytes.
    pub len: usize,
    /// If it ends the stream, how many bits of its last byte are used. Otherwise it ends with a sync
    /// marker, even where the segment was final.
    pub final_bits: Option<u8>,
}

#[doc(hidden)]
impl Codec {
    /// The length of input that keeps the engine's threads busy, if it has several.
    pub fn shared_segment_len(&self) -> Option<usize> {
        let threads = self.engine().threads();
        (threads > 1).then_some(2 * threads * CHUNK)
    }

    /// Compresses a [segment](wd_core::comp::segment) of a raw deflate stream. Nothing is left under
    /// way or on a device when it returns.
    pub fn compress_segment(&self, segment: &[u8], dst: &mut [u8]) -> Result<SegmentOutput> {
        let (_, history, plain) = Prefix::split(segment).ok_or(MALFORMED)?;
        let least = if history.is_empty() { MIN_OFFLOADED } else { MIN_OFFLOADED_AFTER_HISTORY };
        if plain.len() > CHUNK && self.engine().threads() > 1 {
            Ok(SegmentOutput { len: self.compress_in_chunks(plain, dst)?, final_bits: None })
        } else if plain.len() >= least && !keeps_history(self) {
            let len = self.session.call(Task::Chunk, plain, dst)?.produced;
            Ok(SegmentOutput { len, final_bits: None })
        } else {
            let outcome = self.session.call(Task::Segment, segment, dst)?;
            let final_bits = outcome.detail.boundary.map(u8::from);
            Ok(SegmentOutput { len: outcome.produced, final_bits })
        }
    }

    fn compress_in_chunks(&self, plain: &[u8], dst: &mut [u8]) -> Result<usize> {
        let mut writer = self.parallel_writer(dst)?;
        // A write's error is final, so the flush reports it too.
        let _ = writer.write_all(plain);
        let result = writer.flush_with(Flush::Sync).map(|()| writer.summary().bytes_out as usize);
        writer.abandon();
        result.map_err(|error| match error.kind() {
            ErrorKind::Io => Error::output_full(),
            _ => error,
        })
    }
}

//! Reads the start of the input, to decide whether threads are worth starting.

use std::io::{self, Cursor, Read};

use super::KIB;
use crate::{Codec, Format, Preference};

/// Less input is decoded serially.
const SMALL_INPUT: usize = if cfg!(fuzzing) { 16 } else { 128 * KIB };

/// A reader that replays the peeked bytes and then the rest. A read error that occurred while
/// peeking is returned at the same position.
#[derive(Debug)]
pub(in crate::decode) struct PeekedInput<R> {
    head: Cursor<Vec<u8>>,
    /// How the input ended, if it did so within the head.
    end_result: Option<io::Result<usize>>,
    rest: R,
}

impl<R: Read> PeekedInput<R> {
    pub(in crate::decode) fn read(codec: &Codec, mut input: R) -> Self {
        let (mut head, mut end_result) = (Vec::new(), None);
        if decodes_in_parallel(codec) {
            end_result = match input.by_ref().take(SMALL_INPUT as u64).read_to_end(&mut head) {
                Ok(SMALL_INPUT) => None,
                result => Some(result.and(Ok(0))),
            };
        }
        Self { head: Cursor::new(head), end_result, rest: input }
    }

    pub(in crate::decode) fn is_worth_threads(&self) -> bool {
        self.head.get_ref().len() == SMALL_INPUT
    }

    /// What has been read, and the rest.
    pub(super) fn into_parts(self) -> (Vec<u8>, R) {
        (self.head.into_inner(), self.rest)
    }
}

impl<R: Read> Read for PeekedInput<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match (self.head.read(buffer)?, &mut self.end_result) {
            (0, Some(end_result)) => std::mem::replace(end_result, Ok(0)),
            (0, None) => self.rest.read(buffer),
            (len, _) => Ok(len),
        }
    }
}

fn decodes_in_parallel(codec: &Codec) -> bool {
    (codec.format().is_deflate() || codec.format() == Format::Zstd)
        && cfg!(feature = "cpu")
        && codec.engine().threads() > 1
        && codec.session.setup().dictionary.is_none()
        && matches!(codec.session.options().preference, Preference::Auto | Preference::CpuOnly)
}

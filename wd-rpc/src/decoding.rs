//! Reading a peer's values, whose nesting must not exhaust the stack.

use postcard::de_flavors::{Flavor, Slice};
use serde::de::DeserializeOwned;
use wd_core::{Error, ErrorKind, Result};

/// The stack that reading one value may take: some thousands of levels.
const MAX_STACK: usize = 256 << 10;
/// On a thread with less stack than that, this much is left for the levels between two checks.
const SPARE_STACK: usize = 64 << 10;
/// The stack is checked only once per this many tags and lengths, so that short messages need no
/// check.
const CHECK_PERIOD: usize = 16;

#[inline]
pub(crate) fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let input = DepthLimited { bytes: Slice::new(body), bytes_read: 0, floor: None };
    let mut deserializer = postcard::Deserializer::from_flavor(input);
    match (T::deserialize(&mut deserializer), deserializer.finalize()) {
        (Ok(value), Ok([])) => Ok(value),
        _ => Err(Error::new(
            ErrorKind::Corrupt,
            "the message is not of the procedure's type, or nests too deeply",
        )),
    }
}

/// A postcard input that limits nesting. Every level of a recursive type reads a tag or a length,
/// so the stack is checked on those reads.
struct DepthLimited<'a> {
    bytes: Slice<'a>,
    bytes_read: usize,
    /// The least stack that must be left. It is set at the first check.
    floor: Option<usize>,
}

impl DepthLimited<'_> {
    fn is_too_deep(&mut self) -> bool {
        let Some(left) = stacker::remaining_stack() else { return false };
        let floor = || left.saturating_sub(MAX_STACK).max(SPARE_STACK.min(left / 2));
        left < *self.floor.get_or_insert_with(floor)
    }
}

impl<'a> Flavor<'a> for DepthLimited<'a> {
    type Remainder = &'a [u8];
    type Source = &'a [u8];

    #[inline]
    fn pop(&mut self) -> postcard::Result<u8> {
        self.bytes_read += 1;
        if self.bytes_read.is_multiple_of(CHECK_PERIOD) && self.is_too_deep() {
            return Err(postcard::Error::SerdeDeCustom);
        }
        self.bytes.pop()
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        self.bytes.size_hint()
    }

    #[inline]
    fn try_take_n(&mut self, count: usize) -> postcard::Result<&'a [u8]> {
        self.bytes.try_take_n(count)
    }

    fn finalize(self) -> postcard::Result<&'a [u8]> {
        self.bytes.finalize()
    }
}

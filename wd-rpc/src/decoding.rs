//! Reading a peer's values, whose nesting must not exhaust the stack.

use postcard::de_flavors::{Flavor, Slice};
use serde::de::DeserializeOwned;
use wd_core::{Error, ErrorKind, Result};

/// The stack that reading one value may take: some thousands of levels.
const MOST_STACK: usize = 256 << 10;

#[inline]
pub(crate) fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let input = Shallow { bytes: Slice::new(body), base: stack_position() };
    let mut deserializer = postcard::Deserializer::from_flavor(input);
    match (T::deserialize(&mut deserializer), deserializer.finalize()) {
        (Ok(value), Ok([])) => Ok(value),
        _ => Err(Error::new(
            ErrorKind::Corrupt,
            "the message is not of the procedure's type, or nests too deeply",
        )),
    }
}

/// A local's address serves only as a last resort: AddressSanitizer moves locals off the stack.
#[inline(always)]
#[allow(unsafe_code)]
fn stack_position() -> usize {
    let position;
    // SAFETY: the instruction only copies the stack pointer to a register.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("mov {}, rsp", out(reg) position, options(nomem, nostack, preserves_flags));
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("mov {}, sp", out(reg) position, options(nomem, nostack, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    {
        let marker = 0_u8;
        position = std::ptr::from_ref(&marker).addr();
    }
    position
}

/// Every level of a recursive type reads a tag or a length, so the depth is checked there.
struct Shallow<'a> {
    bytes: Slice<'a>,
    base: usize,
}

impl<'a> Flavor<'a> for Shallow<'a> {
    type Remainder = &'a [u8];
    type Source = &'a [u8];

    #[inline]
    fn pop(&mut self) -> postcard::Result<u8> {
        if self.base.abs_diff(stack_position()) > MOST_STACK {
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

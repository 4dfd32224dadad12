//! The last few bits of raw deflate, which the device holds back while it waits for more.
//!
//! Raw deflate has no trailer to flush them out of the device, so that takes a request with no
//! input. UADK sends one only if the bits reach the end of the final block, and so do we.

/// The device holds fewer bits than this.
const MAX_HELD_BITS: u32 = 40;
const END_OF_BLOCK: u32 = 256;

/// Whether the low `count` bits of `bits`, which begin between two blocks, end the stream.
pub(super) fn reach_end_of_stream(bits: u64, count: u32) -> bool {
    count < MAX_HELD_BITS && BitReader { bits, count }.skip_to_end().is_some()
}

struct BitReader {
    bits: u64,
    count: u32,
}

impl BitReader {
    fn skip_to_end(&mut self) -> Option<()> {
        loop {
            let is_final = self.read_bits(1)? == 1;
            match self.read_bits(2)? {
                // Only an empty stored block is short enough.
                0 => {
                    self.read_bits(self.count % 8)?;
                    (self.read_bits(32)? == 0xffff_0000).then_some(())?;
                }
                1 => self.skip_fixed_codes()?,
                // The header of a dynamic block is longer than what is held.
                _ => return None,
            }
            if is_final {
                return Some(());
            }
        }
    }

    /// RFC 1951, sections 3.2.5 and 3.2.6.
    fn skip_fixed_codes(&mut self) -> Option<()> {
        loop {
            let extra_bits = match self.symbol()? {
                ..END_OF_BLOCK => continue,
                END_OF_BLOCK => return Some(()),
                257..=264 | 285 => 0,
                symbol @ 265..=284 => (symbol - 261) / 4,
                _ => return None,
            };
            self.read_bits(extra_bits)?;
            let distance = self.code(0, 5).filter(|&distance| distance < 30)?;
            self.read_bits((distance / 2).saturating_sub(1))?;
        }
    }

    fn symbol(&mut self) -> Option<u32> {
        let code = self.code(0, 7)?;
        if code < 0x18 {
            return Some(END_OF_BLOCK + code);
        }
        match self.code(code, 1)? {
            code @ ..0xc0 => Some(code - 0x30),
            code @ ..0xc8 => Some(280 + code - 0xc0),
            code => Some(144 + self.code(code, 1)? - 0x190),
        }
    }

    /// Adds `len` bits to the code that begins with `start`. Codes come highest bit first.
    fn code(&mut self, start: u32, len: u32) -> Option<u32> {
        (0..len).try_fold(start, |code, _| Some(code << 1 | self.read_bits(1)?))
    }

    fn read_bits(&mut self, len: u32) -> Option<u32> {
        self.count = self.count.checked_sub(len)?;
        let number = self.bits & ((1 << len) - 1);
        self.bits >>= len;
        Some(number as u32)
    }
}

#[cfg(test)]
mod tests {
    use zlib_rs::{Inflate, InflateFlush, Status};

    use super::*;

    #[test]
    fn it_agrees_with_zlib_on_where_a_stream_ends() {
        let (mut random, mut ends) = (fastrand::Rng::with_seed(1), 0);
        let mut zlib = Inflate::new(false, 15);
        for _ in 0..5000 {
            // Mostly fixed codes, with enough zeros to make an end of block likely.
            let bits = random.u64(..) & random.u64(..) | 2;
            let len = random.usize(..=4);
            zlib.reset(false);
            zlib.set_dictionary(&[0; 32 << 10]).unwrap();
            let input = &bits.to_le_bytes()[..len];
            let status = zlib.decompress(input, &mut [0; 1024], InflateFlush::NoFlush);
            let is_end = status == Ok(Status::StreamEnd);
            assert_eq!(reach_end_of_stream(bits, len as u32 * 8), is_end, "{input:02x?}");
            ends += usize::from(is_end);
        }
        assert!(ends > 100);
    }

    #[test]
    fn an_empty_stored_block_ends_the_stream_only_if_it_is_final() {
        assert!(reach_end_of_stream(0xffff_0000 << 5 | 1, 37));
        assert!(!reach_end_of_stream(0xffff_0000 << 5, 37));
        assert!(!reach_end_of_stream(0xfffe_0001 << 5 | 1, 37));
    }
}

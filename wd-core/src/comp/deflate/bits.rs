//! Writes bits, lowest first.

use bytemuck::Zeroable;

/// The bits of a last byte that is not yet whole.
#[derive(Clone, Copy, Debug, Default, Zeroable)]
pub struct Held {
    value: u64,
    bits: u32,
}

/// Counts what does not fit without writing it, so that room is checked once, at the end.
#[derive(Debug)]
pub struct Writer<'a> {
    out: &'a mut [u8],
    at: usize,
    held: u64,
    /// Under 8 between calls.
    held_bits: u32,
}

impl<'a> Writer<'a> {
    /// Writes at the start of `out`, behind the bits that are `held`.
    #[inline]
    pub fn new(out: &'a mut [u8], held: Held) -> Self {
        Self { out, at: 0, held: held.value, held_bits: held.bits }
    }

    /// Writes at most 56 bits. `value` has none set above them.
    #[inline(always)]
    pub fn put(&mut self, value: u64, bits: u32) {
        self.held |= value << self.held_bits;
        self.held_bits += bits;
        match self.out.get_mut(self.at..self.at + 8) {
            Some(room) => room.copy_from_slice(&self.held.to_le_bytes()),
            None => put_what_fits(self.out, self.at, self.held.to_le_bytes()),
        }
        self.at += self.held_bits as usize / 8;
        self.held >>= self.held_bits & 56;
        self.held_bits %= 8;
    }

    /// Like [`put`](Self::put) for each item, with one check of the room for many.
    #[inline(always)]
    pub fn put_all<T: Copy>(&mut self, mut items: &[T], word: impl Fn(T) -> (u64, u32)) {
        // Items take at most 7 bytes each, so an index of one byte covers this many.
        while let Some((group, rest)) = items.split_first_chunk::<32>()
            && let Some(room) =
                self.out.get_mut(self.at..).and_then(<[u8]>::first_chunk_mut::<{ 256 + 8 }>)
        {
            let (mut held, mut held_bits, mut at) = (self.held, self.held_bits, 0_u8);
            for &item in group {
                let (value, bits) = word(item);
                held |= value << held_bits;
                held_bits += bits;
                room[usize::from(at)..][..8].copy_from_slice(&held.to_le_bytes());
                at += held_bits as u8 / 8;
                held >>= held_bits & 56;
                held_bits %= 8;
            }
            (self.held, self.held_bits, items) = (held, held_bits, rest);
            self.at += usize::from(at);
        }
        for &item in items {
            let (value, bits) = word(item);
            self.put(value, bits);
        }
    }

    /// From 1 to 8.
    #[inline]
    pub fn bits_in_last_byte(&self) -> u8 {
        (self.held_bits as u8 + 7) % 8 + 1
    }

    /// Fills the last byte with zeros.
    #[inline]
    pub fn align(&mut self) {
        self.put(0, (8 - self.held_bits) % 8);
    }

    /// Must follow a whole byte.
    #[inline]
    pub fn put_bytes(&mut self, bytes: &[u8]) {
        if let Some(room) = self.out.get_mut(self.at..self.at + bytes.len()) {
            room.copy_from_slice(bytes);
        }
        self.at += bytes.len();
    }

    /// Whether room has run out.
    #[inline]
    pub fn has_overflowed(&self) -> bool {
        self.at > self.out.len()
    }

    /// The bits that make no whole byte yet.
    #[inline]
    pub fn held(&self) -> Held {
        Held { value: self.held, bits: self.held_bits }
    }

    /// How many whole bytes there are, unless room ran out.
    #[inline]
    pub fn written(&self) -> Option<usize> {
        (!self.has_overflowed()).then_some(self.at)
    }
}

#[cold]
fn put_what_fits(out: &mut [u8], at: usize, bytes: [u8; 8]) {
    out.iter_mut().skip(at).zip(bytes).for_each(|(place, byte)| *place = byte);
}

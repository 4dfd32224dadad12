//! Writes bits, lowest first.

/// Counts what does not fit without writing it, so that room is checked once, at the end.
pub(super) struct Writer<'a> {
    out: &'a mut [u8],
    at: usize,
    held: u64,
    /// Under 8 between calls.
    held_bits: u32,
}

impl<'a> Writer<'a> {
    pub(super) fn new(out: &'a mut [u8]) -> Self {
        Self { out, at: 0, held: 0, held_bits: 0 }
    }

    /// Writes at most 56 bits. `value` has none set above them.
    #[inline(always)]
    pub(super) fn put(&mut self, value: u64, bits: u32) {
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

    /// Runs `work` on a copy, which the compiler can keep in registers.
    #[inline(always)]
    pub(super) fn locally(&mut self, work: impl FnOnce(&mut Writer<'_>)) {
        let mut local = Writer { out: &mut *self.out, ..*self };
        work(&mut local);
        (self.at, self.held, self.held_bits) = (local.at, local.held, local.held_bits);
    }

    pub(super) fn align(&mut self) {
        self.put(0, (8 - self.held_bits) % 8);
    }

    /// Must follow a whole byte.
    pub(super) fn put_bytes(&mut self, bytes: &[u8]) {
        if let Some(room) = self.out.get_mut(self.at..self.at + bytes.len()) {
            room.copy_from_slice(bytes);
        }
        self.at += bytes.len();
    }

    pub(super) fn has_overflowed(&self) -> bool {
        self.at > self.out.len()
    }

    /// The length, unless room ran out.
    pub(super) fn finish(mut self) -> Option<usize> {
        self.align();
        (!self.has_overflowed()).then_some(self.at)
    }
}

#[cold]
fn put_what_fits(out: &mut [u8], at: usize, bytes: [u8; 8]) {
    out.iter_mut().skip(at).zip(bytes).for_each(|(place, byte)| *place = byte);
}

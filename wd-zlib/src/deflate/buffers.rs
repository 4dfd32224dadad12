//! The input and the output of one call, and how far each has been used.

pub(crate) struct Buffers<'a> {
    input: &'a [u8],
    output: &'a mut [u8],
    pub(crate) consumed: usize,
    pub(crate) produced: usize,
}

impl<'a> Buffers<'a> {
    pub(crate) fn new(input: &'a [u8], output: &'a mut [u8]) -> Self {
        Self { input, output, consumed: 0, produced: 0 }
    }

    pub(crate) fn rest(&self) -> &'a [u8] {
        &self.input[self.consumed..]
    }

    /// Consumes up to `most` bytes.
    pub(super) fn take(&mut self, most: usize) -> &'a [u8] {
        let start = self.consumed;
        self.consumed += self.rest().len().min(most);
        self.consumed_since(start)
    }

    pub(super) fn consumed_since(&self, start: usize) -> &'a [u8] {
        &self.input[start..self.consumed]
    }

    pub(super) fn room(&mut self) -> &mut [u8] {
        &mut self.output[self.produced..]
    }

    pub(crate) fn is_full(&self) -> bool {
        self.produced == self.output.len()
    }

    /// Returns how many of `bytes` fitted.
    pub(super) fn put(&mut self, bytes: &[u8]) -> usize {
        let len = bytes.len().min(self.room().len());
        self.room()[..len].copy_from_slice(&bytes[..len]);
        self.produced += len;
        len
    }
}

//! The ZIP descriptor's fields, and the rules that they must keep.

use crate::{
    engine::{Descriptor, QueueContext},
    violations::rule,
};

pub const MAX_LEN: u32 = 8 << 20;
const MIN_ROOM: u32 = 200;

/// Queue types.
pub const COMPRESS: u16 = 0;
pub const DECOMPRESS: u16 = 1;

/// Request types.
pub const DEFLATE: u32 = 1;
pub const ZLIB: u32 = 2;
pub const GZIP: u32 = 3;

/// Values of the status word.
pub mod status {
    pub const OK: u32 = 0;
    pub const GREW: u32 = 0x0d;
    pub const NO_ROOM: u32 = 0x0e;
    pub const BAD_CHECKSUM: u32 = 0x10;
    pub const LAST_BLOCK: u32 = 0x100;
    pub const STREAM_END: u32 = 0x13 | LAST_BLOCK;
    // Silicon's codes for these three are not public. A driver must take any unknown one as failure.
    pub const CORRUPT: u32 = 0x7d;
    pub const TRUNCATED: u32 = 0x7e;
    pub const BAD_DESCRIPTOR: u32 = 0x7f;
}

/// Indexes of the words that the device writes.
pub mod word {
    pub const CONSUMED: usize = 0;
    pub const PRODUCED: usize = 1;
    pub const STATUS: usize = 3;
    pub const TAG_V2: usize = 13;
    pub const TAG_V3: usize = 26;
    pub const STATE: [usize; 3] = [15, 28, 29];
    pub const PLAIN_LEN: usize = 30;
    pub const CHECKSUM: usize = 31;
    /// What goes from each result of a stream into its next request.
    pub const CARRIED: [usize; 5] = [STATE[0], STATE[1], STATE[2], PLAIN_LEN, CHECKSUM];
}

/// One of a request's two buffers.
pub struct Buffer {
    pub name: &'static str,
    pub address: u64,
    pub len: u32,
    pub skip: u32,
    pub is_list: bool,
}

/// A descriptor as the driver wrote it.
#[derive(Clone, Copy)]
pub struct Sqe<'a>(pub &'a Descriptor);

impl Sqe<'_> {
    #[inline]
    fn bits(self, word: usize, from: u32, count: u32) -> u32 {
        self.0[word] >> from & ((1 << count) - 1)
    }

    #[inline]
    fn address(self, word: usize) -> u64 {
        u64::from(self.0[word]) | u64::from(self.0[word + 1]) << 32
    }

    pub fn input_len(self) -> u32 {
        self.0[4]
    }

    pub fn room(self) -> u32 {
        self.0[14]
    }

    pub fn request_type(self) -> u32 {
        self.bits(9, 0, 8)
    }

    pub fn uses_lists(self) -> bool {
        self.bits(9, 8, 4) != 0
    }

    pub fn window_code(self) -> u32 {
        self.bits(9, 12, 4)
    }

    pub fn is_stateful(self) -> bool {
        self.bits(7, 26, 1) == 1
    }

    pub fn is_first(self) -> bool {
        !self.is_stateful() || self.bits(7, 27, 1) == 1
    }

    pub fn is_last(self) -> bool {
        !self.is_stateful() || self.bits(7, 25, 1) == 1
    }

    pub fn context(self) -> u64 {
        self.address(22)
    }

    pub fn source(self) -> Buffer {
        let (address, len, skip) = (self.address(18), self.input_len(), self.bits(7, 0, 24));
        Buffer { name: "source", address, len, skip, is_list: self.uses_lists() }
    }

    pub fn destination(self) -> Buffer {
        let (address, len, skip) = (self.address(20), self.room(), self.bits(8, 0, 24));
        Buffer { name: "destination", address, len, skip, is_list: self.uses_lists() }
    }

    /// Reports every rule that it breaks, as far as that shows without following a pointer.
    #[inline]
    pub fn check(self, v2: bool, queue_context: &QueueContext<'_>) -> bool {
        let mut valid = true;
        macro_rules! require {
            ($($rule:tt)+) => { valid &= rule!(queue_context.reporter, $($rule)+) };
        }
        let w = self.0;
        let (input, room, kind) = (self.input_len(), self.room(), self.request_type());
        let (source, destination) = (self.source(), self.destination());
        let compresses = queue_context.queue_type == COMPRESS;
        let unused_words = w[5] | w[6] | w[10] | w[11] | w[12] | w[16] | w[17] | w[24] | w[25];
        let unused_bits = self.bits(7, 24, 1) | w[8] >> 24 | w[9] >> 16;
        let (sqe_type, first_kind, other_tag) =
            if v2 { (0, ZLIB, w[26] | w[27]) } else { (3, DEFLATE, w[13]) };

        require!(w[0] | w[1] | w[2] | w[3] == 0, "result words 0 to 3 are not cleared");
        require!(unused_words | unused_bits == 0, "reserved bits are set");
        require!(w[7] >> 28 == sqe_type, "SQE type {} where {sqe_type} is expected", w[7] >> 28);
        require!(other_tag == 0, "the tag is in the other SQE type's field");
        require!((first_kind..=GZIP).contains(&kind), "request type {kind:#x} is not offered");
        require!(self.bits(9, 8, 4) <= 1, "unknown buffer type {}", self.bits(9, 8, 4));
        require!(!compresses || self.window_code() <= 4, "unknown window {}", self.window_code());
        require!(input <= MAX_LEN, "input length {input} is over 8 MiB");
        require!((1..=MAX_LEN).contains(&room), "output length {room} is 0 or over 8 MiB");
        require!(room == 0 || room >= MIN_ROOM, "output of {room} bytes is under 200");
        require!(source.address != 0 && destination.address != 0, "null buffer address");
        require!(
            source.is_list || source.skip | destination.skip == 0,
            "SGL skip on a flat buffer"
        );
        if !self.is_stateful() {
            require!(input != 0, "empty stateless request");
            require!(self.context() == 0, "stream context on a stateless request");
            return valid;
        }
        require!(self.context() != 0, "stateful request without a context");
        if compresses {
            let ample = room == MAX_LEN || u64::from(room) * 8 >= u64::from(input) * 9;
            require!(ample, "stream output {room} is below 9/8 of input {input}");
            require!(input != 0 || !self.is_last(), "empty final block left to the device");
            require!(
                input.is_multiple_of(4) || self.is_last(),
                "a piece of {input} bytes is neither final nor a multiple of 4"
            );
        }
        valid
    }
}

//! Deflate and inflate as the device does them: with trailers, but without headers.

use std::mem;

use zlib_rs::{
    Deflate, DeflateFlush, Inflate, InflateFlush, Status, adler32::adler32, crc32::crc32,
};

use super::sqe::{DEFLATE, GZIP, Sqe, ZLIB, status, word};

/// The lowest level that stores noise. Level 1 would grow it by more than the 9/8 rule allows.
const LEVEL: i32 = 2;
/// By window code. 24 KiB is no power of two, so it gets 16.
const WINDOW_BITS: [u8; 5] = [12, 13, 14, 14, 15];

/// Why a stream's inflate paused: the low bits of its first state word.
const PAUSE_OUTPUT_PENDING: u32 = 1;
const PAUSE_OUTPUT_FULL: u32 = 2;
const PAUSE_BETWEEN_BLOCKS: u32 = 3;
const PAUSE_WANTS_TRAILER: u32 = 4;
/// Where the same word has the number of bits that are held back.
const HELD_BITS_SHIFT: u32 = 10;
/// Raw deflate that stops this many bytes into a block, or fewer, is held back.
const MAX_HELD_BYTES: usize = 4;

/// The running length and checksum of the plain data, as the descriptor carries them.
#[derive(Clone, Copy)]
pub struct Totals {
    pub len: u32,
    pub checksum: u32,
}

impl Totals {
    fn after(sqe: Sqe<'_>, plain: &[u8]) -> Self {
        let carried = |index: usize| (!sqe.is_first()).then_some(sqe.0[index]);
        let so_far = carried(word::CHECKSUM);
        let checksum = match sqe.request_type() {
            ZLIB => adler32(so_far.unwrap_or(1), plain),
            GZIP => swap_crc_form(crc32(so_far.map_or(0, swap_crc_form), plain)),
            _ => sqe.0[word::CHECKSUM],
        };
        let len = carried(word::PLAIN_LEN).unwrap_or(0).wrapping_add(plain.len() as u32);
        Self { len, checksum }
    }

    fn trailer(self, sqe: Sqe<'_>) -> Vec<u8> {
        match sqe.request_type() {
            ZLIB => self.checksum.to_be_bytes().into(),
            GZIP => [swap_crc_form(self.checksum), self.len].map(u32::to_le_bytes).concat(),
            _ => Vec::new(),
        }
    }
}

/// Between a CRC-32 and the device's register, in either direction.
fn swap_crc_form(crc: u32) -> u32 {
    !crc.reverse_bits()
}

/// The result of one request.
pub struct Step {
    pub status: u32,
    pub consumed: u32,
    pub output: Vec<u8>,
    pub totals: Totals,
    pub pause: u32,
}

impl Step {
    fn failed(status: u32, totals: Totals) -> Self {
        Self { status, consumed: 0, output: Vec::new(), totals, pause: 0 }
    }

    pub fn succeeded(&self) -> bool {
        matches!(self.status, status::OK | status::GREW | status::STREAM_END)
    }
}

/// Compresses `input`, which may refer back to `history`.
pub fn deflate(sqe: Sqe<'_>, history: &[u8], input: &[u8]) -> Step {
    let totals = Totals::after(sqe, input);
    let mut stream = Deflate::new(LEVEL, false, WINDOW_BITS[sqe.window_code() as usize]);
    if !history.is_empty() {
        stream.set_dictionary(history).expect("a new raw stream takes a dictionary");
    }
    let flush = if sqe.is_last() { DeflateFlush::Finish } else { DeflateFlush::SyncFlush };
    let mut output = vec![0; input.len() * 2 + 1024];
    stream.compress(input, &mut output, flush).expect("a new stream takes any input");
    output.truncate(stream.total_out() as usize);
    if sqe.is_last() {
        output.extend(totals.trailer(sqe));
    }
    if output.len() > sqe.room() as usize {
        return Step::failed(status::NO_ROOM, totals);
    }
    let status = if output.len() > input.len() { status::GREW } else { status::OK };
    Step { status, consumed: sqe.input_len(), output, totals, pause: 0 }
}

/// A decompression under way.
pub struct Inflater {
    stream: Inflate,
    body_ended: bool,
    trailer: Vec<u8>,
    /// Input that is reported as consumed, and has not been decoded.
    held: Vec<u8>,
    /// Whether the last step ran out of room when it had taken all its input.
    has_pending_output: bool,
}

impl Inflater {
    pub fn new() -> Self {
        Self {
            stream: Inflate::new(false, 15),
            body_ended: false,
            trailer: Vec::new(),
            held: Vec::new(),
            has_pending_output: false,
        }
    }

    pub fn held(&self) -> &[u8] {
        &self.held
    }

    pub fn window_len(&self) -> u32 {
        self.stream.total_out().min(32 << 10) as u32
    }

    /// Whether UADK would now send a request without input.
    pub fn wants_empty_request(&self) -> bool {
        let mut trial = Inflate::new(false, 15);
        trial.set_dictionary(&[0; 32 << 10]).expect("a new raw stream takes a dictionary");
        self.has_pending_output
            || trial.decompress(&self.held, &mut [0; 1024], InflateFlush::NoFlush)
                == Ok(Status::StreamEnd)
    }

    pub fn step(&mut self, sqe: Sqe<'_>, new_input: &[u8]) -> Step {
        let earlier = self.held.len();
        let input = &[&mem::take(&mut self.held), new_input].concat();
        let may_hold = sqe.is_stateful() && sqe.request_type() == DEFLATE && !new_input.is_empty();
        let Some((output, mut rest)) = self.inflate_body(input, sqe.room() as usize, may_hold)
        else {
            return Step::failed(status::CORRUPT, Totals::after(sqe, &[]));
        };
        let totals = Totals::after(sqe, &output);
        let full = output.len() == sqe.room() as usize;
        let expected = totals.trailer(sqe);
        if self.body_ended {
            let (piece, after) = rest.split_at(rest.len().min(expected.len() - self.trailer.len()));
            self.trailer.extend_from_slice(piece);
            rest = after;
        }
        let (status, pause) = if self.body_ended && self.trailer.len() == expected.len() {
            (if self.trailer == expected { status::STREAM_END } else { status::BAD_CHECKSUM }, 0)
        } else if !sqe.is_stateful() {
            (if full && !self.body_ended { status::NO_ROOM } else { status::TRUNCATED }, 0)
        } else if self.body_ended {
            (status::OK, PAUSE_WANTS_TRAILER)
        } else if !self.held.is_empty() {
            (status::OK, PAUSE_BETWEEN_BLOCKS | (self.held.len() as u32 * 8) << HELD_BITS_SHIFT)
        } else if full {
            (status::OK, if rest.is_empty() { PAUSE_OUTPUT_PENDING } else { PAUSE_OUTPUT_FULL })
        } else {
            (status::OK, 0)
        };
        self.has_pending_output = pause == PAUSE_OUTPUT_PENDING;
        let consumed = (input.len() - rest.len()).saturating_sub(earlier) as u32;
        Step { status, consumed, output, totals, pause }
    }

    /// The output and the input that is left, or `None` if the data is corrupt.
    fn inflate_body<'a>(
        &mut self,
        input: &'a [u8],
        room: usize,
        may_hold: bool,
    ) -> Option<(Vec<u8>, &'a [u8])> {
        let (mut output, mut read, mut written) = (vec![0; room], 0, 0);
        while !self.body_ended {
            let before = (self.stream.total_in(), self.stream.total_out());
            let status = self
                .stream
                .decompress(&input[read..], &mut output[written..], InflateFlush::Block)
                .ok()?;
            read += (self.stream.total_in() - before.0) as usize;
            written += (self.stream.total_out() - before.1) as usize;
            self.body_ended = status == Status::StreamEnd;
            let (taken, rest) = input.split_at(read);
            // With input and room left, zlib has stopped between two blocks. It does not say at
            // which bit, but a sync marker ends on a byte boundary.
            if may_hold
                && status == Status::Ok
                && written < room
                && taken.ends_with(&[0, 0, 0xff, 0xff])
                && (1..=MAX_HELD_BYTES).contains(&rest.len())
            {
                (self.held, read) = (rest.into(), input.len());
                break;
            }
            if status == Status::BufError {
                break;
            }
        }
        output.truncate(written);
        Some((output, &input[read..]))
    }
}

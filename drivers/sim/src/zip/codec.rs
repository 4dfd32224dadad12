//! Deflate and inflate as the device does them: with trailers, but without headers.

use zlib_rs::{
    Deflate, DeflateFlush, Inflate, InflateFlush, Status, adler32::adler32, crc32::crc32,
};

use super::sqe::{GZIP, Sqe, ZLIB, status, word};

/// The lowest level that stores noise. Level 1 would grow it by more than the 9/8 rule allows.
const LEVEL: i32 = 2;
/// By window code. 24 KiB is no power of two, so it gets 16.
const WINDOW_BITS: [u8; 5] = [12, 13, 14, 14, 15];

/// Why a stream's inflate paused: the low bits of its first state word.
const PAUSE_OUTPUT_PENDING: u32 = 1;
const PAUSE_OUTPUT_FULL: u32 = 2;
const PAUSE_WANTS_TRAILER: u32 = 4;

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

/// What one request came to.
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
}

impl Inflater {
    pub fn new() -> Self {
        Self { stream: Inflate::new(false, 15), body_ended: false, trailer: Vec::new() }
    }

    pub fn step(&mut self, sqe: Sqe<'_>, input: &[u8]) -> Step {
        let Some((output, mut rest)) = self.inflate_body(input, sqe.room() as usize) else {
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
        } else if full {
            (status::OK, if rest.is_empty() { PAUSE_OUTPUT_PENDING } else { PAUSE_OUTPUT_FULL })
        } else {
            (status::OK, 0)
        };
        Step { status, consumed: (input.len() - rest.len()) as u32, output, totals, pause }
    }

    /// The output and the input that is left, or `None` if the data is corrupt.
    fn inflate_body<'a>(&mut self, input: &'a [u8], room: usize) -> Option<(Vec<u8>, &'a [u8])> {
        if self.body_ended {
            return Some((Vec::new(), input));
        }
        let (read, written) = (self.stream.total_in(), self.stream.total_out());
        let mut output = vec![0; room];
        let status = self.stream.decompress(input, &mut output, InflateFlush::NoFlush).ok()?;
        self.body_ended = status == Status::StreamEnd;
        output.truncate((self.stream.total_out() - written) as usize);
        Some((output, &input[(self.stream.total_in() - read) as usize..]))
    }
}

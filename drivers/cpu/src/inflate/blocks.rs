//! Decodes blocks, and can stop before any symbol and go on from there with other buffers.

use super::{
    bits::BitReader,
    codes::Codes,
    fast::{self, Match, Symbol},
};

/// With less input left, entries for two symbols take longer to make than they save.
const MIN_INPUT_FOR_PAIRS: usize = 3000;

pub(crate) struct Inflater {
    codes: Box<Codes>,
    state: State,
    is_final: bool,
    /// Whether much input is likely to follow what it is given.
    pub(super) expects_more: bool,
}

#[derive(Clone, Copy)]
enum State {
    Header,
    /// With the bytes that are left.
    Stored(usize),
    /// With the part of a match that did not fit.
    Symbols(Match),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    /// A block has ended, and another follows.
    BlockEnd,
    End,
    /// The input ends within a header or a symbol. The reader stands at its start.
    NeedsInput,
    NeedsRoom,
    Corrupt(&'static str),
}

impl Default for Inflater {
    #[cold]
    fn default() -> Self {
        Self {
            codes: Box::new(Codes::new()),
            state: State::Header,
            is_final: false,
            expects_more: false,
        }
    }
}

impl Inflater {
    /// Makes it ready for a block's header.
    pub(super) fn reset(&mut self, expects_more: bool) {
        (self.state, self.expects_more) = (State::Header, expects_more);
    }

    pub(super) fn is_between_blocks(&self) -> bool {
        matches!(self.state, State::Header)
    }

    /// Decodes to the end of the current block, into `output` from `at` on. What comes before `at` is
    /// the history. Bytes beyond the new `at` may be overwritten.
    #[inline(always)]
    pub(super) fn block<S: Symbol>(
        &mut self,
        bits: &mut BitReader<'_>,
        output: &mut [S],
        at: &mut usize,
    ) -> Stop {
        if self.is_between_blocks() {
            let mut after = *bits;
            match self.header(&mut after) {
                // Bits past the input read as zeros, so they prove nothing.
                _ if after.has_overrun() => return Stop::NeedsInput,
                Ok(state) => (self.state, *bits) = (state, after),
                Err(cause) => return Stop::Corrupt(cause),
            }
        }
        let outcome = match &mut self.state {
            State::Header => unreachable!("the header has been read"),
            State::Stored(left) => copy_stored(left, bits, output, at),
            State::Symbols(pending) => decode_symbols(&self.codes, pending, bits, output, at),
        };
        outcome.err().unwrap_or_else(|| {
            self.state = State::Header;
            if self.is_final { Stop::End } else { Stop::BlockEnd }
        })
    }

    #[inline(never)]
    fn header(&mut self, bits: &mut BitReader<'_>) -> Result<State, &'static str> {
        bits.refill();
        self.is_final = bits.take(1) == 1;
        match bits.take(2) {
            0 => {
                bits.consume(bits.count % 8);
                let (len, complement) = (bits.take(16), bits.take(16));
                return if len == complement ^ 0xffff {
                    Ok(State::Stored(len))
                } else {
                    Err("invalid stored block lengths")
                };
            }
            1 => self.codes.use_fixed(),
            2 => {
                let is_long = bits.input.len() > bits.next + MIN_INPUT_FOR_PAIRS;
                self.codes.read_dynamic(bits, is_long || self.expects_more)?;
            }
            _ => return Err("invalid block type"),
        }
        Ok(State::Symbols(Match::NONE))
    }
}

fn copy_stored<S: Symbol>(
    left: &mut usize,
    bits: &mut BitReader<'_>,
    output: &mut [S],
    at: &mut usize,
) -> Result<(), Stop> {
    let (start, room) = (bits.bytes_read(), &mut output[*at..]);
    let input = &bits.input[start..];
    let len = input.len().min(room.len()).min(*left);
    room.iter_mut().zip(&input[..len]).for_each(|(symbol, &byte)| *symbol = S::of(byte));
    (*left, *at, *bits) =
        (*left - len, *at + len, BitReader::at_bit(bits.input, 8 * (start + len)));
    match *left {
        0 => Ok(()),
        _ if len == input.len() => Err(Stop::NeedsInput),
        _ => Err(Stop::NeedsRoom),
    }
}

#[inline(always)]
fn decode_symbols<S: Symbol>(
    codes: &Codes,
    pending: &mut Match,
    bits: &mut BitReader<'_>,
    output: &mut [S],
    at: &mut usize,
) -> Result<(), Stop> {
    copy_match(pending, output, at)?;
    // After an error, the careful loop goes over the same symbols, and stops exactly at the bad one.
    if let Some(stopped) = fast::decode(codes, bits, output, *at) {
        (*at, *pending) = stopped;
        copy_match(pending, output, at)?;
    }
    loop {
        let mut after = *bits;
        let next = next_symbol(codes, &mut after);
        if after.has_overrun() {
            return Err(Stop::NeedsInput);
        }
        match next.map_err(Stop::Corrupt)? {
            Next::Literal(byte) => {
                *output.get_mut(*at).ok_or(Stop::NeedsRoom)? = S::of(byte);
                (*bits, *at) = (after, *at + 1);
            }
            Next::Match(found) => {
                (*bits, *pending) = (after, found);
                copy_match(pending, output, at)?;
            }
            Next::EndOfBlock => {
                *bits = after;
                return Ok(());
            }
        }
    }
}

enum Next {
    Literal(u8),
    Match(Match),
    EndOfBlock,
}

/// Takes one symbol at a time, even from an entry that has two, so that none waits for more input.
#[inline(always)]
fn next_symbol(codes: &Codes, bits: &mut BitReader<'_>) -> Result<Next, &'static str> {
    bits.refill();
    let entry = codes.litlen.lookup(bits.buffer);
    if entry.is_special() {
        // A spare codeword has no length in its entry, and takes one bit.
        bits.consume(entry.bits().max(1));
        return if entry.ends_block() {
            Ok(Next::EndOfBlock)
        } else {
            Err("invalid literal/length code")
        };
    }
    if let ([byte, _], 1..) = entry.literals() {
        bits.consume(codes.literal_bits(byte));
        return Ok(Next::Literal(byte));
    }
    let length = entry.length(bits.take(entry.bits()) as u64);
    let entry = codes.distance.lookup(bits.buffer);
    let field = bits.take(entry.bits().max(1)) as u64;
    if entry.is_special() {
        return Err("invalid distance code");
    }
    Ok(Next::Match(Match { distance: entry.distance(field), length }))
}

/// Copies as much as fits, and leaves the rest in `pending`.
#[inline(always)]
fn copy_match<S: Symbol>(
    pending: &mut Match,
    output: &mut [S],
    at: &mut usize,
) -> Result<(), Stop> {
    let (distance, length) = (pending.distance, pending.length.min(output.len() - *at));
    if length > 0 {
        let start =
            at.checked_sub(distance).ok_or(Stop::Corrupt("invalid distance too far back"))?;
        let span = &mut output[start..*at + length];
        if distance >= length {
            span.copy_within(..length, distance);
        } else {
            (0..length).for_each(|index| span[distance + index] = span[index]);
        }
        (pending.length, *at) = (pending.length - length, *at + length);
    }
    if pending.length == 0 { Ok(()) } else { Err(Stop::NeedsRoom) }
}

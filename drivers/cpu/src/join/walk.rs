//! Finds the end of a Huffman-coded block.
//!
//! One walk is a chain of dependent loads that leaves the processor mostly
//! idle, so several lanes walk consecutive spans side by side. All but the first
//! start at a guess, but Huffman codes tend to fall back into step within a few
//! symbols. A lane's result counts only after the true walk has been shown to
//! meet it, for from that point on the two are the same walk.

use super::JoinError;
use super::bits::{peek, peek_within};
use super::tables::{Alphabet, STRIDES_PER_PEEK, Stop, Tables};

const LANES: usize = 6;
const ALL_LANES: u32 = (1 << LANES) - 1;
/// Shorter spans would spend most of their time on proving that lanes meet.
const MIN_SPAN_BITS: usize = 512 * 8;
/// Longer spans would waste more on the lanes beyond the end of the block.
const MAX_SPAN_BITS: usize = 3072 * 8;

/// A place in a block: all that the rest of a walk depends on.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Cursor {
    position: usize,
    alphabet: Alphabet,
}

impl Cursor {
    fn at_litlen(position: usize) -> Self {
        Self { position, alphabet: Alphabet::LitLen }
    }

    /// Moves over one symbol, or stays in front of one that stops the walk.
    #[inline(always)]
    fn step(&mut self, tables: &Tables, stream: &[u8]) -> Result<(), Stop> {
        let step = tables.single(self.alphabet, peek(stream, self.position))?;
        self.position += usize::from(step.skip);
        self.alphabet = step.next;
        Ok(())
    }
}

/// The position after the end-of-block symbol of the block whose symbols begin
/// at `start`. `expected_end` affects only the speed.
pub(super) fn block_end(
    tables: &Tables,
    stream: &[u8],
    start: usize,
    expected_end: usize,
) -> Result<usize, JoinError> {
    let stream_end = stream.len() * 8;
    let mut truth = Cursor::at_litlen(start);
    while truth.position < stream_end {
        // The further a block has outrun expectation, the longer it may yet be.
        let reach = match expected_end.checked_sub(truth.position) {
            Some(remaining) => remaining,
            None => (truth.position - expected_end) / 2,
        };
        let span = (reach / LANES)
            .clamp(MIN_SPAN_BITS, MAX_SPAN_BITS)
            .min((stream_end - truth.position).div_ceil(LANES));
        match advance(tables, stream, &mut truth, span) {
            Ok(()) => {}
            Err(Stop::EndOfBlock { code_bits }) => return Ok(truth.position + code_bits),
            Err(Stop::Invalid) => break,
        }
    }
    Err(JoinError::Malformed)
}

/// Moves `truth` on by at least one symbol and by about `LANES` spans at best.
fn advance(tables: &Tables, stream: &[u8], truth: &mut Cursor, span: usize) -> Result<(), Stop> {
    let mut starts = std::array::from_fn(|lane| Cursor::at_litlen(truth.position + lane * span));
    starts[0] = *truth;
    let ends = race(tables, stream, &starts, span);
    for (mut guess, end) in starts.into_iter().zip(ends) {
        let Some(end) = end else { break };
        // Replays the lane beside the true walk, always moving the one behind.
        while guess != *truth && guess.position < end.position {
            if guess.position < truth.position {
                if guess.step(tables, stream).is_err() {
                    break;
                }
            } else {
                truth.step(tables, stream)?;
            }
        }
        if guess == *truth {
            *truth = end;
        }
    }
    truth.step(tables, stream)
}

/// Walks each lane until it has covered `span` or stands in front of a stop, and
/// returns where that was. Lanes beyond one that stopped may be left unfinished.
fn race(
    tables: &Tables,
    stream: &[u8],
    starts: &[Cursor; LANES],
    span: usize,
) -> [Option<Cursor>; LANES] {
    let limits = starts.map(|start| start.position + span);
    let mut cursors = *starts;
    let mut ends = [None; LANES];
    let mut unfinished = ALL_LANES;
    while unfinished != 0 {
        let mut waiting = sprint(tables, stream, &mut cursors, &limits);
        while waiting != 0 {
            let lane = waiting.trailing_zeros() as usize;
            waiting &= waiting - 1;
            let cursor = &mut cursors[lane];
            if cursor.position >= limits[lane] {
                unfinished &= !(1 << lane);
            } else if cursor.step(tables, stream).is_err() {
                unfinished &= (1 << lane) - 1;
            } else {
                continue;
            }
            ends[lane] = Some(*cursor);
            // Repeating the span is cheaper than testing for idle lanes.
            *cursor = starts[lane];
        }
    }
    ends
}

/// Runs all lanes until some stall or reach their limit, and returns those as a
/// bit set; near the end of the stream, all of them. Every other lane has moved.
// Kept out of line so that the lanes get all the registers.
#[inline(never)]
fn sprint(
    tables: &Tables,
    stream: &[u8],
    cursors: &mut [Cursor; LANES],
    limits: &[usize; LANES],
) -> u32 {
    let mut lanes = *cursors;
    let waiting = 'run: loop {
        let mut bits = [0; LANES];
        for lane in 0..LANES {
            match peek_within(stream, lanes[lane].position) {
                Some(word) => bits[lane] = word,
                None => break 'run ALL_LANES,
            }
        }
        let mut skips = [0; LANES];
        for _ in 0..STRIDES_PER_PEEK {
            for lane in 0..LANES {
                let stride = tables.stride(lanes[lane].alphabet, bits[lane]);
                skips[lane] = usize::from(stride.skip);
                bits[lane] >>= skips[lane];
                lanes[lane].position += skips[lane];
                lanes[lane].alphabet = stride.next;
            }
        }
        let waits = |lane: usize| skips[lane] == 0 || lanes[lane].position >= limits[lane];
        if (0..LANES).any(waits) {
            break (0..LANES).fold(0, |set, lane| set | u32::from(waits(lane)) << lane);
        }
    };
    *cursors = lanes;
    waiting
}

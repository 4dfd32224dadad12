//! Checking the steps of a stream with a second decoder that follows it.
//!
//! The two codecs may consume input and produce output at different rates, so each check buffers
//! the bytes that one has processed and the other has not.

use super::decoder_setup;
use crate::{
    Outcome,
    comp::{Compression, Format, Setup, Task},
    driver::{Call, Compute, StreamState},
    verify::with_scratch,
};

/// The size of the scratch buffer into which an encoder's output is decoded, piece by piece.
const SCRATCH_LEN: usize = 128 << 10;
/// LEN and NLEN of an empty stored block.
const SYNC_MARKER: u32 = 0x0000_ffff;

/// A reference decoder that gets the same input as the device's decoder.
#[derive(Default)]
struct DecodeCheck {
    decoder: StreamState,
    /// Input that the device has taken, and the reference has not.
    backlog: Vec<u8>,
    /// How much input the reference has taken that the device has not.
    ahead: usize,
    /// Whether the reference has reached the end of the member.
    has_ended: bool,
}

/// A reference decoder that decodes the output of the device's encoder.
#[derive(Default)]
struct EncodeCheck {
    decoder: StreamState,
    /// Input that the encoder has taken, and that its output does not show yet.
    pending: Vec<u8>,
    /// The last four bytes of output, if there has been any.
    tail: Option<u32>,
    has_ended: bool,
}

pub(super) fn verify_decode_step(
    call: Call<'_, Compression>,
    outcome: &Outcome<Compression>,
    reference: &dyn Compute<Compression>,
) -> bool {
    let Some(Ok(check)) =
        call.stream.map(|state| state.get_or_create(|| Ok(DecodeCheck::default())))
    else {
        return false;
    };
    let output = &call.dst[..outcome.produced];
    // The spare byte shows whether the member has more output than the device gave.
    let room = output.len() + usize::from(outcome.detail.ended);
    with_scratch(room, |expected| {
        let (mut from_backlog, mut from_src, mut produced) = (0, check.ahead, 0);
        let mut may_end = false;
        while !check.has_ended && (produced < room || outcome.detail.may_end) {
            let has_backlog = from_backlog < check.backlog.len();
            let input = match has_backlog {
                true => &check.backlog[from_backlog..],
                false => call.src.get(from_src..).unwrap_or_default(),
            };
            let room = &mut expected[produced..];
            let Some(step) = decode(reference, call.setup, &mut check.decoder, input, room) else {
                return false;
            };
            *if has_backlog { &mut from_backlog } else { &mut from_src } += step.consumed;
            produced += step.produced;
            (check.has_ended, may_end) = (step.detail.ended, step.detail.may_end);
            if step.consumed == 0 && step.produced == 0 {
                break;
            }
        }
        check.backlog.drain(..from_backlog);
        check
            .backlog
            .extend_from_slice(call.src.get(from_src..outcome.consumed).unwrap_or_default());
        check.ahead = from_src.saturating_sub(outcome.consumed);
        let ends_agree = !outcome.detail.ended
            || (std::mem::take(&mut check.has_ended)
                && check.backlog.is_empty()
                && check.ahead == 0);
        expected[..produced] == *output && ends_agree && (may_end || !outcome.detail.may_end)
    })
}

pub(super) fn verify_encode_step(
    call: Call<'_, Compression>,
    outcome: &Outcome<Compression>,
    reference: &dyn Compute<Compression>,
) -> bool {
    let Some(Ok(check)) =
        call.stream.map(|state| state.get_or_create(|| Ok(EncodeCheck::default())))
    else {
        return false;
    };
    // In a stream, deflate data has no header and no trailer.
    let format = if call.setup.format.is_deflate() { Format::Deflate } else { call.setup.format };
    let setup = Setup { format, ..decoder_setup(call.setup) };
    check.pending.extend_from_slice(&call.src[..outcome.consumed]);
    for &byte in &call.dst[outcome.produced.saturating_sub(4)..outcome.produced] {
        check.tail = Some(check.tail.unwrap_or(0) << 8 | u32::from(byte));
    }
    // Another encoder may carry on after a flush, and the decoder cannot tell if the marker is cut short.
    let has_flushed =
        outcome.detail.ended && matches!(call.task, Task::SyncFlush | Task::FullFlush);
    if has_flushed
        && format == Format::Deflate
        && check.tail.is_some_and(|tail| tail != SYNC_MARKER)
    {
        return false;
    }
    with_scratch(SCRATCH_LEN, |room| {
        let (mut packed, mut plain) = (&call.dst[..outcome.produced], &check.pending[..]);
        // Only zstd may go on after an end, with a new frame.
        while !check.has_ended || (format == Format::Zstd && !packed.is_empty()) {
            let Some(step) = decode(reference, &setup, &mut check.decoder, packed, room) else {
                return false;
            };
            let Some(rest) = plain.strip_prefix(&room[..step.produced]) else { return false };
            (packed, plain, check.has_ended) = (&packed[step.consumed..], rest, step.detail.ended);
            if step.consumed == 0 && step.produced == 0 {
                break;
            }
        }
        let is_complete = plain.is_empty() && (check.has_ended || call.task != Task::Finish);
        check.pending.drain(..check.pending.len() - plain.len());
        packed.is_empty() && (is_complete || !outcome.detail.ended)
    })
}

fn decode(
    reference: &dyn Compute<Compression>,
    setup: &Setup,
    state: &mut StreamState,
    src: &[u8],
    dst: &mut [u8],
) -> Option<Outcome<Compression>> {
    reference.run(Call { setup, task: Task::Decode, src, dst, stream: Some(state) }).ok()
}

//! Checking the steps of a stream with a second decoder that follows it.
//!
//! Two codecs need not take input and give output at the same pace, so each check keeps what the one
//! has passed and the other has not.

use super::for_own_output;
use crate::{
    Outcome,
    comp::{Compression, Format, Setup, Task},
    driver::{Call, Compute, StreamState},
    verify::with_scratch,
};

/// The room in which an encoder's output is decoded, piece by piece.
const ROOM: usize = 128 << 10;

/// The reference's decoder, beside a device's.
#[derive(Default)]
struct DecodeCheck {
    decoder: StreamState,
    /// Input that the device has taken, and the reference has not.
    behind: Vec<u8>,
    /// How much input the reference has taken that the device has not.
    ahead: usize,
    /// Whether the reference has reached the end of the member.
    has_ended: bool,
}

/// The reference's decoder, behind a device's encoder.
#[derive(Default)]
struct EncodeCheck {
    decoder: StreamState,
    /// Input that the encoder has taken, and that its output does not show yet.
    pending: Vec<u8>,
    has_ended: bool,
}

pub(super) fn is_decoded_right(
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
        let (mut from_behind, mut from_src, mut produced) = (0, check.ahead, 0);
        let mut may_end = false;
        while !check.has_ended && (produced < room || outcome.detail.may_end) {
            let is_behind = from_behind < check.behind.len();
            let input = match is_behind {
                true => &check.behind[from_behind..],
                false => call.src.get(from_src..).unwrap_or_default(),
            };
            let room = &mut expected[produced..];
            let Some(step) = decode(reference, call.setup, &mut check.decoder, input, room) else {
                return false;
            };
            *if is_behind { &mut from_behind } else { &mut from_src } += step.consumed;
            produced += step.produced;
            (check.has_ended, may_end) = (step.detail.ended, step.detail.may_end);
            if step.consumed == 0 && step.produced == 0 {
                break;
            }
        }
        check.behind.drain(..from_behind);
        check
            .behind
            .extend_from_slice(call.src.get(from_src..outcome.consumed).unwrap_or_default());
        check.ahead = from_src.saturating_sub(outcome.consumed);
        let ends_alike = !outcome.detail.ended
            || (std::mem::take(&mut check.has_ended)
                && check.behind.is_empty()
                && check.ahead == 0);
        expected[..produced] == *output && ends_alike && (may_end || !outcome.detail.may_end)
    })
}

pub(super) fn is_encoded_right(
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
    let setup = Setup { format, ..for_own_output(call.setup) };
    check.pending.extend_from_slice(&call.src[..outcome.consumed]);
    with_scratch(ROOM, |room| {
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

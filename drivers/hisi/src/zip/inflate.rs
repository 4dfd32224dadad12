//! Decompressing: a member in one descriptor where that works, else piece by piece.

use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Format, HeaderParser, Task},
    driver::Call,
};

use super::{
    Next, Progress,
    descriptor::{MAX_LEN, Order, Reply, Shape, Span, State, Window},
    flow::{Flow, TOO_LITTLE_ROOM},
    held_bits,
};

/// The one descriptor that may decode all of `call`, if it is worth trying, and the header's length.
#[inline(always)]
pub(super) fn whole(format: Format, call: &mut Call<'_, Compression>) -> Option<(Order, Progress)> {
    let read = HeaderParser::measure(format, call.src).ok()?;
    if !(1..=MAX_LEN).contains(&(call.src.len() - read)) || call.dst.len() <= TOO_LITTLE_ROOM {
        return None;
    }
    let (src, dst) =
        (Span::of(call.src).part(read, MAX_LEN), Span::of(&raw mut *call.dst).part(0, MAX_LEN));
    let order = Order { format, window: Window::Kib32, src, dst, shape: Shape::Whole };
    Some((order, Progress { read, written: 0 }))
}

/// Takes in the reply to the last piece, if there was one, and goes on. A stream's step stops where
/// a member, its input or its room ends; a whole job goes through every member.
pub(super) fn advance(
    call: &mut Call<'_, Compression>,
    at: &mut Progress,
    flow: &mut Flow,
    reply: Option<&Reply>,
) -> Result<Next> {
    let (format, is_step) = (call.setup.format, call.task == Task::Decode);
    let pause = |at: &Progress, ended| Ok(Next::Done(Outcome::step(at.read, at.written, ended)));
    if let Some(reply) = reply {
        take_in(format, at, flow, reply)?;
    }
    let mut is_stuck = reply.is_some_and(|reply| reply.consumed == 0 && reply.produced == 0);
    loop {
        at.written += flow.deliver_spill(&mut call.dst[at.written..]);
        if !flow.inflation.spilled.is_empty() {
            return if is_step { pause(at, false) } else { Err(Error::output_full()) };
        }
        if !flow.inflation.has_ended {
            break;
        }
        flow.reset(format);
        is_stuck = false;
        if is_step {
            return pause(at, true);
        }
        if !format.has_next_member(&call.src[at.read..])? {
            return Ok(Next::Done(Outcome::new(call.src.len(), at.written)));
        }
    }
    at.read += flow.inflation.header.feed(&call.src[at.read..])?;
    let src = Span::of(call.src).part(at.read, MAX_LEN);
    let dst = Span::of(&raw mut *call.dst).part(at.written, MAX_LEN);
    if src.len == 0 && !flow.inflation.has_more {
        return if is_step { pause(at, false) } else { Err(Error::truncated()) };
    }
    if is_stuck {
        return Err(Error::new(ErrorKind::Unavailable, "the device made no progress"));
    }
    if is_step && dst.len <= TOO_LITTLE_ROOM && at.written > 0 {
        return pause(at, false);
    }
    flow.inflation.is_spilling = dst.len <= TOO_LITTLE_ROOM;
    Ok(Next::Send(flow.piece(format, src, (!flow.inflation.is_spilling).then_some(dst))))
}

fn take_in(format: Format, at: &mut Progress, flow: &mut Flow, reply: &Reply) -> Result<()> {
    if !reply.is_success() {
        return Err(reply.error(ErrorKind::Corrupt));
    }
    at.read += reply.consumed;
    if flow.inflation.is_spilling {
        flow.inflation.spilled = 0..reply.produced;
    } else {
        at.written += reply.produced;
    }
    flow.state = Some(reply.state);
    flow.inflation.has_ended = reply.ends_stream();
    flow.inflation.has_more =
        reply.consumed + reply.produced > 0 && holds_output(format, reply.state, flow);
    Ok(())
}

/// Whether a request without input would bring more.
fn holds_output(format: Format, state: State, flow: &mut Flow) -> bool {
    match state.word_15 & 15 {
        // The room ran out in the last block.
        1 => true,
        // The room ran out, perhaps in the middle of a match.
        2 => state.word_15 & 1 << 7 != 0 && state.words_28_29 & 0x7_ffff != 0,
        // Between blocks. With no trailer to push it through, a short last block waits inside.
        3 if format == Format::Deflate => flow
            .held_bits(state)
            .is_some_and(|bits| held_bits::end_the_stream(bits, state.word_15 >> 10 & 63)),
        _ => false,
    }
}

//! Decompressing: a member in one descriptor where that works, else piece by piece.

use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Format, HeaderParser, Task},
    driver::Call,
};

use super::{
    NextStep, Progress,
    descriptor::{CommandMode, MAX_LEN, Span, StreamWords, Window, ZipCommand, ZipCompletion},
    held_bits,
    stream_context::{SMALL_OUTPUT_LIMIT, StreamContext},
};

/// The one descriptor that may decode all of `call`, if it is worth trying, and the header's length.
#[inline(always)]
pub(super) fn stateless_command(
    format: Format,
    call: &mut Call<'_, Compression>,
) -> Option<(ZipCommand, Progress)> {
    let read = HeaderParser::measure(format, call.src).ok()?;
    if !(1..=MAX_LEN).contains(&(call.src.len() - read)) || call.dst.len() <= SMALL_OUTPUT_LIMIT {
        return None;
    }
    let (src, dst) =
        (Span::of(call.src).part(read, MAX_LEN), Span::of(&raw mut *call.dst).part(0, MAX_LEN));
    let command = ZipCommand { format, window: Window::Kib32, src, dst, mode: CommandMode::Whole };
    Some((command, Progress { read, written: 0 }))
}

/// Applies the last descriptor's completion, if there was one, and returns the job's next step. A
/// stream's step stops at the end of a member, of its input or of its destination; a whole job
/// decodes every member.
pub(super) fn advance(
    call: &mut Call<'_, Compression>,
    at: &mut Progress,
    context: &mut StreamContext,
    completion: Option<&ZipCompletion>,
) -> Result<NextStep> {
    let (format, is_step) = (call.setup.format, call.task == Task::Decode);
    let pause =
        |at: &Progress, ended| Ok(NextStep::Done(Outcome::step(at.read, at.written, ended)));
    if let Some(completion) = completion {
        apply_completion(format, at, context, completion)?;
    }
    let mut is_stuck =
        completion.is_some_and(|completion| completion.consumed == 0 && completion.produced == 0);
    loop {
        at.written += context.deliver_spill(&mut call.dst[at.written..]);
        if !context.inflate.spilled.is_empty() {
            return if is_step { pause(at, false) } else { Err(Error::output_full()) };
        }
        if !context.inflate.has_ended {
            break;
        }
        context.reset(format);
        is_stuck = false;
        if is_step {
            return pause(at, true);
        }
        if !format.has_next_member(&call.src[at.read..])? {
            return Ok(NextStep::Done(Outcome::new(call.src.len(), at.written)));
        }
    }
    at.read += context.inflate.header.feed(&call.src[at.read..])?;
    let src = Span::of(call.src).part(at.read, MAX_LEN);
    let dst = Span::of(&raw mut *call.dst).part(at.written, MAX_LEN);
    if src.len == 0 && !context.inflate.has_more {
        return if is_step { pause(at, false) } else { Err(Error::truncated()) };
    }
    if is_stuck {
        return Err(Error::new(ErrorKind::Unavailable, "the device made no progress"));
    }
    if is_step && dst.len <= SMALL_OUTPUT_LIMIT && at.written > 0 {
        return pause(at, false);
    }
    context.inflate.is_spilling = dst.len <= SMALL_OUTPUT_LIMIT;
    Ok(NextStep::Send(context.piece(format, src, (!context.inflate.is_spilling).then_some(dst))))
}

fn apply_completion(
    format: Format,
    at: &mut Progress,
    context: &mut StreamContext,
    completion: &ZipCompletion,
) -> Result<()> {
    if !completion.is_success() {
        return Err(completion.error(ErrorKind::Corrupt));
    }
    at.read += completion.consumed;
    if context.inflate.is_spilling {
        context.inflate.spilled = 0..completion.produced;
    } else {
        at.written += completion.produced;
    }
    context.state = Some(completion.state);
    context.inflate.has_ended = completion.ends_stream();
    context.inflate.has_more = completion.consumed + completion.produced > 0
        && has_pending_output(format, completion.state, context);
    Ok(())
}

/// Whether a request with no input would produce more output.
fn has_pending_output(format: Format, state: StreamWords, context: &mut StreamContext) -> bool {
    match state.word_15 & 15 {
        // The room ran out in the last block.
        1 => true,
        // The room ran out, perhaps in the middle of a match.
        2 => state.word_15 & 1 << 7 != 0 && state.words_28_29 & 0x7_ffff != 0,
        // Between blocks. Raw deflate has no trailer, so a short last block can stay in the
        // device's bit buffer.
        3 if format == Format::Deflate => context
            .held_bits(state)
            .is_some_and(|bits| held_bits::reach_end_of_stream(bits, state.word_15 >> 10 & 63)),
        _ => false,
    }
}

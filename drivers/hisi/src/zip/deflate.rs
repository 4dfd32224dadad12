//! Compressing: in one descriptor where that fits, else piece by piece.
//!
//! The vendor's zlib gives the device only whole 32-bit words in a piece that does not end its
//! stream. So do we, and the last 1 to 3 bytes of a job become a stored block.

use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Format, Setup, Task},
    driver::Call,
};
use zlib_rs::{adler32::adler32, crc32::crc32};

use super::{
    NextStep, Progress, ZipVariant,
    descriptor::{CommandMode, MAX_LEN, Span, Window, ZipCommand, ZipCompletion},
    stream_context::{SMALL_OUTPUT_LIMIT, StreamContext},
};
use crate::qm;

/// The largest input whose output is sure to fit one descriptor's maximum output length.
pub(super) const MAX_INPUT: usize = 7 << 20;

/// An empty, final block in fixed codes.
const LAST_BLOCK: [u8; 2] = [0x03, 0x00];
const EMPTY_STORED_BLOCK: [u8; 5] = [0, 0, 0, 0xff, 0xff];
/// The most that follows the device's last piece: a stored block of 3 bytes, and an empty one.
const MAX_TAIL_LEN: usize = 2 * EMPTY_STORED_BLOCK.len() + 3;

pub(super) const INPUT_LEFT_OVER: Error = qm::device_error("the device left input over");

#[inline(always)]
pub(super) fn write_header(format: Format, window: Window, dst: &mut [u8]) -> Result<usize> {
    match format {
        Format::Gzip => put(dst, &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3]),
        Format::Zlib => put(dst, &window.zlib_header()),
        _ => Ok(0),
    }
}

#[inline(always)]
fn put(dst: &mut [u8], bytes: &[u8]) -> Result<usize> {
    let Some(room) = dst.get_mut(..bytes.len()) else { return Err(Error::output_full()) };
    room.copy_from_slice(bytes);
    Ok(bytes.len())
}

#[inline(always)]
fn fits_one_descriptor(variant: ZipVariant, format: Format, src: &[u8]) -> bool {
    (1..=MAX_INPUT).contains(&src.len()) && variant.offers(format)
}

/// The one descriptor that compresses all of `call`, if one can, and the header's length.
#[inline(always)]
pub(super) fn stateless_command(
    variant: ZipVariant,
    format: Format,
    call: &mut Call<'_, Compression>,
) -> Option<(ZipCommand, Progress)> {
    if !fits_one_descriptor(variant, format, call.src) {
        return None;
    }
    let window = Window::of(call.setup);
    let written = write_header(format, window, call.dst).ok()?;
    let dst = Span::of(&raw mut *call.dst).part(written, MAX_LEN);
    (dst.len > SMALL_OUTPUT_LIMIT).then_some((
        ZipCommand { format, window, src: Span::of(call.src), dst, mode: CommandMode::Whole },
        Progress { read: 0, written },
    ))
}

/// Applies the last descriptor's completion, if there was one, and returns the job's next step.
pub(super) fn advance(
    variant: ZipVariant,
    call: &mut Call<'_, Compression>,
    at: &mut Progress,
    context: &mut StreamContext,
    completion: Option<&ZipCompletion>,
) -> Result<NextStep> {
    let Setup { format, .. } = *call.setup;
    let window = Window::of(call.setup);
    if let Some(completion) = completion.filter(|completion| !completion.is_success()) {
        return Err(completion.error(ErrorKind::Unavailable));
    }
    if call.task == Task::Compress {
        if completion.is_none() {
            at.written = write_header(format, window, call.dst)?;
        }
        if fits_one_descriptor(variant, format, call.src) {
            return compress_via_spill_area(call, at.written, context, completion);
        }
    }
    if let Some(completion) = completion {
        apply_completion(at, context, completion)?;
    }
    let words = call.src.len() & !3;
    let dst = Span::of(&raw mut *call.dst).part(at.written, MAX_LEN);
    let needed = if at.read < words { SMALL_OUTPUT_LIMIT } else { MAX_TAIL_LEN };
    if is_step(call.task) && dst.len <= needed && at.read > 0 {
        context.history().extend(&call.src[..at.read]);
        return Ok(NextStep::Done(Outcome::step(at.read, at.written, false)));
    }
    if at.read == words {
        return finish(call, at.written, context).map(NextStep::Done);
    }
    if dst.len <= SMALL_OUTPUT_LIMIT {
        return Err(Error::output_full());
    }
    // The device needs an output buffer of 9/8 of the input's length.
    let len = MAX_INPUT.min((dst.len * 8 / 9) & !3).min(words - at.read);
    let mut piece = (Span::of(call.src).part(at.read, len), dst);
    if is_step(call.task) && context.state.is_none() {
        piece = context.history().start_replay(window).unwrap_or(piece);
    }
    let unsupported = Error::new(ErrorKind::Unsupported, "the device lacks this format");
    let device_format = variant.device_format(format).ok_or(unsupported)?;
    Ok(NextStep::Send(ZipCommand {
        window,
        ..context.piece(device_format, piece.0, Some(piece.1))
    }))
}

fn is_step(task: Task) -> bool {
    !matches!(task, Task::Compress | Task::Chunk)
}

/// The device does not respect a very small output length, so it writes to the spill area, and the
/// output is copied to the destination if it fits.
fn compress_via_spill_area(
    call: &mut Call<'_, Compression>,
    written: usize,
    context: &mut StreamContext,
    completion: Option<&ZipCompletion>,
) -> Result<NextStep> {
    let Some(completion) = completion else {
        let command = context.piece(call.setup.format, Span::of(call.src), None);
        let window = Window::of(call.setup);
        return Ok(NextStep::Send(ZipCommand { window, mode: CommandMode::Whole, ..command }));
    };
    if completion.consumed < call.src.len() {
        return Err(INPUT_LEFT_OVER);
    }
    let len = put(&mut call.dst[written..], &context.spill_area()[..completion.produced])?;
    Ok(NextStep::Done(Outcome::new(call.src.len(), written + len)))
}

fn apply_completion(
    at: &mut Progress,
    context: &mut StreamContext,
    completion: &ZipCompletion,
) -> Result<()> {
    context.state = Some(completion.state);
    match context.history.as_mut().and_then(|history| history.end_replay()) {
        Some(len) if completion.consumed < len => return Err(INPUT_LEFT_OVER),
        Some(_) => {}
        None if completion.consumed == 0 => {
            return Err(qm::device_error("the device took no input"));
        }
        None if !completion.consumed.is_multiple_of(4) => return Err(INPUT_LEFT_OVER),
        None => {
            (at.read, at.written) =
                (at.read + completion.consumed, at.written + completion.produced)
        }
    }
    Ok(())
}

/// Every piece ends on a byte boundary, so the last bytes and the stream's end are simply appended.
fn finish(
    call: &mut Call<'_, Compression>,
    mut written: usize,
    context: &mut StreamContext,
) -> Result<Outcome<Compression>> {
    let (format, task, len) = (call.setup.format, call.task, call.src.len());
    let tail = &call.src[len & !3..];
    let so_far = context.state.map(|state| state.checksum(format));
    let checksum = match format {
        Format::Gzip => crc32(so_far.unwrap_or(0), tail),
        Format::Zlib => adler32(so_far.unwrap_or(1), tail),
        _ => 0,
    };
    let mut append = |bytes: &[u8]| put(&mut call.dst[written..], bytes).map(|len| written += len);
    let is_final = matches!(task, Task::Compress | Task::Finish);
    if !tail.is_empty() {
        append(&[is_final.into(), tail.len() as u8, 0, !(tail.len() as u8), 0xff])?;
        append(tail)?;
    }
    match is_final {
        true if tail.is_empty() => append(&LAST_BLOCK)?,
        false if len == 0 || !tail.is_empty() => append(&EMPTY_STORED_BLOCK)?,
        _ => {}
    }
    match (task, format) {
        (Task::Chunk, _) => return Ok(Outcome::chunk(len, written, checksum)),
        (Task::Compress, Format::Gzip) => {
            append(&(u64::from(checksum) | (len as u64) << 32).to_le_bytes())?;
        }
        (Task::Compress, Format::Zlib) => append(&checksum.to_be_bytes())?,
        (Task::Compress, _) => {}
        _ => {
            end_step(call, context);
            return Ok(Outcome::step(len, written, task != Task::Encode));
        }
    }
    Ok(Outcome::new(len, written))
}

fn end_step(call: &Call<'_, Compression>, context: &mut StreamContext) {
    let clears_history = matches!(call.task, Task::FullFlush | Task::Finish);
    // The device has not seen the stored bytes, so its distances would be wrong from here on.
    if clears_history || !call.src.len().is_multiple_of(4) {
        context.reset(call.setup.format);
    }
    match clears_history {
        true => context.history = None,
        false => context.history().extend(call.src),
    }
}

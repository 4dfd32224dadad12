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
    Dialect, Next, Progress,
    descriptor::{MAX_LEN, Order, Reply, Shape, Span, Window},
    flow::{Flow, TOO_LITTLE_ROOM},
};
use crate::qm;

/// The most input whose output surely fits one descriptor's room.
pub(super) const MAX_INPUT: usize = 7 << 20;

/// An empty, final block in fixed codes.
const LAST_BLOCK: [u8; 2] = [0x03, 0x00];
const EMPTY_STORED_BLOCK: [u8; 5] = [0, 0, 0, 0xff, 0xff];
/// The most that follows the device's last piece: a stored block of 3 bytes, and an empty one.
const LONGEST_END: usize = 2 * EMPTY_STORED_BLOCK.len() + 3;

pub(super) const INPUT_LEFT_OVER: Error = qm::broken("the device left input over");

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
fn fits_one_descriptor(dialect: Dialect, format: Format, src: &[u8]) -> bool {
    (1..=MAX_INPUT).contains(&src.len()) && dialect.offers(format)
}

/// The one descriptor that compresses all of `call`, if one can, and the header's length.
#[inline(always)]
pub(super) fn whole(
    dialect: Dialect,
    format: Format,
    call: &mut Call<'_, Compression>,
) -> Option<(Order, Progress)> {
    if !fits_one_descriptor(dialect, format, call.src) {
        return None;
    }
    let window = Window::of(call.setup);
    let written = write_header(format, window, call.dst).ok()?;
    let dst = Span::of(&raw mut *call.dst).part(written, MAX_LEN);
    (dst.len > TOO_LITTLE_ROOM).then_some((
        Order { format, window, src: Span::of(call.src), dst, shape: Shape::Whole },
        Progress { read: 0, written },
    ))
}

/// Takes in the reply to the last descriptor, if there was one, and goes on.
pub(super) fn advance(
    dialect: Dialect,
    call: &mut Call<'_, Compression>,
    at: &mut Progress,
    flow: &mut Flow,
    reply: Option<&Reply>,
) -> Result<Next> {
    let Setup { format, .. } = *call.setup;
    let window = Window::of(call.setup);
    if let Some(reply) = reply.filter(|reply| !reply.is_success()) {
        return Err(reply.error(ErrorKind::Unavailable));
    }
    if call.task == Task::Compress {
        if reply.is_none() {
            at.written = write_header(format, window, call.dst)?;
        }
        if fits_one_descriptor(dialect, format, call.src) {
            return through_spill_area(call, at.written, flow, reply);
        }
    }
    if let Some(reply) = reply {
        take_in(at, flow, reply)?;
    }
    let words = call.src.len() & !3;
    let dst = Span::of(&raw mut *call.dst).part(at.written, MAX_LEN);
    let needed = if at.read < words { TOO_LITTLE_ROOM } else { LONGEST_END };
    if is_step(call.task) && dst.len <= needed && at.read > 0 {
        flow.history().extend(&call.src[..at.read]);
        return Ok(Next::Done(Outcome::step(at.read, at.written, false)));
    }
    if at.read == words {
        return finish(call, at.written, flow).map(Next::Done);
    }
    if dst.len <= TOO_LITTLE_ROOM {
        return Err(Error::output_full());
    }
    // The device wants room for 9/8 of a piece.
    let len = MAX_INPUT.min((dst.len * 8 / 9) & !3).min(words - at.read);
    let mut piece = (Span::of(call.src).part(at.read, len), dst);
    if is_step(call.task) && flow.state.is_none() {
        piece = flow.history().start_replay(window).unwrap_or(piece);
    }
    let unsupported = Error::new(ErrorKind::Unsupported, "the device lacks this format");
    let carrier = dialect.carrier(format).ok_or(unsupported)?;
    Ok(Next::Send(Order { window, ..flow.piece(carrier, piece.0, Some(piece.1)) }))
}

fn is_step(task: Task) -> bool {
    !matches!(task, Task::Compress | Task::Chunk)
}

/// The device ignores a very small room, so it gets the spill area, and we see whether that fits.
fn through_spill_area(
    call: &mut Call<'_, Compression>,
    written: usize,
    flow: &mut Flow,
    reply: Option<&Reply>,
) -> Result<Next> {
    let Some(reply) = reply else {
        let order = flow.piece(call.setup.format, Span::of(call.src), None);
        let window = Window::of(call.setup);
        return Ok(Next::Send(Order { window, shape: Shape::Whole, ..order }));
    };
    if reply.consumed < call.src.len() {
        return Err(INPUT_LEFT_OVER);
    }
    let len = put(&mut call.dst[written..], &flow.spill_area()[..reply.produced])?;
    Ok(Next::Done(Outcome::new(call.src.len(), written + len)))
}

fn take_in(at: &mut Progress, flow: &mut Flow, reply: &Reply) -> Result<()> {
    flow.state = Some(reply.state);
    match flow.history.as_mut().and_then(|history| history.end_replay()) {
        Some(len) if reply.consumed < len => return Err(INPUT_LEFT_OVER),
        Some(_) => {}
        None if reply.consumed == 0 => return Err(qm::broken("the device took no input")),
        None if !reply.consumed.is_multiple_of(4) => return Err(INPUT_LEFT_OVER),
        None => (at.read, at.written) = (at.read + reply.consumed, at.written + reply.produced),
    }
    Ok(())
}

/// Every piece ends on a byte boundary, so the last bytes and the stream's end are simply appended.
fn finish(
    call: &mut Call<'_, Compression>,
    mut written: usize,
    flow: &mut Flow,
) -> Result<Outcome<Compression>> {
    let (format, task, len) = (call.setup.format, call.task, call.src.len());
    let tail = &call.src[len & !3..];
    let so_far = flow.state.map(|state| state.checksum(format));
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
            end_step(call, flow);
            return Ok(Outcome::step(len, written, task != Task::Encode));
        }
    }
    Ok(Outcome::new(len, written))
}

fn end_step(call: &Call<'_, Compression>, flow: &mut Flow) {
    let forgets = matches!(call.task, Task::FullFlush | Task::Finish);
    // The device has not seen the stored bytes, so its distances would be wrong from here on.
    if forgets || !call.src.len().is_multiple_of(4) {
        flow.reset(call.setup.format);
    }
    match forgets {
        true => flow.history = None,
        false => flow.history().extend(call.src),
    }
}

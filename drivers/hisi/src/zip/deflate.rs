//! Compressing: in one descriptor where that fits, else piece by piece.

use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Format, Task},
    driver::Call,
};

use super::{
    Dialect, Next, Progress,
    descriptor::{MAX_LEN, Order, Reply, Shape, Span},
    flow::{Flow, TOO_LITTLE_ROOM},
};
use crate::qm;

/// The most input whose output surely fits one descriptor's room.
pub(super) const MAX_INPUT: usize = 7 << 20;

/// An empty, final block in fixed codes.
const LAST_BLOCK: [u8; 2] = [0x03, 0x00];
const EMPTY_STORED_BLOCK: [u8; 5] = [0, 0, 0, 0xff, 0xff];

#[inline(always)]
pub(super) fn write_header(format: Format, dst: &mut [u8]) -> Result<usize> {
    match format {
        Format::Gzip => put(dst, &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3]),
        Format::Zlib => put(dst, &[0x78, 0x9c]),
        _ => Ok(0),
    }
}

#[inline(always)]
fn put(dst: &mut [u8], bytes: &[u8]) -> Result<usize> {
    let Some(room) = dst.get_mut(..bytes.len()) else { return Err(Error::output_full()) };
    room.copy_from_slice(bytes);
    Ok(bytes.len())
}

/// The one descriptor that compresses all of `call`, if one can, and the header's length.
#[inline(always)]
pub(super) fn whole(
    dialect: Dialect,
    format: Format,
    call: &mut Call<'_, Compression>,
) -> Option<(Order, Progress)> {
    if !(1..=MAX_INPUT).contains(&call.src.len()) || !dialect.offers(format) {
        return None;
    }
    let written = write_header(format, call.dst).ok()?;
    let dst = Span::of(&raw mut *call.dst).part(written, MAX_LEN);
    (dst.len > 0).then_some((
        Order { format, src: Span::of(call.src), dst, shape: Shape::Whole },
        Progress { read: 0, written },
    ))
}

/// Takes in the reply to the last piece, if there was one, and goes on.
pub(super) fn advance(
    dialect: Dialect,
    call: &mut Call<'_, Compression>,
    at: &mut Progress,
    flow: &mut Flow,
    reply: Option<&Reply>,
) -> Result<Next> {
    let format = call.setup.format;
    match reply {
        None if call.task == Task::Compress => at.written = write_header(format, call.dst)?,
        None => {}
        Some(reply) if !reply.is_success() => return Err(reply.error(ErrorKind::Unavailable)),
        Some(reply) if reply.consumed == 0 => return Err(qm::broken("the device took no input")),
        Some(reply) => {
            at.read += reply.consumed;
            at.written += reply.produced;
            flow.state = Some(reply.state);
        }
    }
    if at.read == call.src.len() {
        return finish(call, at.written, flow).map(Next::Done);
    }
    let dst = Span::of(&raw mut *call.dst).part(at.written, MAX_LEN);
    if dst.len <= TOO_LITTLE_ROOM {
        return Err(Error::output_full());
    }
    // The device wants room for 9/8 of a piece.
    let src = Span::of(call.src).part(at.read, MAX_INPUT.min((dst.len * 8 / 9) & !3));
    let unsupported = Error::new(ErrorKind::Unsupported, "the device lacks this format");
    Ok(Next::Send(flow.piece(dialect.carrier(format).ok_or(unsupported)?, src, Some(dst))))
}

/// Every piece ends on a byte boundary, so the stream's end is simply appended.
fn finish(
    call: &mut Call<'_, Compression>,
    mut written: usize,
    flow: &Flow,
) -> Result<Outcome<Compression>> {
    let (format, len) = (call.setup.format, call.src.len());
    let checksum =
        flow.state.map_or(u32::from(format == Format::Zlib), |state| state.checksum(format));
    let mut append = |bytes: &[u8]| put(&mut call.dst[written..], bytes).map(|len| written += len);
    if call.task == Task::Chunk {
        if len == 0 {
            append(&EMPTY_STORED_BLOCK)?;
        }
        return Ok(Outcome::chunk(len, written, checksum));
    }
    append(&LAST_BLOCK)?;
    match format {
        Format::Gzip => append(&(u64::from(checksum) | (len as u64) << 32).to_le_bytes())?,
        Format::Zlib => append(&checksum.to_be_bytes())?,
        _ => {}
    }
    Ok(Outcome::new(len, written))
}

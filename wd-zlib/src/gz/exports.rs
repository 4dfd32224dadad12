//! The `gz*` functions. `link/shim.c` has the two that format text.
//!
//! A `gzFile` is null or comes from `gzopen`, and one thread uses it at a time, so it arrives as a reference.

use std::{
    ffi::{CStr, c_char, c_int, c_uint},
    fs::File,
    io::{Seek, SeekFrom},
    os::fd::{FromRawFd, IntoRawFd},
    ptr,
};

use libz_rs_sys::{Z_BUF_ERROR, Z_ERRNO, Z_FINISH, Z_NO_FLUSH, Z_OK, Z_STREAM_ERROR};

use super::{Failure, GzFile, Reader, Side, Writer, mode::Mode};
use crate::{input, one_shot::export, output};

type Handle<'a> = Option<&'a mut GzFile>;

/// # Safety
/// `text` is null, or ends with a zero.
unsafe fn bytes_of<'a>(text: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_bytes())
}

/// # Safety
/// `fd` is negative, or the caller gives it up.
unsafe fn open(fd: c_int, path: Vec<u8>, mode: &Mode) -> Option<Box<GzFile>> {
    // SAFETY: the caller's promise.
    let mut file = (fd >= 0).then(|| unsafe { File::from_raw_fd(fd) })?;
    if mode.appends() {
        // Only `gzoffset` needs it, and a pipe has none.
        let _ = file.seek(SeekFrom::End(0));
    }
    let side = match mode.reads() {
        true => Side::Reading(Box::new(Reader::new(file))),
        false => Side::Writing(Box::new(Writer::new(file, mode))),
    };
    Some(Box::new(GzFile::new(path, side)))
}

export!(gzopen, gzopen64, (path: *const c_char, mode: *const c_char) -> Option<Box<GzFile>> {
    // SAFETY: both are null or strings, and the descriptor is new.
    unsafe {
        let (name, mode) = (bytes_of(path)?, Mode::parse(bytes_of(mode)?)?);
        open(libc::open(path, mode.flags, 0o666), name.to_vec(), &mode)
    }
});

#[unsafe(no_mangle)]
unsafe extern "C" fn gzdopen(fd: c_int, mode: *const c_char) -> Option<Box<GzFile>> {
    // SAFETY: `mode` is null or a string, and `gzclose` is documented to close the descriptor.
    unsafe { open(fd, format!("<fd:{fd}>").into(), &Mode::parse(bytes_of(mode)?)?) }
}

#[unsafe(no_mangle)]
extern "C" fn gzclose(file: Option<Box<GzFile>>) -> c_int {
    let Some(mut file) = file else { return Z_STREAM_ERROR };
    // A call that was refused has lost nothing.
    file.error.take_if(|(code, _)| *code == Z_STREAM_ERROR);
    // After a failed write some data is missing, so the file gets no trailer, and reads as truncated.
    file.write(|writer| writer.flush(Z_FINISH).map(|()| 0));
    let (code, descriptor) = match (file.code(), file.side) {
        (code, Side::Reading(reader)) => {
            (if code == Z_BUF_ERROR { code } else { Z_OK }, reader.source.file)
        }
        (code, Side::Writing(writer)) => (code, writer.file),
    };
    // SAFETY: the descriptor is ours. Dropping the file would hide the error.
    if unsafe { libc::close(descriptor.into_raw_fd()) } == 0 { code } else { Z_ERRNO }
}

/// Closes `file` only if it is on the side that the caller says.
fn close_side(file: Option<Box<GzFile>>, reads: bool) -> c_int {
    if file.as_ref().is_some_and(|file| matches!(file.side, Side::Reading(_)) == reads) {
        return gzclose(file);
    }
    std::mem::forget(file);
    Z_STREAM_ERROR
}

#[unsafe(no_mangle)]
extern "C" fn gzclose_r(file: Option<Box<GzFile>>) -> c_int {
    close_side(file, true)
}

#[unsafe(no_mangle)]
extern "C" fn gzclose_w(file: Option<Box<GzFile>>) -> c_int {
    close_side(file, false)
}

/// The buffers are as long as helps, and nothing is limited by them, so the size does not matter.
#[unsafe(no_mangle)]
extern "C" fn gzbuffer(file: Handle<'_>, size: c_uint) -> c_int {
    if file.is_some_and(|file| !file.is_used) && size.checked_mul(2).is_some() { 0 } else { -1 }
}

/// The length of `count` items, unless that is more than `most`.
fn checked_len(file: &mut GzFile, size: usize, count: usize, most: usize) -> Option<usize> {
    let len = size.checked_mul(count).filter(|&len| len <= most);
    if len.is_none() && !file.has_failed() {
        file.fail(Failure(Z_STREAM_ERROR, "the request is too long for its result".into()));
    }
    len
}

/// # Safety
/// `dst` has room for the items.
unsafe fn read(
    file: Handle<'_>,
    dst: *mut u8,
    size: usize,
    count: usize,
    most: usize,
) -> Option<usize> {
    let file = file?;
    // SAFETY: the caller's promise.
    let dst = unsafe { output(dst, checked_len(file, size, count, most)?) }?;
    Some(file.read(|reader, cursor| reader.read(cursor, dst))? / size.max(1))
}

/// # Safety
/// `src` holds the items.
unsafe fn write(
    file: Handle<'_>,
    src: *const u8,
    size: usize,
    count: usize,
    most: usize,
) -> Option<usize> {
    let file = file?;
    // SAFETY: the caller's promise.
    let src = unsafe { input(src, checked_len(file, size, count, most)?) }?;
    Some(file.write(|writer| writer.write(src))? / size.max(1))
}

const MAX_INT: usize = c_int::MAX as usize;

#[unsafe(no_mangle)]
unsafe extern "C" fn gzread(file: Handle<'_>, dst: *mut u8, len: c_uint) -> c_int {
    // SAFETY: the same contract.
    unsafe { read(file, dst, 1, len as usize, MAX_INT) }.map_or(-1, |len| len as c_int)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gzfread(dst: *mut u8, size: usize, count: usize, file: Handle<'_>) -> usize {
    // SAFETY: the same contract.
    unsafe { read(file, dst, size, count, usize::MAX) }.unwrap_or(0)
}

export!(gzgetc, gzgetc_, (file: Handle<'_>) -> c_int {
    let mut byte = [0];
    let len = file.and_then(|file| file.read(|reader, cursor| reader.read(cursor, &mut byte)));
    if len == Some(1) { byte[0].into() } else { -1 }
});

#[unsafe(no_mangle)]
extern "C" fn gzungetc(byte: c_int, file: Handle<'_>) -> c_int {
    let push_back = |reader: &mut Reader, cursor: &mut _| {
        if byte >= 0 {
            reader.push_back(cursor, byte as u8);
        }
        Ok(byte.max(-1))
    };
    file.and_then(|file| file.read(push_back)).unwrap_or(-1)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gzgets(file: Handle<'_>, dst: *mut u8, len: c_int) -> *mut u8 {
    // SAFETY: `dst` is null, or has room for `len` bytes.
    let room = unsafe { output(dst, len.max(0) as usize) }.filter(|room| !room.is_empty());
    let line = file.zip(room).and_then(|(file, room)| {
        let most = room.len() - 1;
        let len = file.read(|reader, cursor| reader.read_line(cursor, &mut room[..most]))?;
        (len > 0).then(|| room[len] = 0)
    });
    line.map_or(ptr::null_mut(), |()| dst)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gzwrite(file: Handle<'_>, src: *const u8, len: c_uint) -> c_int {
    // SAFETY: the same contract.
    unsafe { write(file, src, 1, len as usize, MAX_INT) }.unwrap_or(0) as c_int
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gzfwrite(
    src: *const u8,
    size: usize,
    count: usize,
    file: Handle<'_>,
) -> usize {
    // SAFETY: the same contract.
    unsafe { write(file, src, size, count, usize::MAX) }.unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn gzputc(file: Handle<'_>, byte: c_int) -> c_int {
    file.and_then(|file| file.write(|writer| writer.write(&[byte as u8])))
        .map_or(-1, |_| byte & 0xff)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gzputs(file: Handle<'_>, text: *const c_char) -> c_int {
    // SAFETY: `text` is null or a string.
    let len = unsafe {
        bytes_of(text).and_then(|text| write(file, text.as_ptr(), 1, text.len(), MAX_INT))
    };
    len.map_or(-1, |len| len as c_int)
}

/// zlib's result for a call that writes: `work`'s own, or the error that it met.
fn write_status(file: Handle<'_>, work: impl FnOnce(&mut Writer) -> super::Result<usize>) -> c_int {
    let Some(file) = file.filter(|file| file.error.is_none()) else { return Z_STREAM_ERROR };
    match file.write(work) {
        Some(len) => len as c_int,
        None if file.error.is_some() => file.code(),
        None => Z_STREAM_ERROR,
    }
}

/// The end of `gzprintf`.
#[unsafe(no_mangle)]
unsafe extern "C" fn wd_zlib_print(file: Handle<'_>, text: *const u8, len: c_int) -> c_int {
    // SAFETY: the shim passes what `vasprintf` made.
    let text = unsafe { input(text, len as usize) }.unwrap_or_default();
    write_status(file, |writer| writer.write(text))
}

#[unsafe(no_mangle)]
extern "C" fn gzflush(file: Handle<'_>, flush: c_int) -> c_int {
    let file = file.filter(|_| (Z_NO_FLUSH..=Z_FINISH).contains(&flush));
    write_status(file, |writer| writer.flush(flush).map(|()| 0))
}

#[unsafe(no_mangle)]
extern "C" fn gzsetparams(file: Handle<'_>, level: c_int, strategy: c_int) -> c_int {
    let mut is_valid = false;
    let code = write_status(file, |writer| {
        is_valid = !writer.is_transparent && writer.set_params(level, strategy)?;
        Ok(0)
    });
    if code == Z_OK && !is_valid { Z_STREAM_ERROR } else { code }
}

export!(gzseek, gzseek64, (file: Handle<'_>, offset: i64, whence: c_int) -> i64 {
    let seek = |file: &mut GzFile| match whence {
        libc::SEEK_SET => file.seek(offset),
        libc::SEEK_CUR => file.seek(file.tell().checked_add(offset)?),
        _ => None,
    };
    file.and_then(seek).unwrap_or(-1)
});

#[unsafe(no_mangle)]
extern "C" fn gzrewind(file: Handle<'_>) -> c_int {
    let Some(file) = file.filter(|file| !file.has_failed()) else { return -1 };
    let Side::Reading(reader) = &mut file.side else { return -1 };
    if reader.move_towards(&mut file.cursor, 0).is_err() {
        return -1;
    }
    (file.error, file.skip) = (None, 0);
    0
}

export!(gztell, gztell64, (file: Handle<'_>) -> i64 {
    file.map_or(-1, |file| file.tell())
});

export!(gzoffset, gzoffset64, (file: Handle<'_>) -> i64 {
    let offset = file.and_then(|file| match &mut file.side {
        Side::Reading(reader) => reader.source.offset().ok(),
        Side::Writing(writer) => writer.file.stream_position().ok(),
    });
    offset.map_or(-1, |offset| offset as i64)
});

#[unsafe(no_mangle)]
extern "C" fn gzeof(file: Handle<'_>) -> c_int {
    matches!(file, Some(GzFile { side: Side::Reading(reader), .. }) if reader.is_past_end).into()
}

#[unsafe(no_mangle)]
extern "C" fn gzdirect(file: Handle<'_>) -> c_int {
    let Some(file) = file else { return 0 };
    let result = match &mut file.side {
        Side::Reading(reader) => reader.source.is_plain(),
        Side::Writing(writer) => Ok(writer.is_transparent),
    };
    result.map_err(|failure| file.fail(failure)).unwrap_or(true).into()
}

#[unsafe(no_mangle)]
extern "C" fn gzerror(file: Handle<'_>, code: Option<&mut c_int>) -> *const c_char {
    let Some(file) = file else { return ptr::null() };
    code.into_iter().for_each(|code| *code = file.code());
    file.error.as_ref().map_or(c"".as_ptr(), |(_, message)| message.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn gzclearerr(file: Handle<'_>) {
    let Some(file) = file else { return };
    if let Side::Reading(reader) = &mut file.side {
        (reader.source.is_at_end, reader.is_past_end) = (false, false);
    }
    file.error = None;
}

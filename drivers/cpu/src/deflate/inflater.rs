//! libdeflate's decompressor. `libdeflater` hides how much input a member took, which is needed
//! to find the next one.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use libdeflate_sys as sys;
use wd_core::{
    Error, ErrorKind, Result,
    comp::{Format, HeaderParser},
};

use super::leniency;

pub(crate) struct Inflater(NonNull<sys::libdeflate_decompressor>);

impl Inflater {
    pub(crate) fn new() -> Result<Self> {
        // SAFETY: takes no arguments; null is handled below.
        let state = unsafe { sys::libdeflate_alloc_decompressor() };
        NonNull::new(state).map(Self).ok_or(Error::new(ErrorKind::Limit, "out of memory"))
    }

    /// Whether the member at the start of `src` may be given to [`member`](Self::member). The
    /// others are for zlib-rs.
    #[inline(always)]
    pub(crate) fn takes(format: Format, src: &[u8]) -> bool {
        if format == Format::Deflate {
            return leniency::is_strict(src);
        }
        // This checks a header's own checksum too, which libdeflate passes over.
        HeaderParser::measure(format, src).is_ok_and(|len| leniency::begins_strictly(&src[len..]))
    }

    /// The same for bare blocks from the middle of a stream in `format`.
    pub(crate) fn takes_chunk(format: Format, src: &[u8]) -> bool {
        format != Format::Deflate && leniency::begins_strictly(src)
    }

    /// Decodes the member at the start of `src`. Returns the bytes read and written.
    #[inline]
    pub(crate) fn member(
        &mut self,
        format: Format,
        src: &[u8],
        dst: &mut [u8],
    ) -> Option<(usize, usize)> {
        let decompress = match format {
            Format::Gzip => sys::libdeflate_gzip_decompress_ex,
            Format::Zlib => sys::libdeflate_zlib_decompress_ex,
            _ => sys::libdeflate_deflate_decompress_ex,
        };
        let (mut read, mut written) = (0, 0);
        // SAFETY: the state is ours alone, and each pointer comes with its slice's length.
        let status = unsafe {
            decompress(
                self.0.as_ptr(),
                src.as_ptr().cast(),
                src.len(),
                dst.as_mut_ptr().cast(),
                dst.len(),
                &mut read,
                &mut written,
            )
        };
        (status == sys::libdeflate_result_LIBDEFLATE_SUCCESS).then_some((read, written))
    }
}

impl Drop for Inflater {
    fn drop(&mut self) {
        // SAFETY: allocated in `new` and freed only here.
        unsafe { sys::libdeflate_free_decompressor(self.0.as_ptr()) }
    }
}

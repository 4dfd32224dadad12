//! libdeflate's decompressor. `libdeflater` hides how much input a member took, which is needed
//! to find the next one.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use libdeflate_sys as sys;
use wd_core::{Error, ErrorKind, Result, comp::Format};

const HEADER_CRC: u8 = 1 << 1;

pub(crate) struct Inflater(NonNull<sys::libdeflate_decompressor>);

impl Inflater {
    pub(crate) fn new() -> Result<Self> {
        // SAFETY: takes no arguments; null is handled below.
        let state = unsafe { sys::libdeflate_alloc_decompressor() };
        NonNull::new(state).map(Self).ok_or(Error::new(ErrorKind::Limit, "out of memory"))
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
            // libdeflate passes over a header's checksum, so the streaming decoder takes those.
            Format::Gzip if src.get(3).is_some_and(|flags| flags & HEADER_CRC != 0) => return None,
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

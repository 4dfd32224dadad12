//! The header, checksum and trailer around the deflate data, byte for byte as zlib writes them.

use std::{ffi::CStr, ptr::NonNull};

use libz_rs_sys::gz_header;
use wd_comp::Format;
use zlib_rs::{adler32::adler32, crc32::crc32};

use super::Params;
use crate::input;

const UNIX: u8 = 3;

#[derive(Clone)]
pub(super) struct Wrapper {
    format: Format,
    /// Of the input so far. Before the header, it is that of the dictionary.
    pub(super) checksum: u32,
    len: u32,
    has_dictionary: bool,
    gzip_header: Option<NonNull<gz_header>>,
}

impl Wrapper {
    pub(super) fn new(format: Format) -> Self {
        let checksum = (format != Format::Gzip).into();
        Self { format, checksum, len: 0, has_dictionary: false, gzip_header: None }
    }

    /// For another stream, which keeps the gzip header.
    pub(super) fn reset(&mut self, has_dictionary: bool) {
        *self = Self { has_dictionary, gzip_header: self.gzip_header, ..Self::new(self.format) };
    }

    /// # Safety
    /// `header` is null, or it and its fields stay valid until the header has been written.
    pub(super) unsafe fn set_gzip_header(&mut self, header: *mut gz_header) {
        self.gzip_header = NonNull::new(header);
    }

    pub(super) fn add_dictionary(&mut self, dictionary: &[u8]) {
        self.has_dictionary |= !dictionary.is_empty();
        self.add_input(dictionary);
    }

    /// Call when the header has been written.
    pub(super) fn begin_input(&mut self) {
        self.reset(self.has_dictionary);
    }

    pub(super) fn add_input(&mut self, input: &[u8]) {
        self.len = self.len.wrapping_add(input.len() as u32);
        match self.format {
            Format::Zlib => self.checksum = adler32(self.checksum, input),
            Format::Gzip => self.checksum = crc32(self.checksum, input),
            _ => {}
        }
    }

    pub(super) fn header(&self, params: Params) -> Vec<u8> {
        let effort: u8 = match params.level {
            _ if params.restricts_codes() => 0,
            ..2 => 0,
            2..6 => 1,
            6 => 2,
            _ => 3,
        };
        match self.format {
            Format::Zlib => {
                let method = 8 | (params.window_bits as u8 - 8) << 4;
                let fields =
                    u16::from_be_bytes([method, effort << 6 | u8::from(self.has_dictionary) << 5]);
                let id = self.has_dictionary.then_some(self.checksum.to_be_bytes());
                (fields + 31 - fields % 31)
                    .to_be_bytes()
                    .into_iter()
                    .chain(id.into_iter().flatten())
                    .collect()
            }
            Format::Gzip if params.level == 9 => self.gzip_header(2),
            Format::Gzip => self.gzip_header(if effort == 0 { 4 } else { 0 }),
            _ => Vec::new(),
        }
    }

    fn gzip_header(&self, hint: u8) -> Vec<u8> {
        let mut bytes = vec![0x1f, 0x8b, 8, 0, 0, 0, 0, 0, hint, UNIX];
        let Some(header) = self.gzip_header else { return bytes };
        // SAFETY: the contract of `set_gzip_header`.
        let header = unsafe { header.as_ref() };
        let is_set = [header.text != 0, header.hcrc != 0].into_iter();
        let is_set =
            is_set.chain([header.extra, header.name, header.comment].map(|it| !it.is_null()));
        bytes[3] = is_set.enumerate().map(|(bit, is_set)| u8::from(is_set) << bit).sum();
        bytes[4..8].copy_from_slice(&(header.time as u32).to_le_bytes());
        bytes[9] = header.os as u8;
        if !header.extra.is_null() {
            let len = header.extra_len as u16;
            bytes.extend(len.to_le_bytes());
            // SAFETY: the contract of `set_gzip_header`.
            bytes.extend(unsafe { input(header.extra, len.into()) }.unwrap_or_default());
        }
        for text in [header.name, header.comment].into_iter().filter(|text| !text.is_null()) {
            // SAFETY: the contract of `set_gzip_header`.
            bytes.extend(unsafe { CStr::from_ptr(text.cast()) }.to_bytes_with_nul());
        }
        if header.hcrc != 0 {
            bytes.extend((crc32(0, &bytes) as u16).to_le_bytes());
        }
        bytes
    }

    pub(super) fn trailer(&self) -> Vec<u8> {
        match self.format {
            Format::Zlib => self.checksum.to_be_bytes().to_vec(),
            Format::Gzip => [self.checksum, self.len].map(u32::to_le_bytes).concat(),
            _ => Vec::new(),
        }
    }
}

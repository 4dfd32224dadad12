//! Writes gzip members to a file.

use std::{ffi::c_int, fs::File, io::Write};

use libz_rs_sys::{Z_BLOCK, Z_BUF_ERROR, Z_FINISH, Z_NO_FLUSH};

use super::{Result, mode::Mode};
use crate::{
    allocator::Allocator,
    deflate::{Buffers, Deflate, Params},
};

const GZIP_WINDOW_BITS: c_int = 15 + 16;
/// Shorter writes are gathered, because each call of the stream has a cost.
const INPUT: usize = 4 << 10;
const OUTPUT: usize = 32 << 10;

pub(super) struct Writer {
    pub(super) file: File,
    params: Params,
    pub(super) is_transparent: bool,
    /// Made on first use, so that an idle file takes little memory.
    deflate: Option<Deflate>,
    /// Whether a member has ended. Another starts only when there is data for it.
    is_between_members: bool,
    input: Vec<u8>,
    output: Vec<u8>,
    /// The bytes of `output` that have not been written.
    unwritten: usize,
}

impl Writer {
    pub(super) fn new(file: File, mode: &Mode) -> Self {
        Self {
            file,
            params: Params::new(mode.level, GZIP_WINDOW_BITS, 8, mode.strategy)
                .expect("a mode has only valid ones"),
            is_transparent: mode.is_transparent,
            deflate: None,
            is_between_members: false,
            input: Vec::new(),
            output: Vec::new(),
            unwritten: 0,
        }
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        if self.input.len() + bytes.len() > INPUT {
            self.flush(Z_NO_FLUSH)?;
        }
        if bytes.len() > INPUT {
            self.compress(bytes, Z_NO_FLUSH)?;
        } else {
            self.input.extend_from_slice(bytes);
        }
        Ok(bytes.len())
    }

    pub(super) fn write_zeros(&mut self, mut len: u64) -> Result {
        while len > 0 {
            len -= self.write(&[0; INPUT][..len.min(INPUT as u64) as usize])? as u64;
        }
        Ok(())
    }

    pub(super) fn flush(&mut self, flush: c_int) -> Result {
        let input = std::mem::take(&mut self.input);
        let result = self.compress(&input, flush);
        self.input = input;
        self.input.clear();
        result
    }

    /// `Ok(false)` for a level or strategy that does not exist.
    pub(super) fn set_params(&mut self, level: c_int, strategy: c_int) -> Result<bool> {
        let Ok(params) = self.params.with(level, strategy) else { return Ok(false) };
        if params != self.params && (self.deflate.is_some() || !self.input.is_empty()) {
            self.flush(Z_BLOCK)?;
            if let Some(deflate) = &mut self.deflate {
                deflate.set_params(level, strategy, |_| Ok(true))?;
            }
        }
        self.params = params;
        Ok(true)
    }

    fn compress(&mut self, mut input: &[u8], flush: c_int) -> Result {
        if self.is_transparent || (self.is_between_members && input.is_empty()) {
            return Ok(self.file.write_all(input)?);
        }
        let deflate = match &mut self.deflate {
            Some(deflate) => deflate,
            empty => empty.insert(Deflate::new(self.params, Allocator::MALLOC)?),
        };
        self.output.resize(OUTPUT, 0);
        loop {
            let mut buffers = Buffers::new(input, &mut self.output[self.unwritten..]);
            match deflate.run(&mut buffers, flush) {
                // There was nothing to do.
                Ok(_) | Err(Z_BUF_ERROR) => {}
                Err(code) => return Err(code.into()),
            }
            let is_full = buffers.is_full();
            (input, self.unwritten) =
                (&input[buffers.consumed..], self.unwritten + buffers.produced);
            if is_full || flush != Z_NO_FLUSH {
                self.file.write_all(&self.output[..std::mem::take(&mut self.unwritten)])?;
            }
            if !is_full {
                break;
            }
        }
        self.is_between_members = flush == Z_FINISH;
        self.deflate.take_if(|_| flush == Z_FINISH);
        Ok(())
    }
}

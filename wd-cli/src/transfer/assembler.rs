//! Makes the output of `wd recv` from chunks, which hold either the file's bytes or its records.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use wd_copy::Chunk;

use super::{
    Skipped,
    output::Output,
    records::{Decoder, Malformed, Piece},
};
use crate::problem::{Problem, Result};

pub struct Assembler {
    pub output: Output,
    /// `None` for plain bytes.
    pub decoder: Option<Decoder>,
    pub skipped: Skipped,
    /// How much of the file is there. It can be read while a chunk is being stored.
    pub position: Arc<AtomicU64>,
}

impl From<Malformed> for Problem {
    fn from(_: Malformed) -> Self {
        Self::Error("the sender's records do not make up its file".into())
    }
}

impl Assembler {
    /// The sender succeeds only after the last chunk's callback, and so only once the file is there.
    pub fn store(&mut self, chunk: Chunk<'_>) -> Result<()> {
        for mut part in chunk.parts() {
            if self.decoder.is_none() {
                self.place(Piece::Data(part))?;
            }
            while let Some(decoder) = &mut self.decoder
                && let Some(piece) = decoder.next(&mut part)?
            {
                self.place(piece)?;
            }
        }
        if !chunk.is_last() {
            Ok(())
        } else if self.decoder.as_ref().is_none_or(Decoder::is_complete) {
            self.output.complete()
        } else {
            Err(Malformed.into())
        }
    }

    fn place(&mut self, piece: Piece<'_>) -> Result<()> {
        match piece {
            Piece::Data(bytes) => self.output.write(bytes)?,
            Piece::Hole(len) => {
                self.output.write_hole(len)?;
                self.skipped.holes += len;
            }
            Piece::Kept(len) => {
                self.output.keep(len)?;
                self.skipped.kept += len;
            }
        }
        self.position.store(self.output.position(), Relaxed);
        Ok(())
    }
}

//! Checking one engine's output with another's decoder.

use super::{Compression, Format, Task};
use crate::{
    Outcome,
    driver::{Call, Compute},
};

pub(super) fn is_right(
    call: Call<'_, Compression>,
    outcome: &Outcome<Compression>,
    reference: &dyn Compute<Compression>,
) -> bool {
    let (setup, output) = (call.setup, &call.dst[..outcome.produced]);
    if reference.accepts(setup, Task::Decompress).is_none() {
        return true;
    }
    let decodes_to = |packed: &[u8], plain: &[u8]| {
        let mut decoded = vec![0; plain.len()];
        let outcome = reference.run(Call::new(setup, Task::Decompress, packed, &mut decoded));
        outcome.is_ok_and(|outcome| outcome.produced == plain.len()) && decoded == plain
    };
    match call.task {
        Task::Compress => decodes_to(output, call.src),
        Task::Decompress => decodes_to(call.src, output),
        Task::Chunk => decodes_to(&framed(setup.format, output, outcome), call.src),
        _ => true,
    }
}

/// A chunk as a whole stream, so that decoding it checks its ending and its checksum too.
fn framed(format: Format, chunk: &[u8], outcome: &Outcome<Compression>) -> Vec<u8> {
    let (checksum, len) = (outcome.detail.checksum, outcome.consumed as u32);
    let last_block = &[0x03, 0x00];
    match format {
        Format::Gzip => {
            let header = &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3];
            [header, chunk, last_block, &checksum.to_le_bytes(), &len.to_le_bytes()].concat()
        }
        Format::Zlib => [&[0x78, 0x9c], chunk, last_block, &checksum.to_be_bytes()].concat(),
        // A frame of 1 MiB blocks with no checksum.
        Format::Lz4 => [&[0x04, 0x22, 0x4d, 0x18, 0x60, 0x60, 0x51], chunk, &[0; 4]].concat(),
        _ => [chunk, last_block].concat(),
    }
}

//! Checking compressed output by decoding it, and decoded output by its stored checksums.

mod checksums;
mod steps;

use std::cell::Cell;

use super::{CHUNK_HISTORY, Compression, Format, HeaderParser, Setup, Task, ZstdHeader};
use crate::{
    Outcome,
    driver::{Call, Compute},
    verify::{matches_rerun, with_scratch},
};

/// Below this many bytes, waiting for a device costs the CPU about as much as decoding them.
const MIN_LEN_FOR_DEVICE: usize = 128 << 10;
/// The content of the final block that is put behind a deflate chunk. It comes out only if the
/// chunk ends between two blocks, on a byte boundary, and has no final block itself.
const END_MARK: &[u8] = b"end";
/// The header of a final stored block that holds [`END_MARK`].
const END_BLOCK: &[u8] = &[1, 3, 0, 0xfc, 0xff];
/// The header of a non-final stored block of [`CHUNK_HISTORY`] bytes.
const HISTORY_BLOCK: &[u8] = &[0, 0, 0x80, 0xff, 0x7f];

pub(super) fn is_correct(
    call: Call<'_, Compression>,
    outcome: &Outcome<Compression>,
    reference: &dyn Compute<Compression>,
) -> bool {
    let (setup, format) = (call.setup, call.setup.format);
    let (input, output) = (&call.src[..outcome.consumed], &call.dst[..outcome.produced]);
    match call.task {
        Task::Compress => {
            decodes_to(&decoder_setup(setup), output, [input, &[]], reference)
                && is_well_framed(setup, output, input, reference)
        }
        Task::Chunk => chunk_decodes_to(setup, output, input, outcome, reference),
        Task::PrimedChunk => primed_chunk_decodes_to(format, output, input, outcome, reference),
        // Only wd's own CPU driver takes it.
        Task::Segment => matches_rerun(call, outcome, reference),
        Task::Decompress => {
            checksums::all_match(format, input, output)
                || decodes_to(setup, input, [output, &[]], reference)
        }
        // Consuming nothing means that speculative decoding failed. The caller then decodes these
        // bytes itself, so there is nothing to verify.
        Task::DecodeMembers | Task::DecodePiece if input.is_empty() => output.is_empty(),
        Task::DecodeMembers => {
            checksums::all_match(format, input, output)
                || matches_rerun(Call { src: input, ..call }, outcome, reference)
        }
        // wd-comp already checksums this output so that it can replay a member, and compares that
        // checksum with the trailer.
        Task::Decode if matches!(format, Format::Gzip | Format::Zlib) => true,
        Task::Decode => steps::verify_decode_step(call, outcome, reference),
        Task::Encode | Task::SyncFlush | Task::FullFlush | Task::Finish => {
            steps::verify_encode_step(call, outcome, reference)
        }
        Task::Spread | Task::Pledge => output.is_empty(),
        // The file stores no checksum for a piece from the middle of a member.
        Task::DecodePiece | Task::Resolve | Task::Inflate | Task::Resume => {
            matches_rerun(call, outcome, reference)
        }
    }
}

/// Uses the device to decode, but computes the checksums on the CPU, because a device may make the
/// same checksum error in both directions.
pub(super) fn is_correct_on_device(
    call: Call<'_, Compression>,
    outcome: &Outcome<Compression>,
    device: &dyn Compute<Compression>,
) -> bool {
    let (setup, plain, packed) = (call.setup, call.src, &call.dst[..outcome.produced]);
    let has_no_checksum = matches!(setup.format, Format::Deflate | Format::Lz4Block);
    match call.task {
        _ if plain.len() < MIN_LEN_FOR_DEVICE => false,
        Task::Compress => {
            (has_no_checksum || checksums::all_match(setup.format, packed, plain))
                && decodes_to(setup, packed, [plain, &[]], device)
                && is_well_framed(setup, packed, plain, device)
        }
        Task::Chunk => chunk_decodes_to(setup, packed, plain, outcome, device),
        _ => false,
    }
}

/// The settings of a reader that has the defaults, or the window that `setup` asks for.
fn decoder_setup(setup: &Setup) -> Setup {
    let default = Setup::new(setup.format).max_window_bits;
    Setup { max_window_bits: setup.window_bits.unwrap_or(0).max(default), ..setup.clone() }
}

/// Whether output that decodes well is also what its readers expect. gzip must be one member with no
/// padding, or it could neither be followed by another nor become a BGZF block.
fn is_well_framed(
    setup: &Setup,
    packed: &[u8],
    plain: &[u8],
    decoder: &dyn Compute<Compression>,
) -> bool {
    match setup.format {
        Format::Gzip if checksums::is_one_gzip_member(packed, plain) => true,
        // The compressed data may contain a gzip magic number by chance. Decoding the body as raw
        // deflate, which rejects trailing bytes, proves that there is only one member.
        Format::Gzip => HeaderParser::measure(Format::Gzip, packed)
            .ok()
            .and_then(|header| packed[header..].split_last_chunk::<8>())
            .is_some_and(|(body, _)| {
                decodes_to(&Setup::new(Format::Deflate), body, [plain, &[]], decoder)
            }),
        Format::Zstd => {
            let largest = 1 << decoder_setup(setup).max_window_bits;
            ZstdHeader::of_frames(packed).all(|frame| frame.window <= largest)
        }
        _ => true,
    }
}

/// Whether `packed` decodes to the two parts of `plain`, one after the other.
fn decodes_to(
    setup: &Setup,
    packed: &[u8],
    plain: [&[u8]; 2],
    decoder: &dyn Compute<Compression>,
) -> bool {
    let len = plain[0].len() + plain[1].len();
    with_scratch(len, |decoded| {
        let outcome = decoder.run(Call::new(setup, Task::Decompress, packed, decoded));
        outcome.is_ok_and(|outcome| outcome.produced == len)
            && decoded.split_at(plain[0].len()) == plain.into()
    })
}

/// Checks a chunk's checksum, and decodes the chunk as a whole stream.
fn chunk_decodes_to(
    setup: &Setup,
    chunk: &[u8],
    plain: &[u8],
    outcome: &Outcome<Compression>,
    decoder: &dyn Compute<Compression>,
) -> bool {
    let format = setup.format;
    let checksum = checksums::running_checksum(format, None, plain);
    if format.is_deflate() && format != Format::Deflate && checksum != outcome.detail.checksum {
        return false;
    }
    let checksum = checksums::running_checksum(format, Some(checksum), END_MARK);
    let (crc, adler) = (checksum.to_le_bytes(), checksum.to_be_bytes());
    let len = ((plain.len() + END_MARK.len()) as u32).to_le_bytes();
    let parts: &[&[u8]] = match format {
        Format::Gzip => {
            &[&[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3], chunk, END_BLOCK, END_MARK, &crc, &len]
        }
        Format::Zlib => &[&[0x78, 0x9c], chunk, END_BLOCK, END_MARK, &adler],
        // A frame of 1 MiB blocks with no checksum, whose last block is stored.
        Format::Lz4 => &[
            &[0x04, 0x22, 0x4d, 0x18, 0x60, 0x60, 0x51],
            chunk,
            &[3, 0, 0, 0x80],
            END_MARK,
            &[0; 4],
        ],
        _ => &[chunk, END_BLOCK, END_MARK],
    };
    let dictionary = setup.dictionary.clone().filter(|_| !format.is_deflate());
    parts_decode_to(&Setup { dictionary, ..setup.clone() }, parts, plain, decoder)
}

/// Like [`chunk_decodes_to`], where `input` starts with the chunk's history.
fn primed_chunk_decodes_to(
    format: Format,
    chunk: &[u8],
    input: &[u8],
    outcome: &Outcome<Compression>,
    decoder: &dyn Compute<Compression>,
) -> bool {
    let Some((history, plain)) = input.split_at_checked(CHUNK_HISTORY) else { return false };
    let parts = [HISTORY_BLOCK, history, chunk, END_BLOCK, END_MARK];
    (format == Format::Deflate
        || checksums::running_checksum(format, None, plain) == outcome.detail.checksum)
        && parts_decode_to(&Setup::new(Format::Deflate), &parts, input, decoder)
}

/// Whether the stream that `parts` make up decodes to `plain` and then [`END_MARK`].
fn parts_decode_to(
    setup: &Setup,
    parts: &[&[u8]],
    plain: &[u8],
    decoder: &dyn Compute<Compression>,
) -> bool {
    thread_local! {
        static STREAM: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
    }
    let mut stream = STREAM.try_with(Cell::take).unwrap_or_default();
    stream.clear();
    parts.iter().for_each(|part| stream.extend_from_slice(part));
    let is_correct = decodes_to(setup, &stream, [plain, END_MARK], decoder);
    // This fails only during thread exit, in which case the buffer is simply freed.
    let _ = STREAM.try_with(|kept| kept.set(stream));
    is_correct
}

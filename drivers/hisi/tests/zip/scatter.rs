use wd_core::{
    Buffer, ErrorKind,
    comp::{Format, Task},
};

use crate::rig::{MIB, Rig, assert_holds, gzip_with_fields, noise, pack, sample};

/// Cuts the input and the room into buffers of `piece` bytes, with empty ones among them.
fn scattered(
    rig: &Rig,
    format: Format,
    task: Task,
    input: &[u8],
    room: usize,
    piece: usize,
) -> Result<Vec<u8>, ErrorKind> {
    let cut = |bytes: &[u8]| {
        let mut buffers: Vec<_> = bytes.chunks(piece).map(Buffer::from).collect();
        buffers.insert(buffers.len().min(1), Buffer::default());
        buffers
    };
    let (mut src, mut dst) = (cut(input), cut(&vec![0xaa; room]));
    let result = rig.open(format, task).run_scattered(&mut src, &mut dst);
    let output = dst.iter().map(|buffer| &buffer[..]).collect::<Vec<_>>().concat();
    assert_eq!(output.len(), result.as_ref().map_or(0, |outcome| outcome.produced));
    result.map(|_| output).map_err(|error| error.kind())
}

#[test]
fn lists_of_any_length_work_both_ways() {
    let plain = [sample(3000), noise(2100)].concat();
    for rig in [2, 3].map(Rig::api) {
        // 20 bytes each make exactly 255 buffers.
        for piece in [1, 3, 19, 20, 4096, 9999] {
            for format in rig.decodable_formats() {
                let packed = scattered(&rig, format, Task::Compress, &plain, 6000, piece);
                assert_holds(format, &packed.unwrap(), &plain);
                let packed = match format {
                    Format::Gzip => gzip_with_fields(30, &plain),
                    _ => pack(format, &plain),
                };
                let decoded = scattered(&rig, format, Task::Decompress, &packed, 5100, piece);
                assert!(decoded.unwrap() == plain, "{format} in pieces of {piece}");
            }
        }
        assert_eq!(rig.counters().sgl, rig.counters().descriptors);
    }
}

#[test]
fn each_flaw_has_its_own_error() {
    let (rig, packed) = (Rig::api(3), pack(Format::Gzip, &sample(1000)));
    let error = |task, input: &[u8], room, piece| {
        scattered(&rig, Format::Gzip, task, input, room, piece).map(drop).unwrap_err()
    };
    assert_eq!(error(Task::Compress, b"", 100, 8), ErrorKind::Limit);
    assert_eq!(error(Task::Compress, &vec![0; 7 * MIB + 1], 100, MIB), ErrorKind::Limit);
    assert_eq!(error(Task::Compress, &vec![0; 65_281], 100, 1), ErrorKind::Limit);
    assert_eq!(error(Task::Compress, b"text", 7, 2), ErrorKind::OutputFull);
    assert_eq!(error(Task::Compress, &noise(500), 400, 8), ErrorKind::OutputFull);
    assert_eq!(error(Task::Chunk, b"text", 400, 8), ErrorKind::Unsupported);
    assert_eq!(error(Task::Decompress, &packed, 999, 8), ErrorKind::OutputFull);
    assert_eq!(error(Task::Decompress, &packed[..5], 1000, 2), ErrorKind::Truncated);
    assert_eq!(error(Task::Decompress, b"not gzip at all", 1000, 2), ErrorKind::Corrupt);
    assert_eq!(error(Task::Decompress, &packed.repeat(2), 2000, 8), ErrorKind::TrailingData);
    let large = pack(Format::Gzip, &vec![0; 8 * MIB + 1]);
    assert_eq!(error(Task::Decompress, &large, 9 * MIB, MIB), ErrorKind::Limit);
}

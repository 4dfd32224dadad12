use wd_core::{
    ErrorKind,
    comp::{Format, Task},
};

use crate::rig::{FORMATS, Rig, gzip_with_fields, pack, run, sample};

#[test]
fn every_mix_of_gzip_header_fields_is_read() {
    let plain = sample(700);
    for rig in [2, 3].map(Rig::api) {
        for flags in 0..32 {
            let member = gzip_with_fields(flags, &plain);
            assert_eq!(rig.unpack(Format::Gzip, &member, 700).as_ref(), Ok(&plain), "{flags:#x}");
        }
        let mut renamed = gzip_with_fields(8 | 2, &plain);
        renamed[10] ^= 1;
        assert_eq!(rig.unpack(Format::Gzip, &renamed, 700), Err(ErrorKind::Checksum));
        let reserved = gzip_with_fields(0x20, &plain);
        assert_eq!(rig.unpack(Format::Gzip, &reserved, 700), Err(ErrorKind::Corrupt));
    }
}

#[test]
fn zlib_headers_are_parsed() {
    let (rig, plain) = (Rig::api(3), sample(400));
    let with = |header: [u8; 2]| {
        rig.unpack(Format::Zlib, &[&header, &pack(Format::Zlib, &plain)[2..]].concat(), 400)
    };
    assert_eq!(with([0x18, 0x95]).as_ref(), Ok(&plain), "a window of 512 bytes");
    assert_eq!(with([0x78, 0xbb]), Err(ErrorKind::DictionaryNeeded));
    assert_eq!(with([0x78, 0x9d]), Err(ErrorKind::Corrupt));
}

#[test]
fn members_and_padding_may_follow_but_nothing_else() {
    let parts = [sample(5000), Vec::new(), sample(30)];
    let members = parts.each_ref().map(|part| gzip_with_fields(8, part)).concat();
    for rig in [2, 3].map(Rig::api) {
        let with = |tail: &[u8]| rig.unpack(Format::Gzip, &[&members, tail].concat(), 5030);
        assert_eq!(with(b""), Ok(parts.concat()));
        assert_eq!(with(&[0; 512]), Ok(parts.concat()));
        assert_eq!(with(b"\0\0x"), Err(ErrorKind::TrailingData));
        assert_eq!(with(b"\x1f\x8b"), Err(ErrorKind::Truncated));
        for format in rig.decodable_formats() {
            let input = [&pack(format, &parts[0])[..], b"junk"].concat();
            assert_eq!(rig.unpack(format, &input, 6000), Err(ErrorKind::TrailingData));
        }
    }
}

#[test]
fn every_cut_is_truncated_and_the_queue_goes_on() {
    let (rig, plain) = (Rig::api(3), sample(300));
    for format in FORMATS {
        let (mut queue, packed) = (rig.open(format, Task::Decompress), pack(format, &plain));
        for len in 0..packed.len() {
            let result = run(&mut queue, Task::Decompress, &packed[..len], 1000);
            assert_eq!(result, Err(ErrorKind::Truncated), "{format} cut to {len}");
        }
        assert_eq!(run(&mut queue, Task::Decompress, &packed, 1000).as_ref(), Ok(&plain));
    }
}

#[test]
fn damage_is_told_from_a_wrong_checksum() {
    for rig in [2, 3].map(Rig::api) {
        let damaged = |format, damage: &dyn Fn(&mut [u8])| {
            let mut packed = pack(format, &sample(3000));
            damage(&mut packed);
            rig.unpack(format, &packed, 3000).map(drop)
        };
        // Block type 3 does not exist.
        assert_eq!(damaged(Format::Gzip, &|it| it[10] |= 6), Err(ErrorKind::Corrupt));
        assert_eq!(damaged(Format::Zlib, &|it| it[2] |= 6), Err(ErrorKind::Corrupt));
        for (format, from_end) in [(Format::Gzip, 8), (Format::Gzip, 1), (Format::Zlib, 1)] {
            let flip = |it: &mut [u8]| it[it.len() - from_end] ^= 1;
            assert_eq!(damaged(format, &flip), Err(ErrorKind::Checksum));
        }
    }
}

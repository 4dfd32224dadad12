//! The values themselves.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use wd_sum::{Algorithm, Checksummer, ErrorKind};

use crate::{MIB, bitwise, each_on_threads, noise};

#[test]
fn published_values_are_met() {
    use Algorithm::*;
    let rising = |len| Vec::from_iter((0..len).map(|at| at as u8));
    for (algorithm, data, expected) in [
        // The check values of the catalogue of parametrised CRC algorithms.
        (Crc32, b"123456789".to_vec(), 0xcbf4_3926),
        (Crc32c, b"123456789".to_vec(), 0xe306_9283),
        (Crc64Nvme, b"123456789".to_vec(), 0xae8b_1486_0a79_9888),
        // RFC 3720, B.4.
        (Crc32c, vec![0; 32], 0x8a91_36aa),
        (Crc32c, vec![0xff; 32], 0x62a8_ab43),
        (Crc32c, rising(32), 0x46dd_794e),
        // The NVM Command Set Specification's cases for blocks of 4 KiB.
        (Crc64Nvme, vec![0; 4096], 0x6482_d367_eb22_b64e),
        (Crc64Nvme, vec![0xff; 4096], 0xc0dd_ba73_02ec_a3ac),
        (Crc64Nvme, rising(4096), 0x3e72_9f5f_6750_449c),
    ] {
        assert_eq!(Checksummer::new(algorithm).unwrap().checksum(&data).unwrap(), expected);
        assert_eq!(bitwise(algorithm, &data), expected);
    }
}

#[test]
fn any_length_and_alignment_meets_the_definition() {
    let (data, mut random) = (noise(1, 70_000), fastrand::Rng::with_seed(1));
    for summer in each_on_threads(1) {
        for len in (0..600).chain([4095, 4096, 8193, 65_536]) {
            let data = &data[random.usize(..64)..][..len];
            let algorithm = summer.algorithm();
            assert_eq!(
                summer.checksum(data).unwrap(),
                bitwise(algorithm, data),
                "{algorithm}, {len}"
            );
        }
    }
}

#[test]
fn any_cuts_continue_and_combine_to_the_whole() {
    let (data, mut random) = (noise(2, MIB), fastrand::Rng::with_seed(2));
    for summer in each_on_threads(1) {
        for _ in 0..200 {
            let whole = &data[..random.usize(..=MIB) >> random.u32(..20)];
            let (mut rest, mut pieces) = (whole, Vec::new());
            for _ in 0..random.usize(..6) {
                pieces.extend(rest.split_off(..random.usize(..=rest.len())));
            }
            pieces.push(rest);
            let (mut writer, mut combined) = (summer.writer(), 0);
            for piece in &pieces {
                writer.write_all(piece).unwrap();
                let apart = summer.checksum(piece).unwrap();
                combined = summer.algorithm().combine(combined, apart, piece.len() as u64);
            }
            let found = [writer.checksum(), combined, summer.checksum_segments(&pieces).unwrap()];
            assert_eq!(found, [summer.checksum(whole).unwrap(); 3]);
        }
    }
}

/// No test can sum so many bytes, but each step here rests on shorter ones.
#[test]
fn combining_is_associative_at_any_length() {
    let mut random = fastrand::Rng::with_seed(3);
    for &algorithm in Algorithm::ALL {
        for round in 0..2000 {
            let [a, b, c] = [(); 3].map(|()| random.u64(..) & algorithm.mask());
            let [b_len, c_len] = match round {
                0..63 => [1 << round; 2],
                _ => [(); 2].map(|()| random.u64(..) >> random.u32(1..64)),
            };
            let left = algorithm.combine(algorithm.combine(a, b, b_len), c, c_len);
            assert_eq!(left, algorithm.combine(a, algorithm.combine(b, c, c_len), b_len + c_len));
        }
    }
}

#[test]
#[ignore = "needs python3"]
fn crc32_is_that_of_pythons_zlib() {
    let (data, lengths) = (noise(4, 9 * MIB), [0, 1, 65_536, MIB + 1, 4 * MIB, 9 * MIB]);
    let script = format!(
        "import sys, zlib\ndata = sys.stdin.buffer.read()\n\
         for n in {lengths:?}: print(zlib.crc32(data[:n], 0xdeadbeef))"
    );
    let mut python = Command::new("python3");
    python.args(["-c", &script]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut python = python.spawn().unwrap();
    python.stdin.take().unwrap().write_all(&data).unwrap();
    let theirs = String::from_utf8(python.wait_with_output().unwrap().stdout).unwrap();
    let crc32 = &each_on_threads(3)[0];
    let ours = lengths.map(|len| format!("{}\n", crc32.update(0xdead_beef, &data[..len]).unwrap()));
    assert_eq!(ours.concat(), theirs);
}

#[test]
fn names_are_read_as_people_write_them() {
    for (text, algorithm) in [
        ("CRC-32", Algorithm::Crc32),
        ("\u{feff} crc32C\r\n", Algorithm::Crc32c),
        ("CRC-64/NVMe", Algorithm::Crc64Nvme),
    ] {
        assert_eq!(text.parse::<Algorithm>().unwrap(), algorithm);
        assert_eq!(algorithm.to_string().parse::<Algorithm>().unwrap(), algorithm);
    }
    let error = "crc64".parse::<Algorithm>().unwrap_err();
    assert!(error.kind() == ErrorKind::InvalidSetting && error.cause().contains("crc64nvme"));
}

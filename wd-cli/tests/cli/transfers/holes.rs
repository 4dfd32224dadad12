use std::{
    fs::{self, File},
    os::unix::fs::{FileExt, MetadataExt},
};

use super::{noise, send_in, shm, statistic};
use crate::sandbox::Sandbox;

const PIECE: usize = 100_000;

/// Writes `in`, with a piece of data at each offset and holes elsewhere.
fn sparse(dir: &Sandbox, len: u64, offsets: &[u64]) {
    let file = File::create(dir.path("in")).unwrap();
    file.set_len(len).unwrap();
    offsets.iter().for_each(|&offset| file.write_all_at(&noise(PIECE), offset).unwrap());
}

fn room_taken(dir: &Sandbox) -> u64 {
    fs::metadata(dir.path("out")).unwrap().blocks() * 512
}

/// Reading, hashing or writing the holes would outlast the test.
#[test]
fn holes_are_neither_read_nor_sent_nor_written() {
    const LEN: u64 = 1 << 40;
    for offsets in [&[][..], &[0], &[12345, 5 << 32, LEN - PIECE as u64]] {
        let dir = Sandbox::new();
        sparse(&dir, LEN, offsets);
        for is_resumed in [false, true] {
            let stats = send_in(&dir, &shm(), "");
            assert_eq!(statistic(&stats, "bytes") as u64, LEN);
            assert!(statistic(&stats, "wire_bytes") < if is_resumed { 100 } else { 1 << 20 });
            let (out, mut piece) = (File::open(dir.path("out")).unwrap(), vec![0; PIECE]);
            assert!(out.metadata().unwrap().len() == LEN && room_taken(&dir) < 1 << 20);
            for &offset in offsets {
                out.read_exact_at(&mut piece, offset).unwrap();
                assert!(piece == noise(PIECE));
            }
            fs::rename(dir.path("out"), dir.path("out.wd-partial")).unwrap();
        }
    }
}

#[test]
fn a_hole_replaces_what_a_partial_file_has_there() {
    let dir = Sandbox::new();
    sparse(&dir, 8 << 20, &[3 << 20]);
    dir.write("out.wd-partial", vec![7; 6 << 20]);
    send_in(&dir, &shm(), "--compress zstd");
    assert!(dir.read("out") == dir.read("in") && room_taken(&dir) < 1 << 20);
}

#[test]
fn a_pipe_gets_zeros_for_the_holes_of_stdin_from_where_it_stands() {
    let (dir, uri) = (Sandbox::new(), shm());
    sparse(&dir, 3 << 20, &[0, 2 << 20]);
    let finished = dir.sh(&format!(
        "{{ dd bs=1000 count=1 status=none of=/dev/null; $WD send - {uri} --wait 60 --stats; cat; }} <in &
        timeout 60 $WD recv {uri} -o -; wait $!"
    ));
    assert!(statistic(&finished.stderr(), "hole_bytes") > 2 << 20);
    assert!(finished.exits(0, "") == dir.read("in")[1000..]);
}

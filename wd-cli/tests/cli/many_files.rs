use std::{
    fs::{self, File},
    os::fd::OwnedFd,
};

use nix::{
    fcntl::{OFlag, openat},
    sys::stat::{Mode, mkdirat},
};
use wd_comp::GzipHeader;

use crate::sandbox::{Sandbox, text};

#[test]
fn a_tree_round_trips_with_few_descriptors_and_messages_in_order() {
    let (dir, data) = (Sandbox::new(), text(200_000));
    let name = |index: usize| format!("t/{:03}/{index:03}", index / 3);
    let content = |index: usize| &data[..if index % 100 == 99 { data.len() } else { index * 7 }];
    for index in 0..300 {
        fs::create_dir_all(dir.path(name(index)).parent().unwrap()).unwrap();
        dir.write(name(index), content(index));
    }
    dir.write(name(50) + ".gz", "in the way");
    fs::hard_link(dir.path(name(20)), dir.path("link")).unwrap();
    let finished = dir.sh(r#"ulimit -n 48; "$WD" compress -rv t"#);
    let stderr = finished.stderr();
    finished.exits(2, "050.gz: already exists");
    let told: Vec<_> = stderr.lines().map(|line| &line.trim_start_matches("wd: ")[..9]).collect();
    assert!(told.len() == 301 && told.is_sorted(), "{stderr}");
    assert_eq!(GzipHeader::peek(&dir.read(name(7) + ".gz")[..]).unwrap().0.name.unwrap(), b"007");
    fs::remove_file(dir.path(name(50) + ".gz")).unwrap();
    dir.sh(r#"rm link; ulimit -n 48; "$WD" decompress -r t"#).succeeds();
    assert!((0..300).all(|index| dir.read(name(index)) == content(index)));
    assert_eq!(dir.sh("find t -type f").prints().lines().count(), 300);
}

#[test]
fn odd_files_in_a_batch_end_as_they_would_alone() {
    let dir = Sandbox::new();
    let packed = dir.pipe("compress", b"hello").succeeds();
    (10..50).for_each(|index| dir.write(format!("{index}.gz"), &packed));
    dir.write("20.gz", packed.repeat(2));
    dir.write("21.gz", [&packed[..], b"garbage\x05\0\0\0"].concat());
    dir.write("22.gz", [&packed[..], &[0; 100]].concat());
    dir.write("23.gz", dir.pipe("compress --format lz4", b"hello").succeeds());
    dir.write("24.gz", [&packed[..packed.len() - 8], b"oops\x05\0\0\0"].concat());
    let finished = dir.wd("decompress -r .");
    assert!(finished.stderr().contains("21.gz: decompression OK, trailing garbage"));
    finished.exits(1, "24.gz: checksum");
    assert_eq!(dir.read("20"), b"hellohello");
    assert!(["21", "22", "23", "49"].iter().all(|name| dir.read(name) == b"hello"));
    assert!(dir.path("24.gz").exists() && !dir.path("24").exists());
}

#[test]
fn a_file_may_be_an_earlier_ones_output() {
    let dir = Sandbox::new();
    dir.write("a", "hello");
    dir.wd("compress -f a a.gz").succeeds();
    dir.wd("decompress a.gz.gz a.gz").succeeds();
    assert_eq!((dir.names(), dir.read("a")), (vec!["a".into()], b"hello".into()));
}

#[test]
fn recursion_follows_no_link() {
    let dir = Sandbox::new();
    dir.sh("mkdir in out; echo 1 > out/a; ln -s ../out in/folder; ln -s ../out/a in/file")
        .succeeds();
    dir.wd("compress -r in").exits(1, "in/folder: is a symbolic link");
    dir.wd("compress -rf in").exits(2, "in/file: is a symbolic link");
    assert_eq!(dir.sh("find . -type f").prints(), "./out/a\n");
}

#[test]
fn recursion_goes_deeper_than_a_path_or_the_descriptors_reach() {
    let (dir, name) = (Sandbox::new(), "d".repeat(50));
    let mut folder = OwnedFd::from(File::open(dir.path("")).unwrap());
    for _ in 0..150 {
        openat(&folder, "z", OFlag::O_CREAT | OFlag::O_CLOEXEC, Mode::S_IRWXU).unwrap();
        mkdirat(&folder, &*name, Mode::S_IRWXU).unwrap();
        folder = openat(&folder, &*name, OFlag::O_CLOEXEC, Mode::empty()).unwrap();
    }
    dir.sh(r#"ulimit -n 48; "$WD" compress -r ."#).succeeds();
    assert_eq!(dir.sh("find . -name z.gz").prints().lines().count(), 150);
    assert_eq!(dir.sh("find . -name z").prints(), "");
}

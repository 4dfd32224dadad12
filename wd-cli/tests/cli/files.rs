use std::{
    ffi::OsStr,
    fs::{self, File, FileTimes, Permissions},
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, symlink},
    },
    time::{Duration, UNIX_EPOCH},
};

use crate::sandbox::{Sandbox, WD, run};

#[test]
fn existing_output_is_overwritten_only_by_force() {
    let dir = Sandbox::new();
    dir.write("a", "new");
    dir.write("a.gz", "old");
    dir.wd("compress a").exits(2, "a.gz: already exists");
    assert_eq!((dir.read("a"), dir.read("a.gz")), (b"new".into(), b"old".into()));
    dir.wd("compress -f a").succeeds();
    assert_eq!(dir.wd("decompress -c a.gz").succeeds(), b"new");
}

#[test]
fn output_is_not_written_through_a_link() {
    let dir = Sandbox::new();
    dir.write("a", "hello");
    symlink("elsewhere", dir.path("a.gz")).unwrap();
    dir.wd("compress a").exits(2, "already exists");
    dir.wd("compress -f a").succeeds();
    assert_eq!(dir.names(), ["a.gz"]);
}

#[test]
fn suffixes_decide_the_names() {
    let dir = Sandbox::new();
    let packed = dir.pipe("compress", b"hello").succeeds();
    for name in ["a.tgz", "b.GZ", "c.txt", ".gz", "..gz"] {
        dir.write(name, &packed);
    }
    dir.wd("compress a.tgz").exits(0, "already has the .tgz suffix");
    dir.wd("decompress c.txt .gz ..gz a.tgz b.GZ").exits(2, "c.txt: unknown suffix");
    assert_eq!(dir.names(), ["..gz", ".gz", "a.tar", "b", "c.txt"]);
}

#[test]
fn directories_and_special_files_are_skipped() {
    let dir = Sandbox::new();
    fs::create_dir(dir.path("folder")).unwrap();
    run(&mut dir.command("mkfifo", "fifo"), b"").succeeds();
    dir.wd("compress folder").exits(2, "folder: is a directory");
    dir.wd("compress -c folder").exits(2, "folder: is a directory");
    dir.wd("compress -f fifo").exits(2, "fifo: is not a directory or a regular file");
    assert_eq!(dir.names(), ["fifo", "folder"]);
}

#[test]
fn links_need_force() {
    let dir = Sandbox::new();
    dir.write("a", "hello");
    symlink("a", dir.path("soft")).unwrap();
    fs::hard_link(dir.path("a"), dir.path("hard")).unwrap();
    dir.wd("compress soft").exits(1, "symbolic link");
    dir.wd("compress hard").exits(2, "hard links");
    dir.wd("compress -f soft hard").succeeds();
    assert_eq!(dir.names(), ["a", "hard.gz", "soft.gz"]);
}

#[test]
fn mode_and_times_are_kept() {
    let dir = Sandbox::new();
    let accessed = UNIX_EPOCH + Duration::new(1_100_000_000, 0);
    let modified = UNIX_EPOCH + Duration::new(1_000_000_000, 123_456_000);
    let file = File::create(dir.path("a")).unwrap();
    file.set_permissions(Permissions::from_mode(0o451)).unwrap();
    file.set_times(FileTimes::new().set_accessed(accessed).set_modified(modified)).unwrap();
    for (args, output) in [("compress a", "a.gz"), ("decompress a.gz", "a")] {
        dir.wd(args).succeeds();
        let kept = fs::metadata(dir.path(output)).unwrap();
        assert_eq!(kept.permissions().mode() & 0o7777, 0o451);
        assert_eq!((kept.accessed().unwrap(), kept.modified().unwrap()), (accessed, modified));
    }
}

#[test]
fn odd_names_work_and_are_escaped_in_messages() {
    let dir = Sandbox::new();
    let name = OsStr::from_bytes(b"a\xff\n\x1b[2J");
    let packed = OsStr::from_bytes(b"a\xff\n\x1b[2J.gz");
    let wd = |args, name| run(dir.command(WD, args).arg(name), b"");
    dir.write(name, "hello");
    wd("compress", name).succeeds();
    wd("compress", name).exits(1, r"wd: a\xff\n\u{1b}[2J: cannot open");
    wd("decompress", packed).succeeds();
    assert_eq!(dir.read(name), b"hello");
}

#[test]
fn compressed_data_goes_to_a_terminal_only_by_force() {
    let dir = Sandbox::new();
    // Each open makes a new pseudo-terminal.
    let terminal = || File::options().read(true).write(true).open("/dev/ptmx").unwrap();
    let wd = |args| run(dir.command(WD, args).stdout(terminal()), b"hello");
    wd("compress").exits(1, "not written to a terminal");
    wd("compress -f").succeeds();
}

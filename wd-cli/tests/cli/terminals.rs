use std::{
    fs::File,
    io::{Read, Write},
    thread,
    time::Duration,
};

use nix::pty::{Winsize, openpty};

use crate::sandbox::{Finished, Sandbox, WD, text};

/// The user's end and the program's.
pub fn terminal() -> (File, File) {
    let size = Winsize { ws_row: 24, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 };
    let pair = openpty(&size, None).unwrap();
    (pair.master.into(), pair.slave.into())
}

#[test]
fn the_user_decides_about_existing_output() {
    for (answer, code, names) in [("n\n", 2, &["a", "a.gz"][..]), ("Yes\n", 0, &["a.gz"])] {
        let (dir, (mut user, program)) = (Sandbox::new(), terminal());
        dir.write("a", "new");
        dir.write("a.gz", "old");
        user.write_all(answer.as_bytes()).unwrap();
        Finished(dir.command(WD, "compress a").stdin(program).output().unwrap())
            .exits(code, "wish to overwrite");
        assert_eq!(dir.names(), names);
        assert_eq!(dir.read("a.gz") == b"old", code == 2);
    }
}

#[test]
fn compressed_data_is_not_read_from_a_terminal() {
    let (dir, (_user, program)) = (Sandbox::new(), terminal());
    Finished(dir.command(WD, "decompress").stdin(program).output().unwrap())
        .exits(1, "not read from a terminal");
}

/// What the terminal shows of work that lasts over a second.
fn screen_of(args: &str) -> String {
    let (dir, (mut user, program)) = (Sandbox::new(), terminal());
    let mut child = dir
        .command(WD, args)
        .env("TERM", "xterm")
        .stderr(program.try_clone().unwrap())
        .spawn()
        .unwrap();
    let mut stdin = child.stdin.take().unwrap();
    // More than a pipe holds, so that the command has started by the time this returns.
    stdin.write_all(&text(100_000)).unwrap();
    thread::sleep(Duration::from_millis(1100));
    stdin.write_all(b"more").unwrap();
    drop(stdin);
    assert!(child.wait_with_output().unwrap().status.success());
    (&program).write_all(b"\0").unwrap();
    let mut screen = Vec::new();
    while screen.last() != Some(&0) {
        let mut piece = [0; 4096];
        let len = user.read(&mut piece).unwrap();
        screen.extend(&piece[..len]);
    }
    String::from_utf8_lossy(&screen[..screen.len() - 1]).into()
}

#[test]
fn long_work_shows_progress() {
    let screen = screen_of("compress");
    assert!(screen.contains("KiB") && screen.contains("stdin"), "{screen:?}");
}

#[test]
fn quiet_work_shows_none() {
    assert_eq!(screen_of("compress -q"), "");
}

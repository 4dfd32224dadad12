use std::{
    io::{self, Read},
    thread,
    time::Duration,
};

use nix::fcntl::{FcntlArg, OFlag, fcntl};

use super::{KEY, listen, shm, start, statistic, transfer};
use crate::{
    running::{Running, wait_until},
    sandbox::{FORMATS, LARGE, Sandbox, WD, text},
    terminals::terminal,
};

#[test]
fn files_of_any_length_arrive() {
    let data = text(LARGE);
    for len in [0, 1, 4095, 4096, 4097, 64 << 10, 128 << 10, 300_001] {
        assert_eq!(transfer(&shm(), &data[..len], "--chunk-size 4k"), "");
    }
    assert_eq!(statistic(&transfer(&shm(), &data, "--stats"), "chunks"), 2);
}

#[test]
fn each_format_shrinks_what_travels() {
    let data = text(300_001);
    for (format, _) in FORMATS {
        let stats =
            transfer(&shm(), &data, &format!("--compress {format} --chunk-size 64K -p2 --stats"));
        assert_eq!((statistic(&stats, "bytes"), statistic(&stats, "chunks")), (data.len(), 5));
        assert!(statistic(&stats, "requests") >= 5, "{stats}");
        assert!(statistic(&stats, "wire_bytes") < data.len() * 3 / 4, "{stats}");
    }
}

#[test]
fn the_level_counts() {
    let wire_bytes = |level| {
        let args = format!("--compress ZSTD {level} --stats");
        statistic(&transfer(&shm(), &text(100_000), &args), "wire_bytes")
    };
    assert!(wire_bytes("-9") < wire_bytes("--level -5"));
}

#[test]
fn a_script_pipes_through_both_with_the_sender_first() {
    let (dir, uri, data) = (Sandbox::new(), shm(), text(LARGE));
    dir.write("in", &data);
    dir.write_key("key", KEY);
    dir.write_key("key.txt", format!("\u{feff}{KEY}\r\n"));
    let script = format!(
        "cat in | $WD send - {uri} --key-file key --wait 60 &
         sleep 0.2; timeout 60 $WD recv {uri} -o - --key-file key.txt; wait $!"
    );
    assert!(dir.sh(&script).succeeds() == data);
}

#[test]
fn stdin_is_sent_from_where_it_stands() {
    let (dir, data) = (Sandbox::new(), text(200_000));
    dir.write("in", &data);
    let (receiver, uri) = listen(&dir, &shm(), "-o out");
    dir.sh(&format!("{{ dd bs=1000 count=1 status=none; $WD send - {uri}; }} <in")).succeeds();
    receiver.finish().succeeds();
    assert!(dir.read("out") == data[1000..]);
}

#[test]
fn a_file_that_misstates_its_size_arrives() {
    let dir = Sandbox::new();
    let (receiver, uri) = listen(&dir, &shm(), "-o -");
    dir.wd(&format!("send /proc/version {uri}")).succeeds();
    assert_eq!(receiver.finish().succeeds(), std::fs::read("/proc/version").unwrap());
}

#[test]
fn memory_does_not_grow_with_the_file() {
    let dir = Sandbox::new();
    let (mut receiver, uri) = listen(&dir, &shm(), "-o -");
    let sender = start(&dir, &format!("send /dev/zero {uri}"));
    let mut stdout = receiver.child().stdout.take().unwrap();
    assert_eq!(io::copy(&mut (&mut stdout).take(256 << 20), &mut io::sink()).unwrap(), 256 << 20);
    // Nobody reads now, so a side without a bound would run ahead.
    thread::sleep(Duration::from_millis(200));
    for peak in [sender.peak_memory(), receiver.peak_memory()] {
        assert!(peak < 96 << 20, "{peak} bytes");
    }
}

#[test]
fn both_sides_show_progress_on_a_terminal() {
    let (dir, uri) = (Sandbox::new(), shm());
    let on_terminal = |args: String| {
        let (user, program) = terminal();
        fcntl(&user, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).unwrap();
        (user, Running::start(dir.command(WD, &args).env("TERM", "xterm").stderr(program)))
    };
    let (receiver_screen, _receiver) = on_terminal(format!("recv {uri} -o arrival"));
    let (sender_screen, mut sender) =
        on_terminal(format!("send - {uri} --chunk-size 4K --wait 60"));
    sender.give(&text(8192));
    for (mut screen, name) in [(receiver_screen, "arrival"), (sender_screen, "stdin")] {
        let mut shown = Vec::new();
        wait_until("a bar was drawn", || {
            // It ends with an error when there is no more for now.
            let _ = screen.read_to_end(&mut shown);
            let shown = String::from_utf8_lossy(&shown);
            shown.contains("8.00 KiB") && shown.contains(name)
        });
    }
}

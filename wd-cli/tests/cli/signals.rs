use std::{
    fs::{self, File},
    os::unix::process::ExitStatusExt,
    process::Child,
    thread,
    time::Duration,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::sandbox::{LARGE, Sandbox, WD, text};

/// Sparse, and far too long to finish.
const ENDLESS: u64 = 1 << 39;

/// Returns once the output is being written. `signals` is an option of `env`.
fn start_endless_work(dir: &Sandbox, signals: &str) -> Child {
    File::create(dir.path("a")).unwrap().set_len(ENDLESS).unwrap();
    let mut child = dir.command("env", signals).args([WD, "compress", "-p2", "a"]).spawn().unwrap();
    while dir.names().len() < 2 {
        assert!(child.try_wait().unwrap().is_none());
        thread::sleep(Duration::from_millis(5));
    }
    child
}

fn send(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
}

#[test]
fn a_signal_leaves_only_the_source() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        let dir = Sandbox::new();
        let mut child = start_endless_work(&dir, "--default-signal");
        send(&child, signal);
        assert_eq!(child.wait().unwrap().signal(), Some(signal as i32));
        assert_eq!(dir.names(), ["a"]);
        assert_eq!(fs::metadata(dir.path("a")).unwrap().len(), ENDLESS);
    }
}

#[test]
fn an_ignored_signal_stays_ignored() {
    let dir = Sandbox::new();
    let mut child = start_endless_work(&dir, "--ignore-signal=HUP");
    send(&child, Signal::SIGHUP);
    thread::sleep(Duration::from_millis(100));
    send(&child, Signal::SIGTERM);
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
}

#[test]
fn a_file_size_limit_leaves_only_the_sources() {
    for (count, len) in [(1, LARGE), (20, 50_000)] {
        let dir = Sandbox::new();
        (0..count).for_each(|index| dir.write(index.to_string(), text(len)));
        let before = dir.names();
        let finished = dir.sh(r#"ulimit -c 0; ulimit -f 2; exec "$WD" compress *"#);
        assert_eq!(finished.0.status.signal(), Some(libc::SIGXFSZ));
        assert_eq!(dir.names(), before);
        dir.sh(r#"trap '' XFSZ; ulimit -f 2; exec "$WD" compress *"#)
            .exits(1, "0.gz: cannot write");
        assert_eq!(dir.names(), before);
        assert!(dir.read("0") == text(len));
    }
}

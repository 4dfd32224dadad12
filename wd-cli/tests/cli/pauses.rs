//! `wd decompress` on a pipe that pauses.

use std::{
    io::{Read, Write},
    process::Stdio,
    sync::mpsc,
    thread,
    time::Duration,
};

use crate::sandbox::Sandbox;

#[test]
fn all_that_has_arrived_is_written_while_the_pipe_stays_open() {
    let (sandbox, mut rng) = (Sandbox::new(), fastrand::Rng::with_seed(1));
    let plain: Vec<u8> = (0..12 << 20).map(|_| rng.alphanumeric() as u8 / 8).collect();
    let packed = sandbox.pipe("compress", &plain).succeeds();
    let mut command = sandbox.command(env!("CARGO_BIN_EXE_wd"), "decompress -p2");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut stdin, mut stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let (sender, lengths) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 20];
        while let Ok(len @ 1..) = stdout.read(&mut buffer) {
            sender.send(len).unwrap();
        }
    });

    let (mut sent, mut received) = (0, 0);
    for end in [300, 1 << 20, 3 << 20, packed.len()] {
        stdin.write_all(&packed[sent..end]).unwrap();
        sent = end;
        let expected = sandbox.pipe("decompress -p1", &packed[..end]).0.stdout.len();
        assert!(expected > received);
        while received < expected {
            received += lengths.recv_timeout(Duration::from_secs(60)).expect("output is held back");
        }
    }
    drop(stdin);
    assert!(child.wait().unwrap().success() && received == plain.len());
}

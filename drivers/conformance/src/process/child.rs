//! The process that holds the plugin.
//!
//! It is a forked copy of the caller, since a test binary's `main` is not ours to change.
#![allow(unsafe_code)]

use std::{
    fs::File,
    io::{self, BufRead, BufReader, PipeWriter, Write},
    os::{
        fd::{AsRawFd, FromRawFd},
        unix::net::UnixStream,
    },
    panic::catch_unwind,
    path::Path,
    thread,
};

use wd_driver_plugin::Plugin;

use super::{Answer, Question, unknown};
use crate::{Rule, case::broken, census::Census};

/// The channel's descriptor in the child. All above it are closed.
const CHANNEL: libc::c_int = 3;

/// Starts a child that answers on `channel` and prints to `output`, and returns its process id.
pub(super) fn start(
    file: &Path,
    channel: UnixStream,
    output: PipeWriter,
) -> io::Result<libc::pid_t> {
    let nothing = File::open("/dev/null")?;
    // SAFETY: the child never returns to the caller's code. The C library keeps its allocator and
    // loader usable, and a child that meets a lock of Rust's is replaced: see `serve`.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            // The caller's logger has lost its descriptor.
            log::set_max_level(log::LevelFilter::Off);
            // SAFETY: this is the only thread, and it never drops the owners of the closed descriptors.
            let channel = unsafe {
                libc::dup2(nothing.as_raw_fd(), libc::STDIN_FILENO);
                libc::dup2(output.as_raw_fd(), libc::STDOUT_FILENO);
                libc::dup2(output.as_raw_fd(), libc::STDERR_FILENO);
                libc::dup2(channel.as_raw_fd(), CHANNEL);
                libc::syscall(libc::SYS_close_range, CHANNEL + 1, libc::c_uint::MAX, 0);
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
                UnixStream::from_raw_fd(CHANNEL)
            };
            let has_served = matches!(catch_unwind(|| serve(file, channel)), Ok(Ok(())));
            // SAFETY: no other thread of ours runs. This runs the plugin's destructors.
            unsafe { libc::exit((!has_served).into()) }
        }
        child => Ok(child),
    }
}

fn serve(file: &Path, channel: UnixStream) -> io::Result<()> {
    // Starting a thread takes a lock, which another thread may have held at the fork. The parent
    // waits for this byte, so that such a hang is never blamed on the plugin.
    let _ = thread::Builder::new().spawn(|| {})?.join();
    (&channel).write_all(b"\n")?;
    let mut census = Census::default();
    for line in BufReader::new(&channel).lines() {
        let Question { rule, device, timeout } = serde_json::from_str(&line?)?;
        let mut devices = Vec::new();
        let checked = match rule {
            Rule::Load => match Plugin::load(file) {
                Ok(plugin) => {
                    census.add(&plugin.compression());
                    census.add(&plugin.copying());
                    devices.extend(census.devices.iter().map(|(listed, _)| listed.clone()));
                    census.loaded()
                }
                Err(error) => broken(error.cause()),
            },
            Rule::UnknownTasks => unknown::check(file),
            Rule::Exit => break,
            _ => match census.devices.get(device) {
                Some((_, check)) => check(rule, timeout),
                None => broken("the device was gone when the plugin was loaded again"),
            },
        };
        // SAFETY: null means all streams. What the plugin has printed would die with the process.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        let answer = serde_json::to_string(&Answer { checked, devices })?;
        (&channel).write_all((answer + "\n").as_bytes())?;
    }
    Ok(())
}

//! The process that holds the plugin.
//!
//! It is forked from the caller without an exec, because we cannot add an entry point to a test
//! binary's `main`.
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

use wd_core::{comp::Compression, copy::Copying, sum::Summing};
use wd_driver_plugin::Plugin;

use super::{RuleRequest, RuleResponse, unknown};
use crate::{Rule, case::violation, device_set::DeviceSet};

/// The channel's descriptor in the child. All above it are closed.
const CHANNEL: libc::c_int = 3;

/// Starts a child that answers on `channel` and prints to `output`, and returns its process id.
pub(super) fn start(
    file: &Path,
    channel: UnixStream,
    output: PipeWriter,
) -> io::Result<libc::pid_t> {
    let dev_null = File::open("/dev/null")?;
    // SAFETY: the child never returns to the caller's code. The C library keeps its allocator and
    // loader usable after a fork, and a child that deadlocks on an inherited Rust lock is killed
    // and replaced: see `serve`.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            // The descriptor of the caller's logger is about to be closed, so turn logging off.
            log::set_max_level(log::LevelFilter::Off);
            // SAFETY: this is the only thread, and it never drops the owners of the closed descriptors.
            let channel = unsafe {
                libc::dup2(dev_null.as_raw_fd(), libc::STDIN_FILENO);
                libc::dup2(output.as_raw_fd(), libc::STDOUT_FILENO);
                libc::dup2(output.as_raw_fd(), libc::STDERR_FILENO);
                libc::dup2(channel.as_raw_fd(), CHANNEL);
                libc::syscall(libc::SYS_close_range, CHANNEL + 1, libc::c_uint::MAX, 0);
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
                // The caller's handlers would hide a crash. SIGPIPE stays ignored, as Rust expects.
                for signal in (1..libc::SIGSYS).filter(|&signal| signal != libc::SIGPIPE) {
                    libc::signal(signal, libc::SIG_DFL);
                }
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
    let mut device_set = DeviceSet::default();
    for line in BufReader::new(&channel).lines() {
        let RuleRequest { rule, device, timeout } = serde_json::from_str(&line?)?;
        let mut devices = Vec::new();
        let checked = match rule {
            Rule::Load => match Plugin::load(file) {
                Ok(plugin) => {
                    device_set.add(&plugin.driver::<Compression>());
                    device_set.add(&plugin.driver::<Copying>());
                    device_set.add(&plugin.driver::<Summing>());
                    devices.extend(device_set.devices.iter().map(|(entry, _)| entry.clone()));
                    device_set.load_result()
                }
                Err(error) => violation(error.cause()),
            },
            Rule::UnknownTasks => unknown::check(file),
            Rule::Exit => break,
            _ => match device_set.devices.get(device) {
                Some((_, check)) => check(rule, timeout),
                None => violation("the device was gone when the plugin was loaded again"),
            },
        };
        // SAFETY: null means all streams. The flush keeps the plugin's buffered output from being
        // lost when the process is killed.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        let response = serde_json::to_string(&RuleResponse { checked, devices })?;
        (&channel).write_all((response + "\n").as_bytes())?;
    }
    Ok(())
}

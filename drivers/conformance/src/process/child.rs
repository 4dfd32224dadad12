//! The process that holds the plugin.
//!
//! A forked copy of a threaded program may inherit held locks, and a test binary's `main` is not
//! ours to change. So the program is started afresh, and a constructor takes it over.
#![allow(unsafe_code)]

use std::{
    env,
    ffi::OsStr,
    fs::File,
    io::{self, BufRead, BufReader, Write},
    os::{
        fd::{AsFd, AsRawFd},
        unix::{ffi::OsStrExt, net::UnixStream},
    },
    path::PathBuf,
};

use wd_driver_plugin::Plugin;

use super::{Answer, PLUGIN_VARIABLE, Question, unknown};
use crate::{Rule, case::broken, census::Census};

#[used]
// SAFETY: the section holds pointers to C functions, which may ignore their arguments.
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = take_over;

extern "C" fn take_over() {
    // SAFETY: the name is a C string, and nothing changes the environment this early.
    if unsafe { libc::getenv(PLUGIN_VARIABLE.as_ptr()) }.is_null() {
        return;
    }
    // SAFETY: no arguments to get wrong. Whoever starts a set-uid program must not choose its code.
    if unsafe { libc::getauxval(libc::AT_SECURE) } != 0 {
        return;
    }
    let code = serve().map_or_else(
        |error| {
            eprintln!("{PLUGIN_VARIABLE:?} is set, but no check is talking to us: {error}");
            1
        },
        |()| 0,
    );
    // This runs the plugin's destructors.
    std::process::exit(code);
}

/// Moves the parent's channel off the standard input, where the plugin might use it.
fn detach() -> io::Result<(PathBuf, UnixStream)> {
    let variable = OsStr::from_bytes(PLUGIN_VARIABLE.to_bytes());
    let file = env::var_os(variable).unwrap_or_default().into();
    let channel = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    channel.peer_addr()?;
    let nothing = File::open("/dev/null")?;
    // SAFETY: there is one thread so far, and the arguments are valid.
    unsafe {
        env::remove_var(variable);
        libc::dup2(nothing.as_raw_fd(), libc::STDIN_FILENO);
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
        // As in any Rust program that has reached `main`.
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
    }
    Ok((file, channel))
}

fn serve() -> io::Result<()> {
    let (file, channel) = detach()?;
    let mut census = Census::default();
    for line in BufReader::new(&channel).lines() {
        let Question { rule, device, timeout } = serde_json::from_str(&line?)?;
        let mut devices = Vec::new();
        let checked = match rule {
            Rule::Load => match Plugin::load(&file) {
                Ok(plugin) => {
                    census.add(&plugin.compression());
                    census.add(&plugin.copying());
                    devices.extend(census.devices.iter().map(|(listed, _)| listed.clone()));
                    census.loaded()
                }
                Err(error) => broken(error.cause()),
            },
            Rule::UnknownTasks => unknown::check(&file),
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

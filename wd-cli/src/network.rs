//! The options that make a network, shared by every subcommand that has peers.

use std::{
    io,
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use clap::Args;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use wd_copy::{Key, Listener, Network, NetworkBuilder, link::Uri};

use crate::{problem::Result, stdio};

const INITIAL_BACKOFF: Duration = Duration::from_millis(2);
const MAX_BACKOFF: Duration = Duration::from_millis(100);

/// Who is admitted, and whether the link is encrypted.
#[derive(Debug, Args)]
pub struct SecurityArgs {
    /// A secret of 16 to 4096 bytes that both sides must have [default: only this user, on this machine]
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// Do not encrypt, on a trusted network; both sides must ask for it
    #[arg(long)]
    plaintext: bool,
}

#[derive(Debug, Args)]
pub struct NetworkArgs {
    #[command(flatten)]
    security: SecurityArgs,
    /// Give up on a peer that answers nothing for this long [default: 8]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<Duration>,
}

impl SecurityArgs {
    pub fn is_given(&self) -> bool {
        self.key_file.is_some() || self.plaintext
    }

    pub fn builder(&self) -> Result<NetworkBuilder> {
        raise_descriptor_limit();
        let builder = wd_rpc::network_from_env()?.plaintext(self.plaintext);
        let key = self.key_file.as_ref().map(Key::from_file).transpose()?;
        Ok(key.into_iter().fold(builder, NetworkBuilder::key))
    }
}

impl NetworkArgs {
    pub fn builder(&self) -> Result<NetworkBuilder> {
        Ok(self.timeout.into_iter().fold(self.security.builder()?, NetworkBuilder::peer_timeout))
    }
}

/// Each link takes several descriptors, and the usual soft limit of 1024 is low for the sake of
/// `select`, which wd does not use.
fn raise_descriptor_limit() {
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        // Ignore a failure: if the limit is too low, later errors say so.
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    }
}

/// Listens, and prints the address on stderr if `is_verbose` or if the system chose the port.
pub fn listen(network: &Network, uri: &str, is_verbose: bool) -> Result<Listener> {
    let listener = network.listen(uri)?;
    announce(Some(uri), &listener.uri(), is_verbose)?;
    Ok(listener)
}

/// Prints the address as [`listen`] does, for callers that create their own listener.
pub fn announce(asked: Option<&str>, bound: &Uri, is_verbose: bool) -> Result<()> {
    let asked = asked.map(str::parse).transpose()?;
    if is_verbose || asked.as_ref().is_none_or(asks_for_any_port) {
        stdio::print_on_stderr(&format!("listening at {bound}\n"));
    }
    Ok(())
}

fn asks_for_any_port(uri: &Uri) -> bool {
    let port = uri.address().rsplit_once(':').and_then(|(_, port)| port.parse::<u16>().ok());
    uri.scheme() != "shm" && port == Some(0)
}

/// Repeats `connect` for up to `timeout` while nobody listens. Any other failure is final.
pub fn await_listener<T>(
    timeout: Duration,
    mut connect: impl FnMut() -> wd_copy::Result<T>,
) -> wd_copy::Result<T> {
    let (began, mut pause) = (Instant::now(), INITIAL_BACKOFF);
    loop {
        match connect() {
            Err(error) if is_connection_refused(&error) && began.elapsed() < timeout => {}
            outcome => return outcome,
        }
        thread::sleep(pause);
        pause = MAX_BACKOFF.min(2 * pause);
    }
}

fn is_connection_refused(error: &wd_copy::Error) -> bool {
    error.io_error().is_some_and(|cause| cause.kind() == io::ErrorKind::ConnectionRefused)
}

pub fn parse_seconds(text: &str) -> std::result::Result<Duration, &'static str> {
    let seconds = text.trim().trim_end_matches(['s', 'S']).trim_end().parse().ok();
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("expected a number of seconds, such as 30 or 0.5")
}

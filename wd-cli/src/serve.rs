//! `wd serve`: this machine's engines, for other machines' `--remote`.

use std::{
    io::{self, Read},
    net::TcpListener,
    os::unix::net::UnixStream,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use clap::Args;
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    low_level::pipe,
};
use wd_copy::{Key, NetworkBuilder};
use wd_remote::{Server, ServerBuilder};
use wd_rpc::NodeBuilder;

use crate::{
    ctl::MembershipArgs,
    engine::LocalEngineArgs,
    files::parse_size,
    metrics,
    network::{self, NetworkArgs, parse_seconds},
    problem::{Problem, Result},
    stdio,
};

#[derive(Debug, Args)]
pub struct ServeArgs {
    /// Where to listen: shm://NAME, tcp://HOST:PORT or verbs://HOST:PORT [default: as $CRT_PHY_ADDR_STR,
    /// $OFI_INTERFACE and $OFI_PORT say]
    uri: Option<String>,
    /// Say when it listens
    #[arg(short, long)]
    verbose: bool,
    /// The longest input of one request [default: 64M]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_input: Option<u64>,
    /// The most that one request may decode to [default: 64M]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_output: Option<u64>,
    /// The most that one client's requests may hold in buffers [default: 256M]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    client_memory: Option<u64>,
    /// The same for all clients together [default: 1G]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<u64>,
    /// After SIGTERM or SIGINT, how long accepted requests may take
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, default_value = "30")]
    drain_timeout: Duration,
    /// A second key, which wd ctl then needs to switch the policy or inject faults, and a server to join
    #[arg(long, value_name = "FILE")]
    control_key_file: Option<PathBuf>,
    /// Serve /metrics over HTTP, for Prometheus; PORT alone is on loopback
    #[arg(long, value_name = "[HOST:]PORT")]
    metrics: Option<String>,
    #[command(flatten)]
    membership: MembershipArgs,
    #[command(flatten)]
    network: NetworkArgs,
    #[command(flatten)]
    engine: LocalEngineArgs,
}

impl ServeArgs {
    pub fn run(&self) -> Result<()> {
        let cannot_wait = |error| Problem::Error(format!("cannot wait for signals: {error}"));
        let mut signals = catch_signals().map_err(cannot_wait)?;
        let control_key = self.control_key_file.as_ref().map(Key::from_file).transpose()?;
        let network = control_key
            .clone()
            .into_iter()
            .fold(self.network.builder()?, NetworkBuilder::control_key)
            .build()?;
        let members_network = match control_key {
            Some(key) => self.network.builder()?.key(key).build()?,
            None => network.clone(),
        };
        let scraped = self.metrics.as_deref().map(metrics::bind).transpose()?;
        let node = NodeBuilder::server_from_env()?;
        self.engine.run(|engines| {
            let builder = self.limit(engines.server());
            let (builder, uri) = (builder.node(node).network(&network), self.uri.as_deref());
            let builder = uri.into_iter().fold(builder, ServerBuilder::listen);
            let server = Arc::new(self.membership.build(builder, &members_network)?);
            network::announce(uri, server.uri(), self.verbose)?;
            if let Some(listener) = scraped {
                self.serve_metrics(listener, &server)?;
            }
            signals.read_exact(&mut [0]).map_err(cannot_wait)?;
            if !server.drain(self.drain_timeout) {
                let cause = "--drain-timeout passed; clients run the remaining requests elsewhere";
                return Err(Problem::Warning(cause.into()));
            }
            Ok(())
        })
    }

    fn serve_metrics(&self, listener: TcpListener, server: &Arc<Server>) -> Result<()> {
        let port = self.metrics.iter().filter_map(|it| it.trim().rsplit(':').next()).next();
        if let Ok(address) = listener.local_addr()
            && (self.verbose || port == Some("0"))
        {
            stdio::print_on_stderr(&format!("metrics at http://{address}/metrics\n"));
        }
        let server = Arc::downgrade(server);
        metrics::serve(listener, move || Some(server.upgrade()?.metrics()))
    }

    fn limit(&self, builder: ServerBuilder) -> ServerBuilder {
        let limits: [(_, fn(_, _) -> _); 4] = [
            (self.max_input, ServerBuilder::max_input),
            (self.max_output, ServerBuilder::max_output),
            (self.client_memory, ServerBuilder::client_memory),
            (self.memory, ServerBuilder::memory),
        ];
        limits.into_iter().fold(builder, |builder, (bytes, set)| match bytes {
            Some(bytes) => set(builder, usize::try_from(bytes).unwrap_or(usize::MAX)),
            None => builder,
        })
    }
}

/// A stream that gets a byte for each signal to stop.
fn catch_signals() -> io::Result<UnixStream> {
    let (reader, writer) = UnixStream::pair()?;
    pipe::register(SIGINT, writer.try_clone()?)?;
    pipe::register(SIGTERM, writer)?;
    Ok(reader)
}

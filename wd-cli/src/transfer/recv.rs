//! `wd recv`.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock, mpsc},
    time::Duration,
};

use clap::Args;
use wd_comp::Codec;
use wd_copy::{CallbackError, Chunk, Connection, Destination, Format, Listener, Peer, Summary};

use super::{SharedArgs, TRANSFER_KEY, output::Output, permissions::SourcePermissions, watch};
use crate::{
    files::Progress,
    network,
    problem::{Problem, Result},
};

#[derive(Debug, Args)]
pub struct RecvArgs {
    /// Where to listen: shm://NAME, tcp://HOST:PORT or verbs://HOST:PORT; port 0 takes a free one
    uri: String,
    /// The file to write, which appears only when complete; - is stdout
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Replace an existing file
    #[arg(short, long)]
    force: bool,
    /// Tell the address once it listens
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    shared: SharedArgs,
}

impl RecvArgs {
    pub fn run(&self) -> Result<()> {
        self.shared.run(|engine, builder| {
            // This loads the plugins, so that a bad one fails before a sender has begun.
            Codec::builder(Format::Gzip).engine(engine).build()?;
            let network = builder.build()?;
            let mut output = Output::create(&self.output, self.force)?;
            let (connection, source_permissions) =
                accept(network::listen(&network, &self.uri, self.verbose)?)?;
            output.limit_to(source_permissions)?;
            self.receive(&network.peer(connection)?, output)
        })
    }

    fn receive(&self, peer: &Peer, mut output: Output) -> Result<Summary> {
        let progress = Progress::new(!self.shared.quiet, self.output.as_os_str() == "-");
        let (name, total) = (output.name.clone(), Arc::new(OnceLock::new()));
        let (declared, (report, reported)) = (total.clone(), mpsc::channel());
        let destination = Destination::stream(move |chunk| {
            declared.get_or_init(|| chunk.total());
            store(chunk, &mut output).map_err(|problem| {
                let cause = for_the_sender(&problem);
                let _ = report.send(problem);
                cause
            })
        });
        let mut meter = None;
        let result = watch(peer.receive(TRANSFER_KEY, destination), |bytes| {
            if let Some(&total) = total.get() {
                meter.get_or_insert_with(|| progress.meter(&name, total)).show(bytes);
            }
        });
        result.map_err(|error| match reported.try_recv() {
            // The target appeared during the transfer. The received data is lost, so this is an
            // error and not a warning.
            Ok(Problem::Refusal(message)) => Problem::Error(message),
            Ok(problem) => problem,
            Err(_) => error.into(),
        })
    }
}

/// Waits for a sender, and then stops listening.
fn accept(mut listener: Listener) -> Result<(Connection, SourcePermissions)> {
    loop {
        let Some(connection) = listener.accept_connection(Duration::MAX)? else { continue };
        match SourcePermissions::from_purpose(connection.purpose()) {
            Some(source_permissions) => return Ok((connection, source_permissions)),
            None => log::warn!("dropped {}, which did not come with a file", connection.peer()),
        }
    }
}

/// The sender succeeds only after the last callback, and so only once the file is there.
fn store(chunk: Chunk<'_>, output: &mut Output) -> Result<()> {
    chunk.parts().try_for_each(|part| output.write(part))?;
    if chunk.is_last() { output.complete() } else { Ok(()) }
}

fn for_the_sender(problem: &Problem) -> CallbackError {
    match problem {
        Problem::Error(message) | Problem::Refusal(message) => message.as_str().into(),
        _ => "nobody reads its output any more".into(),
    }
}

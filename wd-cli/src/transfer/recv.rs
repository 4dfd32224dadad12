//! `wd recv`.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock, atomic::Ordering::Relaxed, mpsc},
    time::Duration,
};

use clap::Args;
use wd_comp::Codec;
use wd_copy::{CallbackError, Connection, Destination, Format, Listener, Peer, Summary};
use wd_core::wait::lock::Mutex;

use super::{
    PLAIN_KEY, RECORDS_KEY, SharedArgs,
    assembler::Assembler,
    inventory,
    output::Output,
    purpose::{Purpose, Shape},
    records::Decoder,
    watch,
};
use crate::{
    files::Progress,
    network,
    problem::{Problem, Result, printable},
};

/// How long a receiver that cannot begin waits to tell its sender why.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, Args)]
pub struct RecvArgs {
    /// Where to listen: shm://NAME, tcp://HOST:PORT or verbs://HOST:PORT; port 0 takes a free one
    uri: String,
    /// The file to write, which appears only when complete; - is stdout. An interrupted file stays
    /// as FILE.wd-partial, and the next run resumes it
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
            output.claim_partial()?;
            let (connection, purpose) =
                accept(network::listen(&network, &self.uri, self.verbose)?)?;
            let peer = network.peer(connection)?;
            let prepared = if purpose.shape.is_some() { output.make_resumable() } else { Ok(()) };
            prepared
                .and_then(|()| output.limit_to(purpose.permissions))
                .inspect_err(|problem| refuse(&peer, problem))?;
            let (skipped, position) = Default::default();
            let assembler =
                Arc::new(Mutex::new(Assembler { output, decoder: None, skipped, position }));
            let result = self.receive(&peer, purpose.shape, &assembler);
            let Assembler { output, skipped, .. } = &mut *assembler.lock();
            let result = result.map_err(|problem| naming_what_is_kept(problem, output));
            let bytes = output.position();
            // The callback may be dropped too late to do this before the process ends.
            output.abandon();
            result.map(|mut summary| {
                summary.bytes = bytes;
                (summary, *skipped)
            })
        })
    }

    fn receive(
        &self,
        peer: &Peer,
        shape: Option<Shape>,
        assembler: &Arc<Mutex<Assembler>>,
    ) -> Result<Summary> {
        let progress = Progress::new(!self.shared.quiet, self.output.as_os_str() == "-");
        let total = Arc::new(OnceLock::new());
        let (key, name, position) = {
            let assembler = &mut *assembler.lock();
            let partial = assembler.output.partial().filter(|partial| partial.old_len > 0);
            if let Some(Shape { len, .. }) = shape.filter(|it| it.has_holes || partial.is_some()) {
                let name = partial.map_or(&self.output, |partial| &partial.location.display_path);
                let listed = partial.map(|partial| (&partial.file, partial.old_len.min(len)));
                let mut meter = progress.meter(name, listed.map(|(_, len)| len));
                inventory::send(peer, listed, |position| meter.show(position))?;
                assembler.decoder = Some(Decoder::new(len));
                total.get_or_init(|| Some(len));
            }
            let key = if assembler.decoder.is_some() { RECORDS_KEY } else { PLAIN_KEY };
            (key, assembler.output.name.clone(), assembler.position.clone())
        };
        let (assembler, declared, (report, reported)) =
            (assembler.clone(), total.clone(), mpsc::channel());
        let destination = Destination::stream(move |chunk| {
            declared.get_or_init(|| chunk.total());
            assembler.lock().store(chunk).map_err(|problem| {
                let cause = for_the_sender(&problem);
                let _ = report.send(problem);
                cause
            })
        });
        let mut meter = None;
        let result = watch(peer.receive(key, destination), |_| {
            if let Some(&total) = total.get() {
                meter
                    .get_or_insert_with(|| progress.meter(&name, total))
                    .show(position.load(Relaxed));
            }
        });
        result.map_err(|error| match reported.try_recv() {
            // The target appeared during the transfer, which has therefore failed. So this is an
            // error and not a warning.
            Ok(Problem::Refusal(message)) => Problem::Error(message),
            Ok(problem) => problem,
            Err(_) => error.into(),
        })
    }
}

/// Waits for a sender, and then stops listening.
fn accept(mut listener: Listener) -> Result<(Connection, Purpose)> {
    loop {
        let Some(connection) = listener.accept_connection(Duration::MAX)? else { continue };
        match Purpose::parse(connection.purpose()) {
            Some(purpose) => return Ok((connection, purpose)),
            None => log::warn!("dropped {}, which did not come with a file", connection.peer()),
        }
    }
}

/// Fails the sender's offer with `problem` as the cause.
fn refuse(peer: &Peer, problem: &Problem) {
    let cause = for_the_sender(problem).to_string();
    let destination = Destination::stream(move |_| Err(cause.as_str().into()));
    let _ = peer.receive(PLAIN_KEY, destination.timeout(REFUSAL_TIMEOUT)).wait();
}

fn naming_what_is_kept(problem: Problem, output: &Output) -> Problem {
    match (problem, output.partial().filter(|partial| partial.is_worth_keeping())) {
        (Problem::Error(message), Some(partial)) => Problem::Error(format!(
            "{message}; what has arrived is kept in {}: run both commands again to resume",
            printable(&partial.location.display_path)
        )),
        (problem, _) => problem,
    }
}

fn for_the_sender(problem: &Problem) -> CallbackError {
    match problem {
        Problem::Error(message) | Problem::Refusal(message) => message.as_str().into(),
        _ => "nobody reads its output any more".into(),
    }
}

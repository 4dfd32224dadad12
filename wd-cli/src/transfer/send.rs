//! `wd send`.

use std::{path::PathBuf, time::Duration};

use clap::Args;
use wd_comp::Codec;
use wd_copy::{Engine, Format, Source};

use super::{SharedArgs, input::Input, sender::Sender};
use crate::{
    files::{Progress, parse_size},
    formats, network,
    problem::Result,
};

#[derive(Debug, Args)]
pub struct SendArgs {
    /// What to send; - is stdin
    file: PathBuf,
    /// Where wd recv listens: shm://NAME, tcp://HOST:PORT or verbs://HOST:PORT
    uri: String,
    /// Compress each chunk on its way, where that pays
    #[arg(long, value_name = "FORMAT", value_parser = formats::parser(), ignore_case = true)]
    compress: Option<Format>,
    /// The level to compress at, also written as in -1 or -9
    #[arg(long, value_name = "N", allow_negative_numbers = true, requires = "compress")]
    level: Option<i32>,
    /// The size of a chunk, from 4K to 64M [default: 2M]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    chunk_size: Option<u64>,
    /// How long to keep trying while nobody listens
    #[arg(long, value_name = "SECONDS", value_parser = network::parse_seconds, default_value = "5")]
    wait: Duration,
    #[command(flatten)]
    shared: SharedArgs,
}

impl SendArgs {
    pub fn run(&self) -> Result<()> {
        self.shared.run(|engine, mut builder| {
            if let Some(size) = self.chunk_size {
                builder = builder.chunk_size(size.try_into().unwrap_or(usize::MAX));
            }
            // A receiver accepts only one connection, so check everything possible before
            // connecting.
            let (network, source) = (builder.build()?, self.source(engine)?);
            let mut input = Input::open(&self.file)?;
            let purpose = input.purpose().to_bytes();
            let connection =
                network::await_listener(self.wait, || network.open(&self.uri, &purpose))?;
            let (peer, progress) =
                (network.peer(connection)?, Progress::new(!self.shared.quiet, false));
            Sender::new(&peer, source, input, &progress).run(network.chunk_size())
        })
    }

    fn source(&self, engine: &Engine) -> Result<Source> {
        let source = Source::new().checksums(true);
        let Some(format) = self.compress else { return Ok(source) };
        let level = self.level.unwrap_or(format.default_level());
        // This checks the level and loads the plugins.
        Codec::builder(format).level(level).engine(engine).build()?;
        Ok(source.compress(format, level))
    }
}

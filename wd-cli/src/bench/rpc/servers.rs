//! One client that keeps several servers busy. Their devices are models that only let time pass.

use std::{fmt, time::Duration};

use clap::Args;
use serde::Serialize;
use wd_comp::{Engine, Verify};
use wd_remote::{Remote, Server};

use crate::{
    bench::{
        peer::{EncryptionArgs, Parent, PeerProcess, private_uri},
        sched::rig,
    },
    problem::Result,
};

const DEVICE_MB_PER_S: u64 = 120;
const BLOCK: usize = 256 << 10;

#[derive(Debug, Args)]
pub struct ServerArgs {
    uri: String,
    #[command(flatten)]
    encryption: EncryptionArgs,
}

impl ServerArgs {
    pub fn run(&self) -> Result<()> {
        let engine = rig::engine([rig::model(DEVICE_MB_PER_S)])?.contexts(1).build()?;
        let server = Server::builder(&engine).verify(Verify::Never);
        let server =
            server.network(&self.encryption.network().build()?).listen(&self.uri).build()?;
        Parent::attach(&server.uri().to_string())?.next_command()
    }
}

/// Field names are the JSON keys, on which scripts depend.
#[derive(Serialize)]
pub struct Report {
    simulated: bool,
    link: &'static str,
    servers: u8,
    server_mb_per_s: u64,
    block_bytes: usize,
    mb_per_s: f64,
    share_of_sum: f64,
}

pub fn measure(
    link: &'static str,
    encryption: EncryptionArgs,
    servers: u8,
    time: Duration,
) -> Result<Report> {
    let start = |_| PeerProcess::start(&["rpc-model", &private_uri(link)], encryption);
    let (_processes, uris): (Vec<_>, Vec<_>) = (0..servers).map(start).collect::<Result<_>>()?;
    let remote = Remote::connect(&encryption.network().build()?, uris)?;
    let engine = Engine::builder().builtin_drivers(false).driver(remote).build()?;
    let codec = rig::codec(&engine).build()?;
    let mb_per_s = rig::saturate(&codec, &vec![1; BLOCK], |elapsed| elapsed < time)?;
    Ok(Report {
        simulated: true,
        link,
        servers,
        server_mb_per_s: DEVICE_MB_PER_S,
        block_bytes: BLOCK,
        mb_per_s,
        share_of_sum: mb_per_s / (u64::from(servers) * DEVICE_MB_PER_S) as f64,
    })
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { link, servers, server_mb_per_s, block_bytes, mb_per_s, share_of_sum, .. } = self;
        writeln!(f, "simulated: {server_mb_per_s} MB/s a server; blocks of {block_bytes} bytes\n")?;
        writeln!(f, "link  servers    MB/s  of their sum")?;
        writeln!(f, "{link:<4} {servers:>8} {mb_per_s:>7.1} {:>12.1}%", 100.0 * share_of_sum)
    }
}

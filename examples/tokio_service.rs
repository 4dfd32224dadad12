//! Serves many clients on tokio, each with a deadline. wd's own threads do the work and wake the
//! tasks, so the runtime never blocks.

use std::time::Duration;

use tokio::task::JoinSet;
use wd_comp::{Buffer, Codec, ErrorKind, Format, Request, Terms};

/// Returns the compressed reply, or `None` if the client should get it as it is.
async fn encode(
    gzip: Codec,
    reply: Vec<u8>,
    patience: Duration,
) -> wd_comp::Result<Option<Buffer>> {
    let room = Buffer::with_capacity(gzip.bound(reply.len()));
    let terms = Terms::new().timeout(patience);
    let done = gzip.submit_with(Request::compress(reply, room), terms).await;
    match done.result {
        Ok(_) => Ok(Some(done.dst)),
        Err(error) if error.kind() == ErrorKind::TimedOut => Ok(None),
        Err(error) => Err(error),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let gzip = Codec::new(Format::Gzip)?;
    let reply = |client: u32| format!("hello, client {client}\n").repeat(2000).into_bytes();
    let mut clients = JoinSet::new();
    for client in 0..100 {
        let patience = if client % 10 == 0 { Duration::ZERO } else { Duration::from_secs(60) };
        let encoded = encode(gzip.clone(), reply(client), patience);
        clients.spawn(async move { (client, encoded.await) });
    }

    let mut late = 0;
    for (client, encoded) in clients.join_all().await {
        match encoded? {
            Some(packed) => assert_eq!(gzip.decompress(&packed)?, reply(client)),
            None => late += 1,
        }
    }
    println!("{} replies were compressed, and {late} missed their deadline", 100 - late);
    Ok(())
}

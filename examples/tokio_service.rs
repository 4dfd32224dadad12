//! Serves many clients on tokio, each with a deadline. wd's own threads do the work and wake the
//! tasks, so the runtime never blocks.

use std::time::Duration;

use tokio::task::JoinSet;
use wd_comp::{Buffer, Codec, ErrorKind, Format, Request, Result, Terms};

const CLIENTS: u32 = 100;
/// `submit` never waits, so the service itself bounds the work under way.
const AT_ONCE: usize = 16;

enum Body {
    Packed(Buffer),
    Plain(Vec<u8>),
}

/// Compresses `reply`, or gives it back if that takes too long.
async fn encode(gzip: Codec, reply: Vec<u8>, patience: Duration) -> Result<Body> {
    // The request gets a copy: if it has begun when time runs out, its buffers do not come back.
    let request = Request::compress(&reply[..], Buffer::with_capacity(gzip.bound(reply.len())));
    let done = gzip.submit_with(request, Terms::new().timeout(patience)).await;
    match done.result {
        Ok(_) => Ok(Body::Packed(done.dst)),
        Err(error) if error.kind() == ErrorKind::TimedOut => Ok(Body::Plain(reply)),
        Err(error) => Err(error),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let gzip = Codec::new(Format::Gzip)?;
    let reply = |client: u32| format!("hello, client {client}\n").repeat(2000).into_bytes();
    let (mut waiting, mut serving, mut late) = (0..CLIENTS, JoinSet::new(), 0);
    loop {
        for client in waiting.by_ref().take(AT_ONCE - serving.len()) {
            let patience = if client % 10 == 0 { Duration::ZERO } else { Duration::from_secs(60) };
            let body = encode(gzip.clone(), reply(client), patience);
            serving.spawn(async move { (client, body.await) });
        }
        let Some((client, body)) = serving.join_next().await.transpose()? else { break };
        let received = match body? {
            Body::Packed(packed) => gzip.decompress(&packed)?,
            Body::Plain(plain) => {
                late += 1;
                plain
            }
        };
        assert_eq!(received, reply(client));
    }
    println!("{} replies were compressed, and {late} missed their deadline", CLIENTS - late);
    Ok(())
}

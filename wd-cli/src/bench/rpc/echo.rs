//! Calls that a peer process answers with their own 8 bytes.

use std::{
    fmt,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use clap::Args;
use serde::Serialize;
use wd_rpc::{Context, Endpoint, Network, Node, Procedure};

use crate::{
    bench::peer::{EncryptionArgs, Parent, PeerProcess, private_uri},
    problem::{Problem, Result},
};

/// Not a `u64`, which would travel in fewer bytes while it is small.
type Word = [u8; 8];

const ECHO: Procedure<Word, Word> = Procedure::new(1, 1, 0);
/// A reply that takes longer counts as missing.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// Reading the clock after every call would add to a round trip.
const ROUNDS_PER_CLOCK_READ: u64 = 32;

#[derive(Debug, Args)]
pub struct ServerArgs {
    uri: String,
    #[command(flatten)]
    encryption: EncryptionArgs,
}

impl ServerArgs {
    pub fn run(&self) -> Result<()> {
        let network = self.encryption.network().build()?;
        let node = Node::builder().network(&network).listen(&self.uri).build()?;
        node.register(ECHO, |word, reply| reply.send(&word))?;
        let _parent = Parent::attach(&node.uri().expect("it listens").to_string())?;
        let context = node.context(0);
        loop {
            context.poll(Duration::MAX);
        }
    }
}

/// Field names are the JSON keys, on which scripts depend.
#[derive(Serialize)]
pub struct Report {
    link: &'static str,
    encrypted: bool,
    inflight: u16,
    requests: u64,
    requests_per_s: f64,
    round_trip_us: f64,
}

pub fn measure(
    link: &'static str,
    encryption: EncryptionArgs,
    inflight: u16,
    time: Duration,
) -> Result<Report> {
    let (_server, uri) = PeerProcess::start(&["rpc-echo", &private_uri(link)], encryption)?;
    let mut client = Client::new(&encryption.network().build()?, &uri, inflight, CALL_TIMEOUT)?;
    // This connects, and warms up.
    client.run_for(time / 10)?;
    let (rounds, elapsed) = client.run_for(time)?;
    let (requests, seconds) = (rounds * u64::from(inflight), elapsed.as_secs_f64());
    Ok(Report {
        link,
        encrypted: encryption.encrypts(link),
        inflight,
        requests,
        requests_per_s: requests as f64 / seconds,
        round_trip_us: 1e6 * seconds / rounds as f64,
    })
}

struct Client {
    context: Context,
    server: Endpoint,
    inflight: u16,
    sent: u64,
    replies: Arc<Replies>,
}

#[derive(Default)]
struct Replies {
    count: AtomicU64,
    first_fault: OnceLock<String>,
}

impl Client {
    fn new(network: &Network, uri: &str, inflight: u16, timeout: Duration) -> Result<Self> {
        let context = Node::builder()
            .network(network)
            .credits(inflight.into())
            .timeout(timeout)
            .build()?
            .context(0);
        let (sent, replies) = Default::default();
        Ok(Self { context, server: Endpoint::new(uri)?, inflight, sent, replies })
    }

    /// Returns the number of rounds, and how long they took.
    fn run_for(&mut self, time: Duration) -> Result<(u64, Duration)> {
        let (start, mut rounds) = (Instant::now(), 0);
        while rounds == 0 || start.elapsed() < time {
            (0..ROUNDS_PER_CLOCK_READ).try_for_each(|_| self.round())?;
            rounds += ROUNDS_PER_CLOCK_READ;
        }
        Ok((rounds, start.elapsed()))
    }

    /// Makes `inflight` calls and waits for them all, as Mercury's `hg_rate` does.
    fn round(&mut self) -> Result<()> {
        if self.inflight == 1 {
            let word = self.next_word();
            return check(word, self.context.call(&self.server, ECHO, &word))
                .map_err(Problem::Error);
        }
        for _ in 0..self.inflight {
            let (word, replies) = (self.next_word(), self.replies.clone());
            self.context.request(&self.server, ECHO, &word).submit(move |reply| {
                if let Err(fault) = check(word, reply) {
                    replies.first_fault.get_or_init(|| fault);
                }
                replies.count.fetch_add(1, Relaxed);
            })?;
        }
        while self.replies.count.load(Relaxed) < self.sent {
            // Each call ends by its timeout at the latest.
            if self.context.poll(2 * CALL_TIMEOUT) == 0 {
                return Err(Problem::Error("a call was lost".into()));
            }
        }
        self.replies.first_fault.get().map_or(Ok(()), |fault| Err(Problem::Error(fault.clone())))
    }

    /// Returns a unique payload in which every byte varies between calls.
    fn next_word(&mut self) -> Word {
        self.sent += 1;
        self.sent.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes()
    }
}

fn check(sent: Word, reply: wd_rpc::Result<Word>) -> std::result::Result<(), String> {
    match reply {
        Ok(word) if word == sent => Ok(()),
        Ok(_) => Err("a reply differs from its call".into()),
        Err(error) => Err(format!("a call failed: {error}")),
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { link, inflight, requests, requests_per_s, round_trip_us, .. } = self;
        writeln!(f, "an echo of 8 bytes; {requests} calls, each verified\n")?;
        writeln!(f, "link  in flight  requests/s  round trip µs")?;
        writeln!(f, "{link:<4} {inflight:>10} {requests_per_s:>11.0} {round_trip_us:>14.2}")
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use wd_rpc::Reply;

    use super::*;

    /// The client's result against a server that passes its 7th call to `mishandle`.
    fn outcome(
        inflight: u16,
        timeout: Duration,
        mishandle: impl Fn(Word, Reply<Word>) + Send + Sync + 'static,
    ) -> String {
        let (uri, calls) = (private_uri("shm"), AtomicU64::new(1));
        let server = Node::builder().listen(&uri).build().unwrap();
        let handler = move |word, reply: Reply<Word>| match calls.fetch_add(1, Relaxed) {
            7 => mishandle(word, reply),
            _ => reply.send(&word),
        };
        server.register(ECHO, handler).unwrap();
        server.context(0).run_in_background().unwrap();
        format!(
            "{:?}",
            Client::new(&Network::new().unwrap(), &uri, inflight, timeout)
                .unwrap()
                .run_for(Duration::ZERO)
        )
    }

    #[test]
    fn one_wrong_bit_is_caught() {
        for inflight in [1, 4] {
            let outcome = outcome(inflight, CALL_TIMEOUT, |mut word, reply| {
                word[7] ^= 1;
                reply.send(&word);
            });
            assert!(outcome.contains("a reply differs"), "{outcome}");
        }
    }

    #[test]
    fn one_missing_reply_is_caught() {
        for inflight in [1, 4] {
            let kept = Mutex::new(Vec::new());
            let keep = move |_, reply| kept.lock().unwrap().push(reply);
            let outcome = outcome(inflight, Duration::from_millis(200), keep);
            assert!(outcome.contains("a call failed"), "{outcome}");
        }
    }
}

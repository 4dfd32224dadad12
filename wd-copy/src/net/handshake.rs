//! Agreeing on a version, and proving the key by challenge. With no key, the empty one is proved.
//!
//! The caller proves first, so that a stranger gets nothing from a listener to guess keys against.

use std::{
    os::fd::AsRawFd,
    time::{Duration, Instant},
};

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::Sha256;
use wd_core::{
    Error, ErrorKind, Result,
    link::{Event, Link},
};

use super::{Connection, Key, sleep};
use crate::wire::{Failure, violation};

const MAGIC: [u8; 4] = *b"wdln";
/// The newest version of the wire protocol. Both sides speak the lower of their two.
const VERSION: u8 = 1;
pub(super) const LONGEST_PURPOSE: usize = 256;
/// How long a caller may take for each of its two messages.
const PATIENCE: Duration = Duration::from_secs(5);

type Nonce = [u8; 32];
type Proof = [u8; 32];

#[derive(Serialize, Deserialize)]
struct Greeting {
    magic: [u8; 4],
    version: u8,
    has_key: bool,
    nonce: Nonce,
    purpose: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
enum Answer {
    Refusal(Failure),
    Challenge { version: u8, nonce: Nonce },
    Welcome(Proof),
}

/// The first two messages, which both proofs cover.
struct Transcript([Vec<u8>; 2]);

impl Transcript {
    fn mac(&self, key: Option<&Key>, role: &[u8]) -> Hmac<Sha256> {
        let mac = Hmac::<Sha256>::new_from_slice(key.map_or(&[], Key::bytes));
        let parts = [role, &self.0[0], &self.0[1]];
        parts.into_iter().fold(mac.expect("HMAC takes any key"), |mac, part| {
            mac.chain_update((part.len() as u64).to_le_bytes()).chain_update(part)
        })
    }

    fn prove(&self, key: Option<&Key>, role: &[u8]) -> Proof {
        self.mac(key, role).finalize().into_bytes().into()
    }

    fn check(&self, key: Option<&Key>, role: &[u8], proof: &Proof) -> Result<()> {
        self.mac(key, role).verify_slice(proof).map_err(|_| refused("the keys differ"))
    }
}

/// The caller's side.
pub(super) fn call(
    link: Box<dyn Link>,
    key: Option<&Key>,
    purpose: &[u8],
    deadline: Instant,
) -> Result<Connection> {
    let mut connection = Connection { link, purpose: purpose.into(), early: Vec::new() };
    let (has_key, purpose) = (key.is_some(), purpose.into());
    let greeting = Greeting { magic: MAGIC, version: VERSION, has_key, nonce: nonce()?, purpose };
    let greeting = say(&mut *connection, &greeting)?;
    let (challenge, Answer::Challenge { version: 1..=VERSION, .. }) =
        hear(&mut connection, deadline)?
    else {
        return Err(violation("a version that was not offered"));
    };
    let transcript = Transcript([greeting, challenge]);
    say(&mut *connection, &transcript.prove(key, b"caller"))?;
    let (_, Answer::Welcome(proof)) = hear(&mut connection, deadline)? else {
        return Err(violation("a second challenge"));
    };
    transcript.check(key, b"listener", &proof)?;
    Ok(connection)
}

fn hear(
    Connection { link, early, .. }: &mut Connection,
    deadline: Instant,
) -> Result<(Vec<u8>, Answer)> {
    while early.is_empty() {
        if Instant::now() >= deadline {
            return Err(Error::new(ErrorKind::TimedOut, "the listener did not answer"));
        }
        let polled = link.poll(&mut |event| {
            if let Event::Message(message) = event {
                early.push(message.into());
            }
        });
        if early.is_empty() && !polled? {
            sleep([link.arm().map(|fd| fd.as_raw_fd())], Some(deadline));
        }
    }
    let message = early.remove(0);
    match parse(&message)? {
        Answer::Refusal(failure) => Err(failure.into_error("listener")),
        answer => Ok((message, answer)),
    }
}

/// The listener's side, which never waits.
pub(super) struct Caller {
    pub(super) link: Box<dyn Link>,
    pub(super) deadline: Instant,
    purpose: Vec<u8>,
    stage: Stage,
}

enum Stage {
    Silent,
    Challenged(Transcript),
    Welcomed,
    /// The link stays open until the caller has read why.
    Refused,
}

impl Caller {
    pub(super) fn new(mut link: Box<dyn Link>) -> Self {
        link.set_on_probation(true);
        Self {
            link,
            deadline: Instant::now() + PATIENCE,
            purpose: Vec::new(),
            stage: Stage::Silent,
        }
    }

    /// Returns whether there was any work. After an error, drop it.
    pub(super) fn advance(&mut self, key: Option<&Key>) -> Result<bool> {
        let (mut first, mut count) = (None, 0);
        let worked = self.link.poll(&mut |event| {
            if let Event::Message(message) = event {
                first.get_or_insert_with(|| message.to_vec());
                count += 1;
            }
        })?;
        let Some(message) = first else { return Ok(worked) };
        if count > 1 || matches!(self.stage, Stage::Refused) {
            return Err(violation("a message out of turn"));
        }
        self.stage = match self.answer(message, key) {
            Ok(stage) => stage,
            Err(error) => {
                log::warn!("refused {}: {}", self.link.peer(), error.cause());
                say(&mut *self.link, &Answer::Refusal(Failure::of(&error)))?;
                Stage::Refused
            }
        };
        Ok(true)
    }

    fn answer(&mut self, message: Vec<u8>, key: Option<&Key>) -> Result<Stage> {
        if let Stage::Challenged(transcript) = &self.stage {
            transcript.check(key, b"caller", &parse(&message)?)?;
            self.link.set_on_probation(false);
            say(&mut *self.link, &Answer::Welcome(transcript.prove(key, b"listener")))?;
            return Ok(Stage::Welcomed);
        }
        let greeting: Greeting = parse(&message)?;
        if greeting.magic != MAGIC
            || greeting.version == 0
            || greeting.purpose.len() > LONGEST_PURPOSE
        {
            return Err(violation("a greeting that is not wd's"));
        }
        match (greeting.has_key, key.is_some()) {
            (false, true) => return Err(refused("a shared key is needed (--key-file)")),
            (true, false) => {
                return Err(refused("the caller has a key, and the listener has none"));
            }
            _ => self.purpose = greeting.purpose,
        }
        // Its greeting may have waited for the next call of `accept`.
        self.deadline = Instant::now() + PATIENCE;
        let challenge =
            Answer::Challenge { version: greeting.version.min(VERSION), nonce: nonce()? };
        Ok(Stage::Challenged(Transcript([message, say(&mut *self.link, &challenge)?])))
    }

    pub(super) fn is_welcome(&self) -> bool {
        matches!(self.stage, Stage::Welcomed)
    }

    pub(super) fn into_connection(self) -> Connection {
        Connection { link: self.link, purpose: self.purpose, early: Vec::new() }
    }
}

/// Returns the bytes that it sent.
fn say(link: &mut dyn Link, message: &impl Serialize) -> Result<Vec<u8>> {
    let bytes = postcard::to_stdvec(message).expect("plain data always serialises");
    if !link.send(&bytes)? {
        return Err(refused("the new link has no room for a message"));
    }
    link.flush()?;
    Ok(bytes)
}

/// What follows the known fields is left to later versions.
fn parse<T: DeserializeOwned>(message: &[u8]) -> Result<T> {
    postcard::from_bytes(message).map_err(|_| violation("a malformed handshake"))
}

fn nonce() -> Result<Nonce> {
    let mut nonce = Nonce::default();
    getrandom::fill(&mut nonce).map_err(|_| refused("the system gives no random bytes"))?;
    Ok(nonce)
}

const fn refused(cause: &'static str) -> Error {
    Error::new(ErrorKind::Unavailable, cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The proofs are those of Python's `hmac`.
    #[test]
    fn version_1_never_changes() {
        let purpose = b"rpc".into();
        let greeting =
            Greeting { magic: MAGIC, version: 1, has_key: true, nonce: [7; 32], purpose };
        let greeting = postcard::to_stdvec(&greeting).unwrap();
        assert_eq!(greeting, [&b"wdln\x01\x01"[..], &[7; 32], b"\x03rpc"].concat());
        let spell = |answer: Answer| postcard::to_stdvec(&answer).unwrap();
        let challenge = spell(Answer::Challenge { version: 1, nonce: [9; 32] });
        assert_eq!(challenge, [&[1, 1][..], &[9; 32]].concat());
        assert_eq!(spell(Answer::Welcome([8; 32])), [&[2][..], &[8; 32]].concat());
        assert_eq!(spell(Answer::Refusal(Failure::of(&refused("x")))), [0, 10, 1, b'x']);

        let (transcript, key) = (Transcript([greeting, challenge]), Key::new(b"0123456789abcdef"));
        let proofs = [&b"caller"[..], b"listener"].map(|role| {
            transcript.prove(key.as_ref().ok(), role).map(|byte| format!("{byte:02x}")).concat()
        });
        assert_eq!(proofs[0], "91e74551f1ecc676ed4cf743b2346191e522ecb94353b02ecd74ef4da705dfa1");
        assert_eq!(proofs[1], "ea89d3e6451a4fbe256a0e77d9d317f4d8255a0ba298627a017c089e7e11ab03");
    }
}

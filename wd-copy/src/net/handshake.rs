//! The handshake: Noise's NNpsk0, whose pre-shared key is the hash of the network's key.
//!
//! The first two messages are Noise's. The caller's can be replayed, so the listener admits it only
//! after a third, the first record under the new keys, which holds its purpose. The listener's
//! first record tells the caller that it is admitted. A caller without the key gets only a refusal,
//! and so has nothing to test guessed keys against.

use std::{
    mem,
    os::fd::AsRawFd,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use snow::HandshakeState;
use wd_core::{
    Error, ErrorKind, Result,
    link::{Event, Link},
};

use super::{
    Connection, Key,
    connection::{ALTERED_MESSAGE, CipherState},
    sleep, user_key,
};
use crate::wire::{Failure, violation};

const MAGIC: [u8; 4] = *b"wdln";
/// The version of the whole wire protocol. Both ends must have the same.
const VERSION: u8 = 3;
const NOISE: &str = "Noise_NNpsk0_25519_ChaChaPoly_SHA256";
const PUBLIC_KEY_LEN: usize = 32;
/// Room for either of Noise's messages.
const MAX_NOISE_MESSAGE: usize = 64;
pub(super) const MAX_PURPOSE_LEN: usize = 256;
/// How long a caller may take for each of its two messages.
const MESSAGE_TIMEOUT: Duration = Duration::from_secs(5);

/// One end's keys and its choice of plaintext.
#[derive(Clone, Debug, Default)]
pub(super) struct Credentials {
    pub(super) key: Option<Key>,
    pub(super) control_key: Option<Key>,
    pub(super) plaintext: bool,
}

/// The start of a caller's first message, in every version. It is Noise's prologue.
#[derive(Serialize, Deserialize)]
struct Prologue {
    magic: [u8; 4],
    version: u8,
    /// Whether it was given a key. This serves only to explain a refusal.
    has_key: bool,
}

/// Noise's first message. Its payload is one byte: whether the caller asks for plaintext.
#[derive(Serialize, Deserialize)]
struct Hello {
    public_key: [u8; PUBLIC_KEY_LEN],
    payload: Vec<u8>,
}

/// The start of a listener's first message, in every version.
#[derive(Serialize, Deserialize)]
enum Answer {
    Refusal(Failure),
    /// Noise's second message follows.
    Acceptance {
        version: u8,
    },
}

impl Credentials {
    /// The key to use on `link`. If none was given, only the same user may connect. That is checked
    /// by the kernel's peer credentials if the link has them, and otherwise by a key file that only
    /// this user can read.
    fn key_for(&self, link: &dyn Link) -> Result<Option<Key>> {
        match &self.key {
            None if !link.is_same_user() => user_key::load().map(Some),
            key => Ok(key.clone()),
        }
    }

    fn wants_plaintext(&self, link: &dyn Link) -> bool {
        self.plaintext || link.is_same_user()
    }
}

fn noise(key: Option<&Key>, prologue: &[u8], is_caller: bool) -> Result<HandshakeState> {
    let psk = Sha256::new_with_prefix("wd key").chain_update(key.map_or(&[][..], Key::bytes));
    let psk: [u8; 32] = psk.finalize().into();
    let builder = snow::Builder::new(NOISE.parse().map_err(cannot_start)?);
    let builder =
        builder.psk(0, &psk).and_then(|it| it.prologue(prologue)).map_err(cannot_start)?;
    if is_caller { builder.build_initiator() } else { builder.build_responder() }
        .map_err(cannot_start)
}

fn write_noise(state: &mut HandshakeState, payload: &[u8]) -> Result<Vec<u8>> {
    let mut message = [0; MAX_NOISE_MESSAGE];
    let len = state.write_message(payload, &mut message).map_err(cannot_start)?;
    Ok(message[..len].into())
}

fn cannot_start(error: snow::Error) -> Error {
    Error::with_message(ErrorKind::Unavailable, format!("cannot start a handshake: {error}"))
}

/// Runs the caller's side of the handshake.
pub(super) fn initiate(
    mut link: Box<dyn Link>,
    credentials: &Credentials,
    purpose: &[u8],
    deadline: Instant,
) -> Result<Connection> {
    let (is_plaintext, mut inbox) = (credentials.wants_plaintext(&*link), Vec::new());
    let has_key = credentials.key.is_some();
    let prologue = encode(&Prologue { magic: MAGIC, version: VERSION, has_key });
    let mut state = noise(credentials.key_for(&*link)?.as_ref(), &prologue, true)?;
    let first = write_noise(&mut state, &[is_plaintext.into()])?;
    let (&public_key, payload) = first.split_first_chunk().expect("it starts with a public key");
    send_message(
        &mut *link,
        &[prologue, encode(&Hello { public_key, payload: payload.into() })].concat(),
    )?;

    match decode(&receive_message(&mut *link, &mut inbox, deadline)?)? {
        (Answer::Refusal(failure), _) => return Err(failure.into_error("listener (unverified)")),
        (Answer::Acceptance { version: VERSION }, second) => {
            state.read_message(second, &mut [0; MAX_NOISE_MESSAGE]).map_err(|_| {
                refused("the listener does not have the key, or its answer was altered")
            })?
        }
        (Answer::Acceptance { version }, _) => return Err(other_version("listener", version)),
    };
    let (outgoing, incoming) = state.dangerously_get_raw_split();
    let (mut session, mut record) = (CipherState::new(&outgoing, &incoming), Vec::new());
    session.outgoing.seal_message(purpose, &mut record);
    send_message(&mut *link, &record)?;

    let welcome = receive_message(&mut *link, &mut inbox, deadline)?;
    if !session.incoming.open_message(&welcome, &mut record) {
        return Err(ALTERED_MESSAGE);
    }
    Ok(Connection::new(link, (!is_plaintext).then_some(session), purpose.into(), false, inbox))
}

/// The next message. Those that came with it stay in `inbox`.
fn receive_message(
    link: &mut dyn Link,
    inbox: &mut Vec<Vec<u8>>,
    deadline: Instant,
) -> Result<Vec<u8>> {
    while inbox.is_empty() {
        if Instant::now() >= deadline {
            return Err(Error::new(ErrorKind::TimedOut, "the listener did not answer"));
        }
        let polled = link.poll(&mut |event| {
            if let Event::Message(message) = event {
                inbox.push(message.into());
            }
        });
        if inbox.is_empty() && !polled? {
            sleep([link.arm().map(|fd| fd.as_raw_fd())], Some(deadline));
        }
    }
    Ok(inbox.remove(0))
}

/// The listener's side of one handshake. It never blocks.
pub(super) struct PendingHandshake {
    pub(super) link: Box<dyn Link>,
    pub(super) deadline: Instant,
    stage: HandshakeStage,
}

enum HandshakeStage {
    AwaitingHello,
    Answered(Negotiated),
    Established(Negotiated, Vec<u8>),
    /// The link stays open so that the caller can read the refusal.
    Refused,
}

struct Negotiated {
    session: Box<CipherState>,
    is_plaintext: bool,
    has_control: bool,
}

impl PendingHandshake {
    pub(super) fn new(mut link: Box<dyn Link>) -> Self {
        link.set_on_probation(true);
        Self {
            link,
            deadline: Instant::now() + MESSAGE_TIMEOUT,
            stage: HandshakeStage::AwaitingHello,
        }
    }

    /// Returns whether there was any work. After an error, drop it.
    pub(super) fn advance(&mut self, credentials: &Credentials) -> Result<bool> {
        let (mut first, mut count) = (None, 0);
        let worked = self.link.poll(&mut |event| {
            if let Event::Message(message) = event {
                first.get_or_insert_with(|| message.to_vec());
                count += 1;
            }
        })?;
        let Some(message) = first else { return Ok(worked) };
        let next = match mem::replace(&mut self.stage, HandshakeStage::Refused) {
            HandshakeStage::Refused => return Err(violation("a message after its refusal")),
            HandshakeStage::AwaitingHello if count == 1 => self.answer(&message, credentials),
            HandshakeStage::Answered(negotiated) if count == 1 => {
                self.establish(&message, negotiated)
            }
            _ => Err(violation("a message out of turn")),
        };
        match next {
            Ok(stage) => self.stage = stage,
            Err(error) => {
                log::warn!("refused {}: {}", self.link.peer(), error.cause());
                send_message(&mut *self.link, &encode(&Answer::Refusal(Failure::of(&error))))?;
            }
        }
        Ok(true)
    }

    fn answer(&mut self, message: &[u8], credentials: &Credentials) -> Result<HandshakeStage> {
        let (Prologue { magic, version, has_key }, rest) = decode(message)?;
        if magic != MAGIC {
            return Err(violation("a greeting that is not wd's"));
        } else if version != VERSION {
            return Err(other_version("caller", version));
        }
        let (prologue, (hello, _)) =
            (&message[..message.len() - rest.len()], decode::<Hello>(rest)?);
        let (first, mut payload) = ([&hello.public_key[..], &hello.payload].concat(), [0; 1]);
        let mut try_key = |key: Option<&Key>| -> Result<_> {
            let mut state = noise(key, prologue, false)?;
            Ok(state.read_message(&first, &mut payload).is_ok().then_some(state))
        };
        let control_state =
            credentials.control_key.as_ref().map(|key| try_key(Some(key))).transpose()?;
        let has_control = control_state.as_ref().is_none_or(Option::is_some);
        let mut state = match control_state.flatten() {
            Some(state) => state,
            None => try_key(credentials.key_for(&*self.link).map_err(own_key_unusable)?.as_ref())?
                .ok_or(refused(why_keys_differ(has_key, credentials)))?,
        };
        let is_plaintext = credentials.wants_plaintext(&*self.link);
        if is_plaintext != (payload == [1]) {
            let who = if is_plaintext { "listener" } else { "caller" };
            let message =
                format!("only the {who} asks for plaintext (--plaintext); both or neither must");
            return Err(Error::with_message(ErrorKind::Unavailable, message));
        }
        let second = write_noise(&mut state, &[])?;
        send_message(
            &mut *self.link,
            &[encode(&Answer::Acceptance { version: VERSION }), second].concat(),
        )?;
        // Restart the timeout, because the first message may have waited for the next call of
        // `accept`.
        self.deadline = Instant::now() + MESSAGE_TIMEOUT;
        let (incoming, outgoing) = state.dangerously_get_raw_split();
        Ok(HandshakeStage::Answered(Negotiated {
            session: CipherState::new(&outgoing, &incoming),
            is_plaintext,
            has_control,
        }))
    }

    fn establish(&mut self, record: &[u8], mut negotiated: Negotiated) -> Result<HandshakeStage> {
        let (mut purpose, mut welcome) = (Vec::new(), Vec::new());
        if !negotiated.session.incoming.open_message(record, &mut purpose) {
            return Err(ALTERED_MESSAGE);
        } else if purpose.len() > MAX_PURPOSE_LEN {
            return Err(violation("too long a purpose"));
        }
        self.link.set_on_probation(false);
        negotiated.session.outgoing.seal_message(&[], &mut welcome);
        send_message(&mut *self.link, &welcome)?;
        Ok(HandshakeStage::Established(negotiated, purpose))
    }

    pub(super) fn is_established(&self) -> bool {
        matches!(self.stage, HandshakeStage::Established(..))
    }

    /// Whether the log already says why it is not admitted.
    pub(super) fn is_refused(&self) -> bool {
        matches!(self.stage, HandshakeStage::Refused)
    }

    pub(super) fn into_connection(self) -> Option<Connection> {
        let HandshakeStage::Established(negotiated, purpose) = self.stage else { return None };
        let session = (!negotiated.is_plaintext).then_some(negotiated.session);
        Some(Connection::new(self.link, session, purpose, negotiated.has_control, Vec::new()))
    }
}

/// The cause names our files, so it is logged and not sent to an unauthenticated caller.
fn own_key_unusable(cause: Error) -> Error {
    log::error!("{cause}");
    refused("the listener cannot read its user's key; its log says why")
}

fn why_keys_differ(caller_has_key: bool, listener: &Credentials) -> &'static str {
    match (caller_has_key, listener.key.is_some()) {
        (false, true) => "a shared key is needed (--key-file)",
        (true, false) if listener.control_key.is_none() => {
            "the caller has a key, and the listener has none"
        }
        (true, _) => "the keys differ, or the handshake was altered",
        (false, false) => {
            "with no key, only the same user with the same home folder is admitted; give both ends \
             a shared key (--key-file), unless the handshake was altered"
        }
    }
}

fn other_version(who: &str, version: u8) -> Error {
    let message = format!(
        "the {who} speaks version {version} of wd's protocol, and the other end version {VERSION}; \
         upgrade the older"
    );
    Error::with_message(ErrorKind::Unsupported, message)
}

fn send_message(link: &mut dyn Link, message: &[u8]) -> Result<()> {
    if !link.send(message)? {
        return Err(refused("the new link has no room for a message"));
    }
    link.flush()
}

fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(message).expect("plain data always serialises")
}

/// Returns the value, and the bytes that follow it.
fn decode<'a, T: Deserialize<'a>>(message: &'a [u8]) -> Result<(T, &'a [u8])> {
    postcard::take_from_bytes(message).map_err(|_| violation("a malformed handshake"))
}

const fn refused(cause: &'static str) -> Error {
    Error::new(ErrorKind::Unavailable, cause)
}

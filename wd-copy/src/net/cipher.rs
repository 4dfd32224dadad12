//! AES-GCM for a connection's messages and chunks, under the keys that its handshake gave.
//!
//! As in TLS 1.3, traffic keys are derived from a secret by HKDF, and nonces are counters. So a
//! record that is replayed or reordered, or that follows a missing one, fails authentication.

use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey},
    hkdf::{HKDF_SHA256, Prk},
};
use serde::{Deserialize, Serialize};

pub(super) const TAG_LEN: usize = 16;
/// The nonce counter advances by one per this many bytes, and by at least one per message or chunk.
const BYTES_PER_COUNT: usize = 16 << 10;
/// The key changes after this many counts, which is 64 GiB and within RFC 8446's limit for AES-GCM.
const COUNTS_PER_KEY: u64 = 1 << 22;

/// The nonce counter and the tag that the receiver needs to decrypt a chunk. They travel in an
/// encrypted message.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Seal {
    count: u64,
    tag: [u8; TAG_LEN],
}

/// The keys of one direction of a connection.
pub(super) struct DirectionKeys {
    messages: KeySchedule,
    chunks: KeySchedule,
}

struct KeySchedule {
    secret: Prk,
    label: &'static [u8],
    /// The key that was used last, with its epoch.
    latest: Option<(u64, LessSafeKey)>,
    next_count: u64,
}

impl KeySchedule {
    fn new(secret: &[u8], label: &'static [u8]) -> Self {
        Self { secret: Prk::new_less_safe(HKDF_SHA256, secret), label, latest: None, next_count: 0 }
    }

    fn take_count(&mut self, len: usize) -> u64 {
        let next = self.next_count + len.div_ceil(BYTES_PER_COUNT).max(1) as u64;
        std::mem::replace(&mut self.next_count, next)
    }

    fn key_and_nonce(&mut self, count: u64) -> (&LessSafeKey, Nonce) {
        let epoch = count / COUNTS_PER_KEY;
        self.latest.take_if(|(latest, _)| *latest != epoch);
        let (_, key) = self.latest.get_or_insert_with(|| {
            let info = [self.label, &epoch.to_be_bytes()];
            let key = self.secret.expand(&info, &AES_256_GCM).expect("a key is short enough");
            (epoch, LessSafeKey::new(UnboundKey::from(key)))
        });
        let mut nonce = [0; 12];
        nonce[4..].copy_from_slice(&count.to_be_bytes());
        (key, Nonce::assume_unique_for_key(nonce))
    }

    fn seal(&mut self, plain: &[u8], sealed: &mut [u8]) -> Seal {
        let (count, mut tag) = (self.take_count(plain.len()), [0; TAG_LEN]);
        let (key, nonce) = self.key_and_nonce(count);
        key.seal_out_of_place_scatter(nonce, Aad::empty(), plain, sealed, &[], &mut tag)
            .expect("the lengths agree");
        Seal { count, tag }
    }

    fn open(&mut self, Seal { count, tag }: Seal, sealed: &[u8], plain: &mut [u8]) -> bool {
        let (key, nonce) = self.key_and_nonce(count);
        let opened = key.open_separate_gather(nonce, Aad::empty(), sealed, &tag, plain);
        opened.inspect_err(|_| plain.fill(0)).is_ok()
    }
}

impl DirectionKeys {
    pub(super) fn new(secret: &[u8]) -> Self {
        Self {
            messages: KeySchedule::new(secret, b"wd messages"),
            chunks: KeySchedule::new(secret, b"wd chunks"),
        }
    }

    /// Replaces `record` with the next one: `message` encrypted, and then its tag.
    pub(super) fn seal_message(&mut self, message: &[u8], record: &mut Vec<u8>) {
        record.resize(message.len(), 0);
        let seal = self.messages.seal(message, record);
        record.extend_from_slice(&seal.tag);
    }

    /// Replaces `message` with the content of `record`, if that is the next one.
    #[must_use]
    pub(super) fn open_message(&mut self, record: &[u8], message: &mut Vec<u8>) -> bool {
        let Some((sealed, &tag)) = record.split_last_chunk() else { return false };
        message.resize(sealed.len(), 0);
        let count = self.messages.take_count(sealed.len());
        self.messages.open(Seal { count, tag }, sealed, message)
    }

    /// `sealed` is as long as `plain`, and never holds a plain byte, since others may be reading it.
    pub(super) fn seal_chunk(&mut self, plain: &[u8], sealed: &mut [u8]) -> Seal {
        self.chunks.seal(plain, sealed)
    }

    /// After a failure `plain` is all zeros.
    #[must_use]
    pub(super) fn open_chunk(&mut self, seal: Seal, sealed: &[u8], plain: &mut [u8]) -> bool {
        self.chunks.open(seal, sealed, plain)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hex(bytes: &[u8]) -> String {
        bytes.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// The records are those of Python's `cryptography`, by HKDFExpand and AESGCM.
    #[test]
    fn records_match_another_library_also_under_the_second_key() {
        let (mut sender, mut record) = (DirectionKeys::new(&[7; 32]), Vec::new());
        sender.messages.next_count = COUNTS_PER_KEY - 1;
        for expected in [
            "20cefba9c529188616a285919d4413b51e86591cfc",
            "8b97815117ebb795bfd605234bf0d9e832c7693cf8",
        ] {
            sender.seal_message(b"hello", &mut record);
            assert_eq!(hex(&record), expected);
        }
    }

    #[test]
    fn a_chunk_opens_only_under_its_own_seal() {
        let (mut sender, mut receiver) =
            (DirectionKeys::new(&[7; 32]), DirectionKeys::new(&[7; 32]));
        let (mut sealed, mut plain) = ([[0; 40]; 2], [0; 40]);
        let seals = [0, 1].map(|index| sender.seal_chunk(&[9; 40], &mut sealed[index]));
        assert!(receiver.open_chunk(seals[1], &sealed[1], &mut plain) && plain == [9; 40]);
        assert!(!receiver.open_chunk(seals[1], &sealed[0], &mut plain) && plain == [0; 40]);
        assert!(receiver.open_chunk(seals[0], &sealed[0], &mut plain) && plain == [9; 40]);
    }
}

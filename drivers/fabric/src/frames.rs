//! Batches of messages. Each message follows its length, in two little-endian bytes.

use wd_core::{Error, ErrorKind, Result, link::MAX_MESSAGE};

/// The longest batch, and so the size of every buffer.
pub(crate) const BATCH: usize = 32 << 10;
pub(crate) const HEADER: usize = 2;
const MALFORMED: Error =
    Error::new(ErrorKind::Corrupt, "the peer sent a message of a false length");

/// Writes `message` at the start of `buffer`, and returns the number of bytes written.
pub(crate) fn write(buffer: &mut [u8], message: &[u8]) -> usize {
    let end = HEADER + message.len();
    buffer[..HEADER].copy_from_slice(&(message.len() as u16).to_le_bytes());
    buffer[HEADER..end].copy_from_slice(message);
    end
}

/// Delivers the whole messages at the start of `bytes`, and returns the rest. Empty ones are padding.
pub(crate) fn read_whole(mut bytes: &[u8], mut deliver: impl FnMut(&[u8])) -> Result<&[u8]> {
    while let Some((header, rest)) = bytes.split_first_chunk() {
        let len = usize::from(u16::from_le_bytes(*header));
        if len > MAX_MESSAGE {
            return Err(MALFORMED);
        }
        let Some((message, rest)) = rest.split_at_checked(len) else { break };
        if len > 0 {
            deliver(message);
        }
        bytes = rest;
    }
    Ok(bytes)
}

/// Delivers each message of a batch that must end with one.
pub(crate) fn read(batch: &[u8], deliver: impl FnMut(&[u8])) -> Result<()> {
    if read_whole(batch, deliver)?.is_empty() { Ok(()) } else { Err(MALFORMED) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_batch_gives_its_whole_messages_and_then_an_error() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let messages: Vec<_> = (0..8).map(|byte| vec![byte; random.usize(1..40)]).collect();
            let (mut batch, mut ends) = ([0; 400], vec![0]);
            for message in &messages {
                let start = ends[ends.len() - 1];
                ends.push(start + write(&mut batch[start..], message));
            }
            let (cut, mut seen) = (random.usize(..=ends[8]), Vec::new());
            let result = read(&batch[..cut], |message| seen.push(message.to_vec()));
            assert_eq!(result.is_ok(), ends.contains(&cut));
            assert_eq!(seen, messages[..ends.partition_point(|&end| end <= cut) - 1]);
        }
    }

    #[test]
    fn version_1_never_changes() {
        let mut batch = [0; 262];
        assert_eq!(write(&mut batch, &[7; 258]), 260);
        assert_eq!((&batch[..3], &batch[259..]), (&[2, 1, 7][..], &[7, 0, 0][..]));
        let mut lengths = Vec::new();
        read(&batch, |message| lengths.push(message.len())).unwrap();
        assert_eq!(lengths, [258]);
        assert_eq!((crate::GREETING, BATCH), (&b"wd-link\x01"[..], 32768));
    }

    #[test]
    fn an_overlong_message_is_refused() {
        let mut batch = vec![0; BATCH];
        write(&mut batch, &[1; MAX_MESSAGE + 1]);
        assert!(read(&batch, |_| panic!("it was delivered")).is_err());
    }
}

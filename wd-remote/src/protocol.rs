//! The messages between a client and a server. A change to any type needs a new version.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use wd_core::{Error, ErrorKind, Result};

use crate::operation::Served;

pub(crate) const BASE: u8 = 0xfd;
pub(crate) const VERSION: u8 = 1;

/// The longest data that travels inside a call. Longer data goes by a bulk transfer.
pub(crate) const MAX_INLINE_LEN: usize = 32 << 10;

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(crate) struct Offer<O: Served> {
    /// Each kind of work that the server takes, with the lengths of input that it accepts.
    pub(crate) work: Vec<(O::Work, RangeInclusive<usize>)>,
    pub(crate) max_output: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(crate) struct RunRequest<O: Served> {
    pub(crate) work: O::Work,
    pub(crate) arguments: O::Arguments,
    pub(crate) input: Data,
    pub(crate) room: usize,
    /// The client exposes a bulk input under this key, and receives a bulk output under it.
    pub(crate) key: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(crate) struct RunResponse<O: Served> {
    pub(crate) output: Data,
    pub(crate) consumed: usize,
    pub(crate) report: O::Report,
}

pub(crate) type Answer<O> = Result<RunResponse<O>, Failure>;

#[derive(Serialize, Deserialize)]
pub(crate) struct Failure {
    code: u8,
    cause: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Data {
    pub(crate) len: usize,
    pub(crate) crc: u32,
    /// `None` if the bytes go by bulk.
    pub(crate) inline: Option<ByteBuf>,
}

impl<O: Served> Offer<O> {
    pub(crate) const NOTHING: Self = Self { work: Vec::new(), max_output: 0 };

    /// Whether any of it is work that this version of wd knows.
    pub(crate) fn is_usable(&self) -> bool {
        self.work.iter().any(|&(work, _)| O::is_known(work))
    }
}

impl Data {
    pub(crate) fn describe(bytes: &[u8]) -> Self {
        let inline = (bytes.len() <= MAX_INLINE_LEN).then(|| ByteBuf::from(bytes));
        Self { len: bytes.len(), crc: crc32fast::hash(bytes), inline }
    }

    pub(crate) fn check(&self, bytes: &[u8]) -> Result<()> {
        if bytes.len() != self.len || crc32fast::hash(bytes) != self.crc {
            let cause = "the data that arrived does not have its stated length and checksum";
            return Err(Error::new(ErrorKind::Unavailable, cause));
        }
        Ok(())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { code: error.kind().code(), cause: error.cause().into() }
    }
}

impl From<Failure> for Error {
    fn from(Failure { code, cause }: Failure) -> Self {
        use ErrorKind::*;
        let error = Error::from_peer(code, "server", &cause);
        match error.kind() {
            Corrupt | Truncated | Checksum | TrailingData | DictionaryNeeded | WrongDictionary
            | OutputFull | Limit | Unsupported => error,
            // Any other kind counts as the server being unavailable, so that a server cannot end a
            // request as cancelled or timed out.
            _ => error.with_kind(Unavailable),
        }
    }
}

#[cfg(test)]
pub(crate) fn encoded(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).unwrap()
}

#[cfg(test)]
mod tests {
    use wd_core::{comp::Compression, sum::Summing};

    use super::*;
    use crate::operation::compression::{FORMATS, TASKS, Work};

    #[test]
    fn version_1_never_changes() {
        let opcodes = [Compression::OFFER.opcode(), Compression::RUN.opcode()];
        assert_eq!(encoded(&opcodes), [0xfd, 1, 0, 0xfd, 1, 1]);
        let (formats, tasks) = (format!("{FORMATS:?}"), format!("{TASKS:?}"));
        assert!(formats.starts_with("[Deflate, Zlib, Gzip, Zstd, Lz4, Lz4Block"));
        assert!(tasks.starts_with("[Compress, Decompress, Chunk, DecodeMembers"));

        let work = Work { format: 3, level: -3, task: 2 };
        let offer = Offer::<Compression> { work: vec![(work, 4..=300)], max_output: 9 };
        assert_eq!(encoded(&offer), [1, 3, 5, 2, 4, 0xac, 2, 9]);
        let request = RunRequest::<Compression> {
            work,
            arguments: 27,
            input: Data::describe(b"hello"),
            room: 8,
            key: 7,
        };
        // The CRC-32 is 0x3610a686.
        assert_eq!(
            encoded(&request),
            b"\x03\x05\x02\x1b\x05\x86\xcd\xc2\xb0\x03\x01\x05hello\x08\x07"
        );
        let output = Data { len: 4, crc: 5, inline: None };
        let response = RunResponse::<Compression> { output, consumed: 6, report: (7, true) };
        let answers = [Ok(response), Err(Failure::from(Error::new(ErrorKind::Limit, "x")))];
        assert_eq!(encoded(&answers), [0, 4, 5, 0, 6, 7, 1, 1, 7, 1, b'x']);
        assert_eq!(MAX_INLINE_LEN, 32768);
    }

    #[test]
    fn checksums_in_version_1_never_change() {
        let opcodes = [Summing::OFFER.opcode(), Summing::RUN.opcode()];
        assert_eq!(encoded(&opcodes), [0xfd, 1, 2, 0xfd, 1, 3]);
        let names = Vec::from_iter(Summing::TASKS.iter().map(|task| task.algorithm.name()));
        assert!(names.starts_with(&["crc32", "crc32c", "crc64nvme"]));
        let data = || Data { len: 4, crc: 5, inline: None };
        let request =
            RunRequest::<Summing> { work: 2, arguments: 3, input: data(), room: 0, key: 7 };
        assert_eq!(encoded(&request), [2, 3, 4, 5, 0, 0, 7]);
        let response = RunResponse::<Summing> { output: data(), consumed: 6, report: 300 };
        assert_eq!(encoded(&response), [4, 5, 0, 6, 0xac, 2]);
    }
}

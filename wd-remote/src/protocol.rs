//! The messages between a client and a server. A change to any type needs a new version.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use wd_core::{
    Error, ErrorKind, Result,
    comp::{Format, Setup, Task},
};
use wd_rpc::Procedure;

pub(crate) const OFFER: Procedure<(), Offer> = Procedure::new(0xfd, 1, 0);
/// Runs one job. The job's own failure is part of the output, so an error of the call always means
/// that the link or the server has failed.
pub(crate) const RUN: Procedure<RunRequest, Result<RunResponse, Failure>> =
    Procedure::new(0xfd, 1, 1);

/// The longest data that travels inside a call. Longer data goes by a bulk transfer.
pub(crate) const MAX_INLINE_LEN: usize = 32 << 10;

/// A format's or a task's code on the wire is its index in these lists, so new ones go at the end.
pub(crate) const FORMATS: [Format; 6] =
    [Format::Deflate, Format::Zlib, Format::Gzip, Format::Zstd, Format::Lz4, Format::Lz4Block];
pub(crate) const TASKS: [Task; 4] =
    [Task::Compress, Task::Decompress, Task::Chunk, Task::DecodeMembers];

/// A task with the settings that devices choose by.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Work {
    format: u8,
    level: i32,
    task: u8,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Offer {
    /// Each kind of work that the server takes, with the lengths of input that it accepts.
    pub(crate) work: Vec<(Work, RangeInclusive<usize>)>,
    pub(crate) max_output: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RunRequest {
    pub(crate) work: Work,
    pub(crate) max_window_bits: u8,
    pub(crate) input: Data,
    pub(crate) room: usize,
    /// The client exposes a bulk input under this key, and receives a bulk output under it.
    pub(crate) key: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RunResponse {
    pub(crate) output: Data,
    pub(crate) consumed: usize,
    pub(crate) checksum: u32,
    pub(crate) ended: bool,
}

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

impl Work {
    /// `None` for what the protocol does not carry.
    pub(crate) fn new(setup: &Setup, task: Task) -> Option<Self> {
        let format = FORMATS.iter().position(|&format| format == setup.format)? as u8;
        let task = TASKS.iter().position(|&known| known == task)? as u8;
        setup.is_plain().then_some(Self { format, level: setup.level, task })
    }

    pub(crate) fn parse(self) -> Result<(Setup, Task)> {
        let known = FORMATS.get(usize::from(self.format)).zip(TASKS.get(usize::from(self.task)));
        let (&format, &task) =
            known.ok_or(Error::new(ErrorKind::Unsupported, "an unknown format or task"))?;
        let mut setup = Setup::new(format);
        setup.level = self.level;
        Ok((setup, task))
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

pub(crate) fn compresses(task: Task) -> bool {
    matches!(task, Task::Compress | Task::Chunk)
}

/// The size of the largest output buffer that a server allocates for a job.
pub(crate) fn output_bound(format: Format, task: Task, len: usize, max_output: usize) -> usize {
    if compresses(task) { format.bound(len) } else { max_output }
}

#[cfg(test)]
pub(crate) fn encoded(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).unwrap()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_never_changes() {
        assert_eq!(encoded(&[OFFER.opcode(), RUN.opcode()]), [0xfd, 1, 0, 0xfd, 1, 1]);
        let (formats, tasks) = (format!("{FORMATS:?}"), format!("{TASKS:?}"));
        assert!(formats.starts_with("[Deflate, Zlib, Gzip, Zstd, Lz4, Lz4Block"));
        assert!(tasks.starts_with("[Compress, Decompress, Chunk, DecodeMembers"));

        let work = Work { format: 3, level: -3, task: 2 };
        let offer = Offer { work: vec![(work, 4..=300)], max_output: 9 };
        assert_eq!(encoded(&offer), [1, 3, 5, 2, 4, 0xac, 2, 9]);
        let request = RunRequest {
            work,
            max_window_bits: 27,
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
        let response = RunResponse { output, consumed: 6, checksum: 7, ended: true };
        let answers = [Ok(response), Err(Failure::from(Error::new(ErrorKind::Limit, "x")))];
        assert_eq!(encoded(&answers), [0, 4, 5, 0, 6, 7, 1, 1, 7, 1, b'x']);
        assert_eq!(MAX_INLINE_LEN, 32768);
    }
}

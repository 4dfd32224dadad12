//! The one error type of wd.

use std::{fmt, io, sync::Arc};

/// A result whose error is wd's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in classes that call for different remedies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
// A 64-bit representation leaves no padding in a `Result`, so moving one takes few instructions.
#[repr(u64)]
pub enum ErrorKind {
    /// The input is not valid in its format.
    #[error("corrupt data")]
    Corrupt,
    /// The input ends before its stream does.
    #[error("truncated data")]
    Truncated,
    /// The data decodes, but not to what its checksum or stored length says.
    #[error("checksum mismatch")]
    Checksum,
    /// Something other than another stream follows the last one.
    #[error("trailing data")]
    TrailingData,
    /// The stream needs a dictionary that was not given.
    #[error("dictionary needed")]
    DictionaryNeeded,
    /// The stream names another dictionary than the one that was given.
    #[error("wrong dictionary")]
    WrongDictionary,
    /// The output does not fit the buffer. The same request succeeds with more room.
    #[error("output buffer too small")]
    OutputFull,
    /// A stated limit was passed.
    #[error("limit exceeded")]
    Limit,
    /// A setting or argument is out of range.
    #[error("invalid setting")]
    InvalidSetting,
    /// No engine offers what was asked for.
    #[error("not supported")]
    Unsupported,
    /// A device or a peer is absent, busy or broken. This says nothing about the data.
    #[error("unavailable")]
    Unavailable,
    /// A stream's device failed, and the stream could not be carried on elsewhere. The data may be
    /// sound: start again from its beginning.
    #[error("stream lost")]
    StreamLost,
    /// The request was cancelled.
    #[error("cancelled")]
    Cancelled,
    /// The request's deadline passed.
    #[error("timed out")]
    TimedOut,
    /// Reading or writing failed; see [`Error::io_error`].
    #[error("I/O error")]
    Io,
    /// The program's own callback failed, or its peer's.
    #[error("callback failed")]
    Callback,
    /// A call's endpoint cannot be reached, or its link has failed. The handler may have run.
    #[error("unreachable")]
    Unreachable,
    /// The endpoint has no handler for the call.
    #[error("unknown opcode")]
    UnknownOpcode,
    /// The handler dropped the call without answering.
    #[error("no reply")]
    NoReply,
    /// The handler panicked.
    #[error("handler panicked")]
    Panicked,
    /// The members of a group disagree about its version.
    #[error("group version differs")]
    GroupVersion,
}

impl ErrorKind {
    /// New kinds go at the end, here and above.
    const ALL: [Self; 21] = {
        use ErrorKind::*;
        [
            Corrupt,
            Truncated,
            Checksum,
            TrailingData,
            DictionaryNeeded,
            WrongDictionary,
            OutputFull,
            Limit,
            InvalidSetting,
            Unsupported,
            Unavailable,
            StreamLost,
            Cancelled,
            TimedOut,
            Io,
            Callback,
            Unreachable,
            UnknownOpcode,
            NoReply,
            Panicked,
            GroupVersion,
        ]
    };

    /// A number for it that never changes, for wire protocols.
    pub const fn code(self) -> u8 {
        self as u8
    }

    /// The kind with that [`code`](Self::code), if this version has it.
    fn from_code(code: u8) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.code() == code)
    }
}

/// An [`ErrorKind`] and its cause in words. Per-request errors allocate nothing.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    cause: &'static str,
    detail: Option<Arc<Detail>>,
}

/// What stands between a subject and the rest of the cause.
const SEPARATOR: &str = ": ";

#[derive(Default)]
struct Detail {
    message: String,
    /// The length of the subject with which the message starts, if it has one.
    subject_len: Option<usize>,
    is_from_peer: bool,
    source: Option<io::Error>,
}

impl Detail {
    fn with_subject(subject: String, reason: &str) -> Self {
        let subject_len = Some(subject.len());
        Self { message: subject + SEPARATOR + reason, subject_len, ..Self::default() }
    }
}

impl Error {
    /// An error with a fixed cause.
    pub const fn new(kind: ErrorKind, cause: &'static str) -> Self {
        Self { kind, cause, detail: None }
    }

    /// An error whose cause is put into words at run time.
    pub fn with_message(kind: ErrorKind, message: impl Into<String>) -> Self {
        let detail = Detail { message: message.into(), ..Detail::default() };
        Self { kind, cause: "", detail: Some(Arc::new(detail)) }
    }

    /// An error of the operating system, met while doing `action`.
    pub fn from_io(kind: ErrorKind, action: impl fmt::Display, source: io::Error) -> Self {
        let message = format!("{action}: {source}");
        let detail = Detail { message, source: Some(source), ..Detail::default() };
        Self { kind, cause: "", detail: Some(Arc::new(detail)) }
    }

    /// The error of a device whose queues are all taken. It is [`Unavailable`](ErrorKind::Unavailable).
    pub fn no_free_queue(message: impl Into<String>) -> Self {
        let source = Some(io::ErrorKind::ResourceBusy.into());
        let detail = Detail { message: message.into(), source, ..Detail::default() };
        Self { kind: ErrorKind::Unavailable, cause: "", detail: Some(Arc::new(detail)) }
    }

    /// Whether the cause is a resource that others hold, so that waiting may help.
    pub fn is_busy(&self) -> bool {
        self.io_error().is_some_and(|source| source.kind() == io::ErrorKind::ResourceBusy)
    }

    /// An error that a peer has reported, by [`ErrorKind::code`]. Its text is cut short, kept on one
    /// line, and marked as coming from `who`.
    pub fn from_peer(code: u8, who: &str, cause: &str) -> Self {
        let cause = cause.chars().take(500).map(|c| if c.is_control() { ' ' } else { c });
        let kind = ErrorKind::from_code(code).unwrap_or(ErrorKind::Unavailable);
        let detail = Detail::with_subject(format!("at the {who}"), &String::from_iter(cause));
        Self { kind, cause: "", detail: Some(Arc::new(Detail { is_from_peer: true, ..detail })) }
    }

    /// Whether it comes straight [from a peer](Self::from_peer).
    pub fn is_from_peer(&self) -> bool {
        self.detail.as_ref().is_some_and(|detail| detail.is_from_peer)
    }

    /// The same cause in another class.
    #[must_use]
    pub fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// Puts `subject` before the cause, unless the message would then name it twice.
    #[must_use]
    pub fn about(self, subject: impl fmt::Display) -> Self {
        let subject = subject.to_string();
        // A cause that names `zip-10` does not name `zip-1`.
        let mut after_mentions = self.cause().split(&subject).skip(1);
        let is_named = after_mentions.any(|rest| !rest.starts_with(char::is_alphanumeric));
        if is_named { self } else { self.with_subject(subject) }
    }

    /// Puts `subject`, such as a device's name, before the cause. [`subject`](Self::subject) gives it back.
    #[must_use]
    pub fn with_subject(self, subject: impl fmt::Display) -> Self {
        let subject = subject.to_string();
        let source = self.io_error().map(|source| source.kind().into());
        let detail = Detail { source, ..Detail::with_subject(subject, self.cause()) };
        Self { detail: Some(Arc::new(detail)), ..self }
    }

    /// What it is about, if that [was given](Self::with_subject).
    pub fn subject(&self) -> Option<&str> {
        let detail = self.detail.as_ref()?;
        Some(&detail.message[..detail.subject_len?])
    }

    /// The cause without its [subject](Self::subject).
    pub fn reason(&self) -> &str {
        &self.cause()[self.subject().map_or(0, |subject| subject.len() + SEPARATOR.len())..]
    }

    /// The error for output that does not fit.
    pub const fn output_full() -> Self {
        Self::new(ErrorKind::OutputFull, "the result needs more room than was given")
    }

    /// The error for input that stops early.
    pub const fn truncated() -> Self {
        Self::new(ErrorKind::Truncated, "the input ends before the stream does")
    }

    /// The error for input that goes on after its last stream.
    pub const fn trailing_data() -> Self {
        Self::new(ErrorKind::TrailingData, "bytes that are no stream follow the last one")
    }

    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The cause in words, without the class.
    pub fn cause(&self) -> &str {
        self.detail.as_ref().map_or(self.cause, |detail| &detail.message)
    }

    /// The operating system's error, if there was one.
    pub fn io_error(&self) -> Option<&io::Error> {
        self.detail.as_ref()?.source.as_ref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            ErrorKind::Io => f.write_str(self.cause()),
            kind => write!(f, "{kind}: {}", self.cause()),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}({:?})", self.kind, self.cause())
    }
}

impl std::error::Error for Error {}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        use ErrorKind::*;
        let kind = match (error.io_error(), error.kind) {
            (Some(source), _) => source.kind(),
            (_, Truncated) => io::ErrorKind::UnexpectedEof,
            (_, Corrupt | Checksum | TrailingData | DictionaryNeeded | WrongDictionary) => {
                io::ErrorKind::InvalidData
            }
            (_, InvalidSetting) => io::ErrorKind::InvalidInput,
            (_, TimedOut) => io::ErrorKind::TimedOut,
            (_, Unsupported) => io::ErrorKind::Unsupported,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_is_named_once() {
        let error = Error::new(ErrorKind::Unavailable, "zip-10 is gone");
        assert_eq!(error.clone().about("zip-10").cause(), "zip-10 is gone");
        assert_eq!(error.about("zip-1").cause(), "zip-1: zip-10 is gone");
    }
}

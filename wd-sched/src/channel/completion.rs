//! What comes back from a channel.

use std::fmt;

use wd_core::{Buffer, Error, Operation, Outcome, Request, Result};

/// A finished request. Each accepted request yields exactly one.
#[derive(Debug)]
#[non_exhaustive]
pub struct Completion<O: Operation> {
    /// The request's tag.
    pub tag: u64,
    /// How it went.
    pub result: Result<Outcome<O>>,
    /// The input; empty if it is [withheld](Custody::Withheld).
    pub src: Buffer,
    /// The output; empty after an error.
    pub dst: Buffer,
    /// Whether these are the buffers that the request brought.
    pub custody: Custody,
    /// The driver that ran it, or `"none"` if none did.
    pub driver: &'static str,
    /// The [id](crate::Context::id) of the context that ran it.
    pub context: Option<usize>,
}

/// What became of a request's buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Custody {
    /// They are back.
    Returned,
    /// A failed device may still use them. These are new ones, with the same input and capacities.
    Replaced,
    /// The request ended early while a device had them. These are empty; the real ones are freed
    /// by the channel's first poll after the device is done, or when the channel is dropped.
    Withheld,
}

impl<O: Operation> Completion<O> {
    /// For a request that nothing took.
    pub(crate) fn refused(request: Request<O>, error: Error) -> Self {
        let Request { src, mut dst, tag, .. } = request;
        dst.set_len(0);
        Self {
            tag,
            result: Err(error),
            src,
            dst,
            custody: Custody::Returned,
            driver: "none",
            context: None,
        }
    }

    pub(crate) fn withheld(tag: u64, error: Error) -> Self {
        let empty = Request::new(O::KINDS[0], Buffer::default(), Buffer::default());
        Self { custody: Custody::Withheld, ..Self::refused(empty.tag(tag), error) }
    }
}

/// A request that a full channel refused. Poll, then submit it again.
#[derive(Debug)]
pub struct Full<O: Operation>(pub Request<O>);

impl<O: Operation> fmt::Display for Full<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the channel is full")
    }
}

impl<O: Operation> std::error::Error for Full<O> {}

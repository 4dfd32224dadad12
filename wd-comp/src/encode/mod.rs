//! Writing streams.

mod chunked;
mod framing;
mod pipe;

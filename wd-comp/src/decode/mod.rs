//! Reading streams.

mod decoder;
mod detect;
mod parallel;
mod pipe;
mod prefix;
pub(crate) mod push;
mod reader;
mod replay;
mod serial;
mod tally;
mod vector;
mod writer;

pub(crate) use decoder::{Decoder, too_much_output};
pub use detect::{Detected, detect};
pub use parallel::ParallelReader;
pub use reader::Reader;
pub use writer::DecompressingWriter;

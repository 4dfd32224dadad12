//! Reading streams.

mod decoder;
mod detect;
mod digest;
mod end_tracker;
mod member;
mod member_reader;
mod parallel;
mod pipe;
mod prefix;
pub(crate) mod push;
mod reader;
mod replay;
mod serial;
mod vector;
mod writer;

pub(crate) use decoder::{Decoder, too_much_output};
pub use detect::{Detected, detect};
pub use member::MemberDecoder;
pub use member_reader::MemberReader;
pub use parallel::ParallelReader;
pub use reader::Reader;
pub use writer::DecompressingWriter;

//! The library's errors in the command's words.

use std::path::Path;

use wd_comp::{Error, ErrorKind};

use crate::{
    problem::Problem,
    program::{Family, Program},
};

pub fn describe(file: &Path, error: &Error) -> Problem {
    match in_gzips_words(error).filter(|_| Program::current().family == Family::Gzip) {
        Some(cause) => Problem::bad_data(file, cause),
        None => Problem::error(file, in_terms_of_flags(error)),
    }
}

/// Scripts look for these.
fn in_gzips_words(error: &Error) -> Option<&'static str> {
    Some(match error.kind() {
        ErrorKind::Truncated => "unexpected end of file",
        ErrorKind::Checksum if error.cause().contains("length") => {
            "invalid compressed data--length error"
        }
        ErrorKind::Checksum => "invalid compressed data--crc error",
        ErrorKind::Corrupt if error.cause().starts_with("not ") => "not in gzip format",
        ErrorKind::Corrupt => "invalid compressed data--format violated",
        _ => return None,
    })
}

/// Formats `error`, with the library's setting names replaced by the command's flags.
fn in_terms_of_flags(error: &Error) -> String {
    let text = error.to_string();
    match error.kind() {
        ErrorKind::Limit => text
            .replace("max_output", "--max-output")
            .replace("max_window_bits", "--max-window-bits"),
        ErrorKind::DictionaryNeeded => text + "; name it with --dict",
        _ => text,
    }
}

//! The secret that peers share.

use std::{
    fmt, fs::File, io::Read, ops::RangeInclusive, os::unix::fs::MetadataExt, path::Path, sync::Arc,
};

use wd_core::{Error, ErrorKind, Result};

const LENGTHS: RangeInclusive<usize> = 16..=4096;

/// A secret of 16 to 4096 bytes. Peers prove to each other that they have it, and never send it.
///
/// Make it random: whoever records a handshake can test guesses against it.
#[derive(Clone)]
pub struct Key(Arc<[u8]>);

impl Key {
    /// A key of exactly these bytes.
    pub fn new(bytes: &[u8]) -> Result<Self> {
        if LENGTHS.contains(&bytes.len()) {
            return Ok(Self(bytes.into()));
        }
        let fault = if bytes.len() < *LENGTHS.start() { "too short" } else { "too long" };
        let message = format!("the key is {fault}; it must have 16 to 4096 bytes");
        Err(Error::with_message(ErrorKind::InvalidSetting, message))
    }

    /// The key in a file. If that is text, in UTF-8 or marked UTF-16, its byte-order mark, its kind of
    /// line ends and the white space around each line do not count.
    ///
    /// # Errors
    /// It cannot be read, its length is wrong, or its mode lets other users read or write it.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        let most = 4 * *LENGTHS.end() as u64;
        let found = File::open(path)
            .and_then(|file| (&file).take(most).read_to_end(&mut bytes).and(file.metadata()))
            .map_err(|error| Error::from_io(ErrorKind::Io, format!("key file {path:?}"), error))?;
        if found.is_file() && found.mode() & 0o066 != 0 {
            let message = format!(
                "key file {path:?}: other users can read or write it; run: chmod 600 {}",
                shell_word(path)
            );
            return Err(Error::with_message(ErrorKind::InvalidSetting, message));
        }
        if let Some(text) = text_of(&bytes).filter(|_| (bytes.len() as u64) < most) {
            let lines = text.trim_start_matches('\u{feff}').split(['\r', '\n']).map(str::trim);
            bytes = lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n").into();
        }
        Self::new(&bytes).map_err(|error| {
            Error::with_message(error.kind(), format!("key file {path:?}: {}", error.cause()))
        })
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.0
    }
}

/// `path` as it can be pasted into a shell.
fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy().replace(char::is_control, "?");
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

fn text_of(bytes: &[u8]) -> Option<String> {
    let unit = match bytes {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return str::from_utf8(bytes).ok().map(String::from),
    };
    let (pairs, []) = bytes.as_chunks() else { return None };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}

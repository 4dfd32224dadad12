//! Addresses of peers.

use std::{fmt, str::FromStr};

use crate::{Error, ErrorKind, Result};

const MAX_URI_LEN: usize = 300;

/// `SCHEME://ADDRESS`, such as `shm://NAME` or `tcp://HOST:PORT`. The transport reads the address.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Uri {
    scheme: String,
    address: String,
}

impl Uri {
    /// The scheme, in lower case.
    pub fn scheme(&self) -> &str {
        &self.scheme
    }

    /// What follows `://`.
    pub fn address(&self) -> &str {
        &self.address
    }
}

impl FromStr for Uri {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refuse = |why| {
            let start: String = text.chars().take(MAX_URI_LEN).collect();
            Err(Error::with_message(ErrorKind::InvalidSetting, format!("the URI {start:?} {why}")))
        };
        let trimmed = text.trim_start_matches('\u{feff}').trim();
        if trimmed.len() > MAX_URI_LEN {
            return refuse("is longer than 300 bytes");
        }
        if trimmed.contains(|c: char| c.is_control() || c.is_whitespace()) {
            return refuse("holds a space or a control character");
        }
        match trimmed.split_once("://").map(|(start, end)| (start, end.trim_end_matches('/'))) {
            Some((scheme, address)) if !scheme.is_empty() && !address.is_empty() => {
                Ok(Self { scheme: scheme.to_ascii_lowercase(), address: address.into() })
            }
            _ => refuse("is not like shm://NAME or tcp://HOST:PORT"),
        }
    }
}

impl fmt::Display for Uri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme, self.address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_untidy_uri_reads_like_a_clean_one() {
        let uri: Uri = "\u{feff} TCP://[::1]:80/\r\n".parse().unwrap();
        assert_eq!((uri.scheme(), uri.address()), ("tcp", "[::1]:80"));
    }

    #[test]
    fn a_bad_uri_is_quoted_in_its_error() {
        for text in ["", "host:80", "tcp://", "://a", "shm://a\nb", &"shm://a".repeat(50)] {
            let error = text.parse::<Uri>().unwrap_err();
            assert!(error.cause().starts_with("the URI \"") && !error.cause().contains('\n'));
        }
    }
}

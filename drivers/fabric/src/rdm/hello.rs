//! What each end first says on the side socket: the magic, a length in two little-endian bytes, and
//! a body. A listener may send a refusal instead.

use std::{
    io::{self, ErrorKind, Read},
    net::TcpStream,
};

use crate::ofi::Refusal;

/// Its last byte is the version of the protocol.
const MAGIC: &[u8; 8] = b"wd-rdm\0\x01";
const HEADER: usize = MAGIC.len() + 2;
const MAX_BODY_LEN: usize = 1024;

#[derive(Debug, PartialEq)]
pub(super) struct Hello {
    /// Anyone can send to an RDM endpoint, so the speaker takes only batches that begin with this.
    pub token: u64,
    /// With its layers.
    pub provider: String,
    /// The endpoint's name.
    pub name: Vec<u8>,
}

fn framed(body: &[u8]) -> Vec<u8> {
    [MAGIC, &(body.len() as u16).to_le_bytes()[..], body].concat()
}

pub(super) fn refusal(refusal: Refusal) -> Vec<u8> {
    framed(&refusal.to_bytes())
}

impl Hello {
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        framed(&[&self.token.to_le_bytes(), self.provider.as_bytes(), &[0], &self.name].concat())
    }

    fn parse(body: &[u8]) -> Result<Self, Refusal> {
        let parse = || {
            let (&token, rest) = body.split_first_chunk()?;
            let (provider, name) = rest.split_at(rest.iter().position(|&byte| byte == 0)?);
            let provider = str::from_utf8(provider).ok()?.into();
            Some(Self { token: u64::from_le_bytes(token), provider, name: name[1..].into() })
        };
        let given = Refusal::ALL.into_iter().find(|refusal| refusal.to_bytes() == body);
        parse().ok_or(given.unwrap_or(Refusal::OtherProtocol))
    }
}

/// Collects a hello as it arrives, and reads nothing beyond it.
#[derive(Default)]
pub(super) struct HelloReader(Vec<u8>);

impl HelloReader {
    /// Fails with `WouldBlock` while more is to come.
    pub(super) fn read(&mut self, mut socket: &TcpStream) -> io::Result<Result<Hello, Refusal>> {
        loop {
            let body_len = match self.0.get(MAGIC.len()..HEADER) {
                Some(&[low, high]) => u16::from_le_bytes([low, high]).into(),
                _ => 0,
            };
            if self.0.iter().zip(MAGIC).any(|(a, b)| a != b) || body_len > MAX_BODY_LEN {
                return Ok(Err(Refusal::OtherProtocol));
            }
            let mut room = [0; MAX_BODY_LEN];
            let missing = &mut room[..HEADER + body_len - self.0.len()];
            if missing.is_empty() {
                return Ok(Hello::parse(&self.0[HEADER..]));
            }
            match socket.read(missing)? {
                0 => return Err(io::Error::new(ErrorKind::UnexpectedEof, "it hung up")),
                len => self.0.extend(&missing[..len]),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_never_changes() {
        let hello = Hello { token: 7, provider: "efa".into(), name: vec![0, 9] };
        let bytes = hello.to_bytes();
        assert_eq!(bytes, b"wd-rdm\0\x01\x0e\0\x07\0\0\0\0\0\0\0efa\0\0\x09");
        assert_eq!(Hello::parse(&bytes[HEADER..]).ok(), Some(hello));
        assert!((HEADER..HEADER + 12).all(|end| Hello::parse(&bytes[HEADER..end]).is_err()));
    }
}

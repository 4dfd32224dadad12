//! Proof that a piece of deflate data ends exactly between two blocks.

const NONCE_LEN: usize = 16;
/// A final stored block of [`NONCE_LEN`] bytes.
const BLOCK_HEADER: [u8; 5] = [1, NONCE_LEN as u8, 0, !(NONCE_LEN as u8), 0xff];

/// A final stored block of unpredictable bytes, which ends the input of a
/// [`Task::DecodeChunk`](super::Task::DecodeChunk).
///
/// The bytes must be random: with a fixed ending, crafted input that stops inside a block could
/// consume the ending as its own data and still pass the check.
#[derive(Clone, Copy, Debug)]
pub struct Seal([u8; Self::LEN]);

impl Seal {
    /// Its length in bytes. The output needs this much spare room too.
    pub const LEN: usize = BLOCK_HEADER.len() + NONCE_LEN;

    /// A seal that the author of the data cannot know.
    pub fn random() -> Self {
        let mut bytes = [0; Self::LEN];
        let (header, nonce) = bytes.split_at_mut(BLOCK_HEADER.len());
        header.copy_from_slice(&BLOCK_HEADER);
        getrandom::fill(nonce).expect("Linux always has random bytes");
        Self(bytes)
    }

    /// What to append to the piece.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The piece's own output, if `decoded` shows that the seal which ends `sealed` was read as a
    /// block of its own.
    pub fn strip<'a>(sealed: &[u8], decoded: &'a [u8]) -> Option<&'a [u8]> {
        let own = decoded.strip_suffix(sealed.last_chunk::<NONCE_LEN>()?)?;
        // An unfinished stored block copies the nonce too, but with the header in front.
        (!own.ends_with(&BLOCK_HEADER)).then_some(own)
    }
}

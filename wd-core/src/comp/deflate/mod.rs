//! Deflate's codes and block headers, for the drivers that write them: the CPU's, and those whose
//! device only applies a code.

mod bits;
mod header;
mod huffman;

pub use bits::{Held, Writer};
pub use header::Header;
pub use huffman::Code;

/// The symbol that ends a block.
pub const END_OF_BLOCK: usize = 256;
/// How many symbols stand for literals, lengths and the end of a block.
pub const LITLEN_SYMBOLS: usize = 286;
/// How many symbols stand for distances.
pub const DISTANCE_SYMBOLS: usize = 30;
/// The first three bits of a block in fixed codes that is not final. Bit 0 makes it final.
pub const FIXED: u64 = 0b010;
/// The same for a block with its own codes.
pub const DYNAMIC: u64 = 0b100;

/// The fixed codes for literals and lengths, and for distances (RFC 1951, 3.2.6).
#[inline]
pub fn fixed_codes() -> (Code<288>, Code<32>) {
    let lens = std::array::from_fn(|symbol| match symbol {
        144..256 => 9,
        256..280 => 7,
        _ => 8,
    });
    (Code { lens }, Code { lens: [5; 32] })
}

/// Writes a stored block of up to 65535 bytes. With no bytes, this is the sync marker.
#[inline]
pub fn store(plain: [&[u8]; 2], is_final: bool, out: &mut Writer<'_>) {
    out.put(is_final.into(), 3);
    out.align();
    let len = (plain[0].len() + plain[1].len()) as u16;
    out.put(u64::from(len) | u64::from(!len) << 16, 32);
    plain.iter().for_each(|part| out.put_bytes(part));
}

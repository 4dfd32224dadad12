//! Compares bytes. Compressed ones are decoded by libraries that no driver of wd's uses.

use std::{error::Error, io::Read};

use miniz_oxide::inflate::{decompress_to_vec, decompress_to_vec_zlib};
use wd_comp::Format;

/// An error means that the run has failed: no injected fault explains it.
pub type SoakResult<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

pub fn require(holds: bool, otherwise: &str) -> SoakResult {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

pub fn same(got: &[u8], wanted: &[u8]) -> SoakResult {
    if got == wanted {
        return Ok(());
    }
    let at = got.iter().zip(wanted).take_while(|(got, wanted)| got == wanted).count();
    Err(format!("{} bytes came for {}, and differ from byte {at}", got.len(), wanted.len()).into())
}

pub fn decodes_to(format: Format, packed: &[u8], plain: &[u8]) -> SoakResult {
    let decoded = decode(format, packed, plain.len());
    same(&decoded.map_err(|error| format!("the {format} output is invalid: {error}"))?, plain)
}

fn decode(format: Format, packed: &[u8], len: usize) -> SoakResult<Vec<u8>> {
    let mut plain = Vec::with_capacity(len);
    match format {
        Format::Deflate => plain = decompress_to_vec(packed).map_err(|it| it.to_string())?,
        Format::Zlib => plain = decompress_to_vec_zlib(packed).map_err(|it| it.to_string())?,
        Format::Gzip => {
            let (header, rest) = packed.split_first_chunk::<10>().ok_or("no header")?;
            let (body, trailer) = rest.split_last_chunk::<8>().ok_or("no trailer")?;
            require(header.starts_with(&[0x1f, 0x8b, 8, 0]), "a wrong header")?;
            plain = decode(Format::Deflate, body, len)?;
            let sums = [crc32fast::hash(&plain), plain.len() as u32].map(u32::to_le_bytes);
            require(trailer == sums.as_flattened(), "a wrong trailer")?;
        }
        Format::Zstd => {
            ruzstd::decoding::StreamingDecoder::new(packed)?.read_to_end(&mut plain)?;
        }
        Format::Lz4 => _ = lz4_flex::frame::FrameDecoder::new(packed).read_to_end(&mut plain)?,
        Format::Lz4Block => plain = lz4_flex::block::decompress(packed, len)?,
        _ => return Err("there is no decoder for it".into()),
    }
    Ok(plain)
}

#[cfg(test)]
mod tests {
    use wd_comp::Codec;

    use super::*;

    #[test]
    fn a_wrong_or_missing_byte_is_caught_in_every_format() {
        let plain = b"the ring, the doorbell and the queue. ".repeat(50);
        let mut other = plain.clone();
        other[700] ^= 1;
        assert!(same(&other, &plain).unwrap_err().to_string().ends_with("from byte 700"));
        for &format in Format::ALL {
            let pack = |bytes| Codec::new(format).unwrap().compress(bytes).unwrap();
            let packed = pack(&plain);
            decodes_to(format, &packed, &plain).unwrap();
            for wrong in [&pack(&other), &pack(&plain[1..]), &packed[..packed.len() / 2]] {
                assert!(decodes_to(format, wrong, &plain).is_err(), "{format}");
            }
        }
    }
}

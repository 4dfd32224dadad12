//! Compresses a page and reads it back, with and without allocating.

use wd_comp::{Codec, ErrorKind, Format, Result};

fn main() -> Result<()> {
    let page = b"a page that repeats itself; ".repeat(146);
    let gzip = Codec::new(Format::Gzip)?;

    let packed = gzip.compress(&page)?;
    assert_eq!(gzip.decompress(&packed)?, page);
    println!("{} bytes became {}", page.len(), packed.len());

    // A store that keeps a page compressed only if that halves it.
    let mut half = [0; 2048];
    match gzip.compress_into(&page, &mut half) {
        Ok(written) => println!("stored compressed, in {written} bytes"),
        Err(error) if error.kind() == ErrorKind::OutputFull => println!("stored as it is"),
        Err(error) => return Err(error),
    }
    Ok(())
}

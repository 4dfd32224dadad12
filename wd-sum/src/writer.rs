//! The checksum of a stream.

use std::io::{self, Write};

use crate::Checksummer;

/// Sums all that is written to it.
///
/// ```
/// let mut writer = wd_sum::Checksummer::new(wd_sum::Algorithm::Crc32)?.writer();
/// std::io::copy(&mut &b"123456789"[..], &mut writer)?;
/// assert_eq!(writer.checksum(), 0xcbf4_3926);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Writer {
    checksummer: Checksummer,
    checksum: u64,
}

impl Checksummer {
    /// A writer that has seen no bytes.
    pub fn writer(&self) -> Writer {
        Writer { checksummer: self.clone(), checksum: 0 }
    }
}

impl Writer {
    /// The checksum so far. A write that failed is no part of it.
    pub fn checksum(&self) -> u64 {
        self.checksum
    }
}

impl Write for Writer {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.checksum = self.checksummer.update(self.checksum, data)?;
        Ok(data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

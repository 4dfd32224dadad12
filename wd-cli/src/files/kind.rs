//! What an input's first bytes say that it is.

use wd_comp::Format;

/// How many bytes tell.
pub const MAGIC_LEN: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A format of the library's.
    Own(Format),
    /// A skippable frame, so zstd or LZ4.
    Frames,
    /// `.Z`, from `compress`.
    Lzw,
    Zip,
    /// A format that wd does not read.
    Foreign {
        name: &'static str,
        is_read_by_gzip: bool,
    },
    Unknown,
}

impl Kind {
    pub fn of(head: &[u8]) -> Self {
        let (name, is_read_by_gzip) = match head {
            [0x1f, 0x9d, ..] => return Self::Lzw,
            [b'P', b'K', 3, 4, ..] => return Self::Zip,
            [0x1f, 0x1e, ..] => ("pack", true),
            [0x1f, 0xa0, ..] => ("SCO LZH", true),
            [0x1f, 0x9e, ..] => ("freeze or gzip 0.5", true),
            [0xfd, b'7', b'z', b'X', ..] => ("xz", false),
            [0x5d, 0, 0, ..] => ("lzma", false),
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => ("bzip2", false),
            [b'L', b'Z', b'I', b'P', ..] => ("lzip", false),
            [0x89, b'L', b'Z', b'O', ..] => ("lzop", false),
            [b'7', b'z', 0xbc, 0xaf, ..] => ("7z", false),
            [b'R', b'a', b'r', b'!', ..] => ("RAR", false),
            [0xff, 6, 0, 0, ..] => ("Snappy", false),
            [b'P', b'K', 5, 6, ..] => ("empty zip", false),
            [b'P', b'K', 7, 8, ..] => ("split zip", false),
            _ if Format::is_skippable_frame(head) => return Self::Frames,
            _ => return Format::detect(head).map_or(Self::Unknown, Self::Own),
        };
        Self::Foreign { name, is_read_by_gzip }
    }

    /// Whether its own tool leaves holes in a file where the data is zeros.
    pub fn has_holes(self) -> bool {
        matches!(self, Self::Own(Format::Zstd | Format::Lz4) | Self::Frames)
    }
}

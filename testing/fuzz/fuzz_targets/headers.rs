//! The header parsers agree with each other, however the input is cut, and lose no input.
#![no_main]

use std::io::Read;

use libfuzzer_sys::fuzz_target;
use wd_comp::{ErrorKind, Format, GzipHeader, detect};
use wd_core::comp::HeaderParser;

fn measure_in_pieces(format: Format, input: &[u8], size: usize) -> Result<usize, ErrorKind> {
    let (mut parser, mut len) = (HeaderParser::new(format), 0);
    for piece in input.chunks(size) {
        len += parser.feed(piece).map_err(|error| error.kind())?;
    }
    if parser.is_done() { Ok(len) } else { Err(ErrorKind::Truncated) }
}

fn all_of(mut input: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    input.read_to_end(&mut bytes).unwrap();
    bytes
}

fuzz_target!(|input: &[u8]| {
    let measure = |format| HeaderParser::measure(format, input).map_err(|error| error.kind());
    for format in [Format::Gzip, Format::Zlib] {
        for size in [1, 3, 11] {
            assert_eq!(measure_in_pieces(format, input, size), measure(format));
        }
    }
    match GzipHeader::peek(input) {
        Ok((header, rewound)) => {
            assert!(measure(Format::Gzip).is_ok());
            assert_eq!(all_of(rewound), input);
            let rewritten = header.replace_in(input).unwrap();
            assert_eq!(GzipHeader::peek(&rewritten[..]).unwrap().0, header);
        }
        Err(error) => assert_eq!(Err(error.kind()), measure(Format::Gzip)),
    }
    match detect(input) {
        Ok(detected) if !Format::is_skippable_frame(input) => {
            assert_eq!(Some(detected.format()), Format::detect(input));
            assert_eq!(all_of(detected), input);
        }
        Ok(detected) => assert!(matches!(detected.format(), Format::Zstd | Format::Lz4)),
        Err(_) => assert_eq!(Format::detect(input), None),
    }
});

//! Reading one member out of a `BufRead`.

use std::io::{self, BufReader, Read};

use wd_comp::{Codec, Error, ErrorKind, Format};

use crate::data::{codec, mixed};

fn read(mut reader: impl Read) -> Result<Vec<u8>, ErrorKind> {
    let mut bytes = Vec::new();
    let result = reader.read_to_end(&mut bytes);
    result.map(|_| bytes).map_err(|error| error.downcast::<Error>().unwrap().kind())
}

#[test]
fn it_leaves_all_that_follows() {
    for format in [Format::Gzip, Format::Zlib, Format::Deflate, Format::Zstd, Format::Lz4] {
        let (codec, members) = (codec(format), [mixed(1, 200_000), Vec::new(), mixed(2, 9)]);
        let mut file: Vec<_> =
            members.iter().flat_map(|plain| codec.compress(plain).unwrap()).collect();
        file.extend(b"\0rest");
        for capacity in [1, 7, 8192, 1 << 20] {
            let mut input = BufReader::with_capacity(capacity, &file[..]);
            for plain in &members {
                assert!(
                    read(codec.member_reader(&mut input).unwrap()).unwrap() == *plain,
                    "{format}"
                );
            }
            assert_eq!(io::read_to_string(input).unwrap(), "\0rest", "{format}");
        }
    }
}

#[test]
fn it_reports_a_cut_and_a_limit() {
    let packed = codec(Format::Gzip).compress(&[7; 5000]).unwrap();
    let within = |limit, len| {
        let gzip = Codec::builder(Format::Gzip).max_output(limit).build().unwrap();
        read(gzip.member_reader(&packed[..len]).unwrap()).map(|plain| plain.len())
    };
    assert_eq!(within(5000, packed.len()), Ok(5000));
    assert_eq!(within(4999, packed.len()), Err(ErrorKind::Limit));
    assert_eq!(within(5000, packed.len() - 1), Err(ErrorKind::Truncated));
    assert_eq!(within(5000, 0), Err(ErrorKind::Truncated));
}

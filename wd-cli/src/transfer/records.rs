//! A file as a stream of records, each for its next bytes: a kind, a length in eight little-endian
//! bytes, and for data the bytes themselves.

const HEADER_LEN: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Data,
    Hole,
    /// The receiver has these bytes already.
    Kept,
}

pub fn header(kind: Kind, len: u64) -> [u8; HEADER_LEN] {
    let mut header = [kind as u8; HEADER_LEN];
    header[1..].copy_from_slice(&len.to_le_bytes());
    header
}

/// A record, or as much of its data as has arrived.
#[derive(Debug, PartialEq)]
pub enum Piece<'a> {
    Data(&'a [u8]),
    Hole(u64),
    Kept(u64),
}

#[derive(Debug, PartialEq)]
pub struct Malformed;

/// Takes the stream in parts that may end anywhere.
pub struct Decoder {
    header: Vec<u8>,
    data_left: u64,
    /// How much of the file no record has covered yet.
    file_left: u64,
}

impl Decoder {
    pub fn new(file_len: u64) -> Self {
        Self { header: Vec::new(), data_left: 0, file_left: file_len }
    }

    /// Takes the next piece off `bytes`. `None` means that they are used up.
    pub fn next<'a>(&mut self, bytes: &mut &'a [u8]) -> Result<Option<Piece<'a>>, Malformed> {
        while !bytes.is_empty() {
            let missing = (HEADER_LEN - self.header.len()) as u64;
            let wanted = if self.data_left > 0 { self.data_left } else { missing };
            let taken;
            (taken, *bytes) = bytes.split_at(wanted.min(bytes.len() as u64) as usize);
            if self.data_left > 0 {
                self.data_left -= taken.len() as u64;
                return Ok(Some(Piece::Data(taken)));
            }
            self.header.extend(taken);
            let Ok([kind, len @ ..]) = <[u8; HEADER_LEN]>::try_from(&self.header[..]) else {
                break;
            };
            self.header.clear();
            let len = u64::from_le_bytes(len);
            self.file_left = self.file_left.checked_sub(len).ok_or(Malformed)?;
            match [Kind::Data, Kind::Hole, Kind::Kept].get(usize::from(kind)).ok_or(Malformed)? {
                Kind::Data => self.data_left = len,
                Kind::Hole => return Ok(Some(Piece::Hole(len))),
                Kind::Kept => return Ok(Some(Piece::Kept(len))),
            }
        }
        Ok(None)
    }

    /// Whether the records so far make the whole file.
    pub fn is_complete(&self) -> bool {
        self.header.is_empty() && self.data_left == 0 && self.file_left == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_are_the_same_wherever_they_are_cut() {
        let stream =
            [&header(Kind::Kept, 2)[..], &header(Kind::Data, 3), b"abc", &header(Kind::Hole, 1)];
        let stream = stream.concat();
        for cut in 0..stream.len() {
            let (mut decoder, mut file) = (Decoder::new(6), Vec::new());
            for mut part in [&stream[..cut], &stream[cut..]] {
                assert!(!decoder.is_complete());
                while let Some(piece) = decoder.next(&mut part).unwrap() {
                    file.extend(match piece {
                        Piece::Data(bytes) => bytes.to_vec(),
                        Piece::Hole(len) => vec![0; len as usize],
                        Piece::Kept(len) => vec![b'k'; len as usize],
                    });
                }
            }
            assert!(decoder.is_complete() && file == b"kkabc\0");
        }
    }

    #[test]
    fn a_record_of_no_kind_or_beyond_the_file_is_refused() {
        for header in
            [header(Kind::Hole, 7), header(Kind::Data, u64::MAX), [3, 1, 0, 0, 0, 0, 0, 0, 0]]
        {
            assert_eq!(Decoder::new(6).next(&mut &header[..]), Err(Malformed));
        }
    }
}

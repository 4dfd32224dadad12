use fastrand::Rng;
use libdeflater::{CompressionLvl, Compressor};
use zlib_rs::{Deflate, DeflateFlush, Inflate, InflateFlush, Status};

use super::{JoinError, Joiner, SYNC_MARKER};

const MAX_GROWTH: usize = 1 + SYNC_MARKER.len();

const EMPTY_FINAL_BLOCK: [u8; 2] = [0x03, 0x00];

fn random(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut data = vec![0; len];
    rng.fill(&mut data);
    data
}

fn from_pieces(len: usize, mut piece: impl FnMut() -> Vec<u8>) -> Vec<u8> {
    let mut data = Vec::new();
    while data.len() < len {
        data.append(&mut piece());
    }
    data.truncate(len);
    data
}

fn text(rng: &mut Rng, len: usize) -> Vec<u8> {
    from_pieces(len, || {
        let vocabulary = rng.u64(1..2000);
        let mut word = Rng::with_seed(rng.u64(..vocabulary));
        let letters = (0..word.usize(2..10)).map(|_| word.u8(b'a'..=b'z'));
        letters.chain([b' ']).collect()
    })
}

fn runs(rng: &mut Rng, len: usize) -> Vec<u8> {
    from_pieces(len, || vec![rng.u8(..4); rng.usize(1..2000)])
}

/// Has rare bytes, whose codewords are longer than the tables' index.
fn skewed(rng: &mut Rng, len: usize) -> Vec<u8> {
    let byte = |_| (rng.u32(..).trailing_zeros() as u8 % 16) * 16 + rng.u8(..16);
    (0..len).map(byte).collect()
}

/// Has codewords of one length, which keep a misplaced lane out of step.
fn uniform(rng: &mut Rng, len: usize) -> Vec<u8> {
    (0..len).map(|_| rng.u8(..128)).collect()
}

fn mixed(rng: &mut Rng, len: usize) -> Vec<u8> {
    from_pieces(len, || {
        let len = rng.usize(1..12_000);
        PLAIN_KINDS[rng.usize(..PLAIN_KINDS.len())](rng, len)
    })
}

type Kind = fn(&mut Rng, usize) -> Vec<u8>;
const PLAIN_KINDS: [Kind; 5] = [text, random, runs, skewed, uniform];

fn libdeflate(data: &[u8], level: i32) -> Vec<u8> {
    let mut compressor = Compressor::new(CompressionLvl::new(level).unwrap());
    let mut stream = vec![0; compressor.deflate_compress_bound(data.len())];
    let len = compressor.deflate_compress(data, &mut stream).unwrap();
    stream.truncate(len);
    stream
}

fn inflate(stream: &[u8], capacity: usize) -> Option<Vec<u8>> {
    let mut inflater = Inflate::new(false, 15);
    let mut data = vec![0; capacity + 1];
    let status = inflater.decompress(stream, &mut data, InflateFlush::Finish);
    data.truncate(inflater.total_out() as usize);
    let complete = matches!(status, Ok(Status::StreamEnd));
    (complete && inflater.total_in() == stream.len() as u64).then_some(data)
}

fn reopen(joiner: &mut Joiner, stream: &[u8]) -> Result<Vec<u8>, JoinError> {
    let before = [stream, &[0xa5; MAX_GROWTH]].concat();
    let mut buffer = before.clone();
    let len =
        joiner.reopen(&mut buffer, stream.len()).inspect_err(|_| assert!(buffer == before))?;
    buffer.truncate(len);
    assert!(buffer.ends_with(&SYNC_MARKER));
    Ok(buffer)
}

#[track_caller]
fn assert_joins(joiner: &mut Joiner, streams: &[&[u8]], data: &[u8]) {
    let mut joined = Vec::new();
    for stream in streams {
        joined.extend(reopen(joiner, stream).unwrap());
    }
    joined.extend(EMPTY_FINAL_BLOCK);
    assert!(inflate(&joined, data.len()).as_deref() == Some(data));
}

/// Writes the streams that the libraries never would.
#[derive(Default)]
struct Writer {
    bytes: Vec<u8>,
    position: usize,
}

impl Writer {
    fn field(&mut self, value: usize, bits: usize) {
        for bit in 0..bits {
            self.bytes.resize(self.position / 8 + 1, 0);
            self.bytes[self.position / 8] |= ((value >> bit & 1) as u8) << (self.position % 8);
            self.position += 1;
        }
    }

    fn codeword(&mut self, value: usize, bits: usize) {
        self.field(value.reverse_bits() >> (usize::BITS as usize - bits), bits);
    }

    /// Starts a final block and returns the codewords of its two codes.
    fn dynamic_header(&mut self, litlen: &[usize], distance: &[usize]) -> [Vec<usize>; 2] {
        self.field(0b101, 3);
        self.field(litlen.len() - 257, 5);
        self.field(distance.len() - 1, 5);
        // A precode without repeats, in which each length is its own codeword.
        self.field(19 - 4, 4);
        (0..19).for_each(|slot| self.field(if slot < 3 { 0 } else { 4 }, 3));
        for &length in litlen.iter().chain(distance) {
            self.codeword(length, 4);
        }
        [litlen, distance].map(|lengths| {
            let mut codewords = vec![0; lengths.len()];
            let mut next = 0;
            for length in 1..=15 {
                for symbol in (0..lengths.len()).filter(|&symbol| lengths[symbol] == length) {
                    codewords[symbol] = next;
                    next += 1;
                }
                next *= 2;
            }
            codewords
        })
    }
}

/// The lengths of a random complete code that tends to be as deep as allowed.
fn random_lengths(rng: &mut Rng, symbols: usize) -> Vec<usize> {
    let mut lengths = vec![1, 1];
    while lengths.len() < symbols {
        let leaf = rng.usize(..lengths.len());
        if lengths[leaf] < 15 {
            lengths[leaf] += 1;
            lengths.push(lengths[leaf]);
        }
    }
    rng.shuffle(&mut lengths);
    lengths
}

#[test]
fn joins_every_kind_of_data_at_every_level() {
    let (mut rng, mut joiner) = (Rng::with_seed(1), Joiner::new());
    for kind in PLAIN_KINDS.into_iter().chain([mixed as Kind]) {
        let data = kind(&mut rng, 40_000);
        for level in 0..=12 {
            let (head, tail) = data.split_at(rng.usize(..data.len()));
            let (head, tail) = (libdeflate(head, level), libdeflate(tail, level));
            assert_joins(&mut joiner, &[&head, &tail], &data);
        }
    }
}

#[test]
fn joins_chunks_of_many_blocks() {
    let (mut rng, mut joiner) = (Rng::with_seed(2), Joiner::new());
    for kind in [text, mixed] {
        let data = kind(&mut rng, 400_000);
        for level in [0, 1, 6] {
            assert_joins(&mut joiner, &[&libdeflate(&data, level)], &data);
        }
    }
}

#[test]
fn joins_empty_and_tiny_input() {
    let (data, mut joiner) = (text(&mut Rng::with_seed(3), 200), Joiner::new());
    for len in 0..data.len() {
        let stream = libdeflate(&data[..len], [0, 1, 6, 9][len % 4]);
        assert_joins(&mut joiner, &[&stream], &data[..len]);
    }
    assert_joins(&mut joiner, &[&libdeflate(&[], 6), &EMPTY_FINAL_BLOCK], &[]);
}

#[test]
fn joins_zlib_streams_with_flushes() {
    use DeflateFlush::{Block, Finish, PartialFlush, SyncFlush};
    let (mut rng, mut joiner) = (Rng::with_seed(4), Joiner::new());
    let data = mixed(&mut rng, 50_000);
    for level in 0..=9 {
        let mut deflater = Deflate::new(level, false, 15);
        let mut stream = vec![0; 2 * data.len()];
        let mut rest = &data[..];
        while !rest.is_empty() {
            let len = 1 << rng.usize(..15);
            let piece = rest.split_off(..rest.len().min(len)).unwrap();
            let flush = match rest {
                [] => Finish,
                _ => [Block, PartialFlush, SyncFlush][rng.usize(..3)],
            };
            let output = &mut stream[deflater.total_out() as usize..];
            deflater.compress(piece, output, flush).unwrap();
        }
        stream.truncate(deflater.total_out() as usize);
        assert_joins(&mut joiner, &[&stream], &data);
    }
}

#[test]
fn is_not_fooled_by_stored_deflate_streams() {
    let (mut rng, mut joiner) = (Rng::with_seed(5), Joiner::new());
    // The decoy has the same codes as the real block that comes before it.
    let plain = text(&mut rng, 30_000);
    let decoy = libdeflate(&plain, 6);
    let real = reopen(&mut joiner, &decoy).unwrap();
    for ending in [&[][..], &EMPTY_FINAL_BLOCK, &[1, 0, 0, 0xff, 0xff]] {
        let stored = [&decoy, &real, &decoy, ending].concat();
        let stream = [real.clone(), libdeflate(&stored, 0)].concat();
        assert_joins(&mut joiner, &[&stream], &[plain.clone(), stored].concat());
    }
}

#[test]
fn handles_every_alignment_and_dirty_padding() {
    let mut joiner = Joiner::new();
    for (first, last) in (0..64).map(|case| (case / 8, case % 8)) {
        let mut writer = Writer::default();
        for (header, literals) in [(0b010, first), (0b011, last)] {
            writer.field(header, 3);
            // Nine bits each, so every literal moves the alignment by one.
            (0..literals).for_each(|_| writer.codeword(0x1ff, 9));
            writer.codeword(0, 7);
        }
        let padding = writer.position.wrapping_neg() % 8;
        writer.field(0xff, padding);
        let stream = writer.bytes;
        assert_joins(&mut joiner, &[&stream], &vec![0xff; first + last]);

        let needed = stream.len() + if padding < 3 { 5 } else { 4 };
        for capacity in stream.len()..=needed {
            let mut buffer = stream.clone();
            buffer.resize(capacity, 0);
            let result = joiner.reopen(&mut buffer, stream.len());
            if capacity == needed {
                assert_eq!(result, Ok(needed));
            } else {
                assert_eq!(result, Err(JoinError::NoRoom));
                assert!(buffer.starts_with(&stream));
            }
        }
    }
}

/// Symbols are drawn evenly, so the longest codewords and extras are common.
#[test]
fn joins_blocks_with_arbitrary_codes() {
    let (mut rng, mut joiner) = (Rng::with_seed(6), Joiner::new());
    let history = reopen(&mut joiner, &libdeflate(&[0; 32_768], 1)).unwrap();
    for _ in 0..60 {
        let (litlen, distance) = (random_lengths(&mut rng, 286), random_lengths(&mut rng, 30));
        let mut writer = Writer::default();
        let [litlen_words, distance_words] = writer.dynamic_header(&litlen, &distance);
        let (tokens, match_share) = (rng.usize(..3000), rng.f32());
        for _ in 0..tokens {
            if rng.f32() >= match_share {
                let symbol = rng.usize(..256);
                writer.codeword(litlen_words[symbol], litlen[symbol]);
                continue;
            }
            let symbol = rng.usize(257..286);
            writer.codeword(litlen_words[symbol], litlen[symbol]);
            writer.field(rng.usize(..31), symbol.saturating_sub(261) / 4 % 6);
            let symbol = rng.usize(..30);
            writer.codeword(distance_words[symbol], distance[symbol]);
            writer.field(rng.usize(..8192), symbol.saturating_sub(2) / 2);
        }
        writer.codeword(litlen_words[256], litlen[256]);
        let stream = [&history[..], &writer.bytes].concat();
        let data = inflate(&stream, 32_768 + 258 * tokens).unwrap();
        assert_joins(&mut joiner, &[&stream], &data);
    }
}

#[test]
fn accepts_incomplete_codes_but_not_oversubscribed_ones() {
    let mut joiner = Joiner::new();
    let mut litlen = [0; 257];
    litlen[256] = 1;
    for (distance, valid) in [(&[0][..], true), (&[1], true), (&[1, 1, 1], false)] {
        let mut writer = Writer::default();
        writer.dynamic_header(&litlen, distance);
        writer.codeword(0, 1);
        assert_eq!(reopen(&mut joiner, &writer.bytes).is_ok(), valid);
    }
}

#[test]
fn rejects_a_block_that_never_ends() {
    // The zeros beyond the end of the stream are literals in this code.
    let mut litlen = [0; 257];
    (litlen[0], litlen[256]) = (1, 1);
    let mut writer = Writer::default();
    writer.dynamic_header(&litlen, &[0]);
    writer.bytes.resize(10_000, 0);
    let result = reopen(&mut Joiner::new(), &writer.bytes);
    assert_eq!(result, Err(JoinError::Malformed));
}

#[test]
fn rejects_wrong_lengths() {
    let (data, mut joiner) = (text(&mut Rng::with_seed(7), 400), Joiner::new());
    for stream in [libdeflate(&data, 0), libdeflate(&data, 6), vec![3, 0]] {
        let mut buffer = [&stream[..], &[0; 8]].concat();
        for len in (0..buffer.len() + 2).filter(|&len| len != stream.len()) {
            assert_eq!(joiner.reopen(&mut buffer, len), Err(JoinError::Malformed));
        }
    }
}

#[test]
fn survives_garbage_and_joins_what_still_inflates() {
    let (mut rng, mut joiner) = (Rng::with_seed(8), Joiner::new());
    for _ in 0..2000 {
        let len = rng.usize(..600);
        let _ = reopen(&mut joiner, &random(&mut rng, len));
    }
    for kind in PLAIN_KINDS {
        let intact = libdeflate(&kind(&mut rng, 6000), 6);
        for _ in 0..100 {
            let mut stream = intact.clone();
            let reach = rng.usize(1..=stream.len());
            stream[rng.usize(..reach)] ^= 1 << rng.u8(..8);
            match inflate(&stream, 20_000) {
                Some(data) => assert_joins(&mut joiner, &[&stream], &data),
                None => drop(reopen(&mut joiner, &stream)),
            }
        }
    }
}

//! A block's two Huffman codes, fixed or read from its header (RFC 1951, 3.2.5 to 3.2.7).

use super::{
    bits::BitReader,
    entry::Entry,
    table::{Code, Pairs, Table, WIDEST_ROOT, table_len},
};

const END_OF_BLOCK: usize = 256;
/// These count the reserved symbols, which only the fixed codes have.
const LITLEN_SYMBOLS: usize = 288;
const DISTANCE_SYMBOLS: usize = 32;
const DISTANCE_ROOT: usize = 10;
const BAD_REPEAT: &str = "invalid bit length repeat";
const PRECODE_ORDER: [usize; 19] =
    [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];

static LITLEN_ENTRIES: [Entry; LITLEN_SYMBOLS] = {
    let (mut symbol_entries, mut symbol, mut base) = ([Entry::INVALID; LITLEN_SYMBOLS], 0, 3);
    while symbol <= 285 {
        symbol_entries[symbol] = match symbol {
            ..END_OF_BLOCK => Entry::of_literal(symbol as u8),
            END_OF_BLOCK => Entry::END_OF_BLOCK,
            285 => Entry::of_length(258, 0),
            _ => {
                let extra_bits = (symbol as u32).saturating_sub(261) / 4;
                base += 1 << extra_bits;
                Entry::of_length(base - (1 << extra_bits), extra_bits)
            }
        };
        symbol += 1;
    }
    symbol_entries
};

static DISTANCE_ENTRIES: [Entry; DISTANCE_SYMBOLS] = {
    let (mut symbol_entries, mut symbol, mut base) = ([Entry::INVALID; DISTANCE_SYMBOLS], 0, 1);
    while symbol < 30 {
        let extra_bits = (symbol as u32 / 2).saturating_sub(1);
        symbol_entries[symbol] = Entry::of_number(base, extra_bits);
        (symbol, base) = (symbol + 1, base + (1 << extra_bits));
    }
    symbol_entries
};

static PRECODE_ENTRIES: [Entry; 19] = {
    let (mut symbol_entries, mut symbol) = ([Entry::INVALID; 19], 0);
    while symbol < symbol_entries.len() {
        symbol_entries[symbol] = Entry::of_number(symbol as u32, 0);
        symbol += 1;
    }
    symbol_entries
};

pub(super) struct Codes {
    pub litlen: Table<WIDEST_ROOT, { table_len(WIDEST_ROOT, LITLEN_SYMBOLS) }>,
    pub distance: Table<DISTANCE_ROOT, { table_len(DISTANCE_ROOT, DISTANCE_SYMBOLS) }>,
    /// The length of each literal's codeword, if it has one.
    literal_bits: [u8; END_OF_BLOCK],
    are_fixed: bool,
    pairs: Pairs,
    precode: Table<7, 128>,
    precode_symbols: Code<19>,
    litlen_symbols: Code<LITLEN_SYMBOLS>,
    distance_symbols: Code<DISTANCE_SYMBOLS>,
}

impl Codes {
    pub const fn new() -> Self {
        Self {
            litlen: Table::new(),
            distance: Table::new(),
            literal_bits: [0; END_OF_BLOCK],
            are_fixed: false,
            pairs: Pairs::new(),
            precode: Table::new(),
            precode_symbols: Code::new(),
            litlen_symbols: Code::new(),
            distance_symbols: Code::new(),
        }
    }

    #[inline(always)]
    pub fn literal_bits(&self, byte: u8) -> u32 {
        self.literal_bits[usize::from(byte)].into()
    }

    #[inline(never)]
    pub fn use_fixed(&mut self) {
        if !self.are_fixed {
            self.litlen_symbols.clear();
            self.distance_symbols.clear();
            for (symbols, length) in [(0..144, 8), (144..256, 9), (256..280, 7), (280..288, 8)] {
                symbols.for_each(|symbol| self.add_litlen(symbol, length));
            }
            (0..DISTANCE_SYMBOLS).for_each(|symbol| self.distance_symbols.add(symbol, 5));
            self.build(false).expect("the fixed codes are complete");
            self.are_fixed = true;
        }
    }

    #[inline(always)]
    fn add_litlen(&mut self, symbol: usize, length: usize) {
        self.litlen_symbols.add(symbol, length);
        if let Some(bits) = self.literal_bits.get_mut(symbol) {
            *bits = length as u8;
        }
    }

    /// Reads the header that follows a dynamic block's first three bits. After an error, the reader
    /// stands behind the bits that show it.
    #[inline(always)]
    pub fn read_dynamic(
        &mut self,
        reader: &mut BitReader<'_>,
        has_pairs: bool,
    ) -> Result<(), &'static str> {
        // Work on a local copy, which the compiler keeps in registers.
        let mut bits = *reader;
        self.are_fixed = false;
        let lengths = self.read_all_lengths(&mut bits);
        *reader = bits;
        lengths?;
        if bits.has_overrun() { Ok(()) } else { self.build(has_pairs) }
    }

    #[inline(always)]
    fn read_all_lengths(&mut self, bits: &mut BitReader<'_>) -> Result<(), &'static str> {
        bits.refill();
        let (litlens, distances, listed) = (257 + bits.take(5), 1 + bits.take(5), 4 + bits.take(4));
        if litlens > 286 || distances > 30 {
            return Err("too many length or distance symbols");
        }
        self.read_precode(bits, listed).ok_or("invalid code lengths set")?;
        self.read_lengths(bits, litlens, litlens + distances)
    }

    #[inline(always)]
    fn read_precode(&mut self, bits: &mut BitReader<'_>, listed: usize) -> Option<()> {
        let mut lengths = [0; 19];
        for (place, &symbol) in PRECODE_ORDER[..listed].iter().enumerate() {
            if place == 8 {
                bits.refill();
            }
            lengths[symbol] = bits.take(3) as u8;
        }
        let code = &mut self.precode_symbols;
        code.clear();
        lengths.iter().enumerate().for_each(|(symbol, &length)| code.add(symbol, length.into()));
        self.precode.build(code, &PRECODE_ENTRIES, None).filter(|()| code.is_complete())
    }

    /// Both codes' lengths are one list, so a run may cross from the first into the second.
    #[inline(always)]
    fn read_lengths(
        &mut self,
        bits: &mut BitReader<'_>,
        litlens: usize,
        all: usize,
    ) -> Result<(), &'static str> {
        self.litlen_symbols.clear();
        self.distance_symbols.clear();
        let (mut next, mut length, mut can_end) = (0, 0, false);
        while next < all {
            if bits.count < 14 {
                bits.refill();
            }
            let entry = self.precode.root(bits.buffer);
            bits.consume(entry.bits());
            let run;
            (length, run) = match entry.base() {
                // The usual case.
                ..16 if next < END_OF_BLOCK => {
                    length = entry.base();
                    self.add_litlen(next, length);
                    next += 1;
                    continue;
                }
                length @ ..16 => (length, 1),
                16 if next == 0 => {
                    bits.consume(2);
                    return Err(BAD_REPEAT);
                }
                16 => (length, 3 + bits.take(2)),
                17 => (0, 3 + bits.take(3)),
                _ => (0, 11 + bits.take(7)),
            };
            if next + run > all {
                return Err(BAD_REPEAT);
            }
            if length > 0 {
                can_end |= (next..next + run).contains(&END_OF_BLOCK);
                for symbol in next..next + run {
                    match symbol.checked_sub(litlens) {
                        None => self.add_litlen(symbol, length),
                        Some(symbol) => self.distance_symbols.add(symbol, length),
                    }
                }
            }
            next += run;
        }
        can_end.then_some(()).ok_or("invalid code -- missing end-of-block")
    }

    #[inline(always)]
    fn build(&mut self, has_pairs: bool) -> Result<(), &'static str> {
        self.litlen
            .build(&self.litlen_symbols, &LITLEN_ENTRIES, has_pairs.then_some(&mut self.pairs))
            .ok_or("invalid literal/lengths set")?;
        self.distance
            .build(&self.distance_symbols, &DISTANCE_ENTRIES, None)
            .ok_or("invalid distances set")
    }
}

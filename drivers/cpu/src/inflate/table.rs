//! Lookup tables for Huffman codes.

use super::entry::Entry;

const LONGEST_CODEWORD: usize = 15;
pub(super) const WIDEST_ROOT: usize = 11;

/// Each number of [`WIDEST_ROOT`] bits with its bits in reverse order, as codewords are stored.
static REVERSED: [u16; 1 << WIDEST_ROOT] = {
    let (mut table, mut number) = ([0; 1 << WIDEST_ROOT], 0);
    while number < table.len() {
        table[number] = (number as u16).reverse_bits() >> (16 - WIDEST_ROOT);
        number += 1;
    }
    table
};

/// The symbols of a code, in order of codeword length and then of symbol, as RFC 1951 assigns them.
pub(super) struct Code<const SYMBOLS: usize> {
    counts: [u16; LONGEST_CODEWORD + 1],
    by_length: [[u16; SYMBOLS]; LONGEST_CODEWORD + 1],
}

impl<const SYMBOLS: usize> Code<SYMBOLS> {
    pub const fn new() -> Self {
        Self { counts: [0; LONGEST_CODEWORD + 1], by_length: [[0; SYMBOLS]; LONGEST_CODEWORD + 1] }
    }

    pub fn clear(&mut self) {
        self.counts.fill(0);
    }

    /// Symbols must come in rising order. A length of 0 leaves the symbol out.
    #[inline(always)]
    pub fn add(&mut self, symbol: usize, length: usize) {
        let count = &mut self.counts[length & LONGEST_CODEWORD];
        self.by_length[length & LONGEST_CODEWORD][usize::from(*count)] = symbol as u16;
        *count += 1;
    }

    pub fn longest(&self) -> usize {
        self.counts.iter().rposition(|&count| count > 0).unwrap_or(0)
    }

    /// Whether every string of bits starts with exactly one codeword.
    pub fn is_complete(&self) -> bool {
        let covered = self.counts[1..].iter().fold(0, |sum, &count| 2 * sum + u32::from(count));
        covered == 1 << LONGEST_CODEWORD
    }

    #[inline(always)]
    fn symbols(&self, length: usize) -> impl Iterator<Item = usize> {
        self.by_length[length][..self.counts[length].into()].iter().map(|&symbol| symbol.into())
    }
}

/// The symbols with short codewords, from which entries for two symbols are made.
pub(super) struct Pairs {
    /// By length, each literal's stored codeword and entry.
    literals: [Vec<(usize, Entry)>; WIDEST_ROOT + 1],
    /// The same for the literals and lengths that may follow one.
    second_symbols: [Vec<(usize, u32)>; WIDEST_ROOT + 1],
}

impl Pairs {
    pub const fn new() -> Self {
        Self {
            literals: [const { Vec::new() }; WIDEST_ROOT + 1],
            second_symbols: [const { Vec::new() }; WIDEST_ROOT + 1],
        }
    }

    #[inline(always)]
    fn add_codewords(
        &mut self,
        length: usize,
        symbol_entries: impl Iterator<Item = Entry>,
        first: usize,
    ) {
        let (literals, second_symbols) =
            (&mut self.literals[length], &mut self.second_symbols[length]);
        literals.clear();
        second_symbols.clear();
        for (place, symbol_entry) in symbol_entries.enumerate().take_while(|_| length < WIDEST_ROOT)
        {
            let stored = REVERSED[first + (place << (WIDEST_ROOT - length))].into();
            let entry = symbol_entry.with_codeword(length);
            if entry.is_literal() {
                literals.push((stored, entry));
            }
            if !entry.is_special() {
                second_symbols.push((stored, entry.as_second_symbol()));
            }
        }
    }

    /// Writes the pairs whose codewords have `total` bits together.
    #[inline(always)]
    fn write(&self, total: usize, root: &mut [Entry]) {
        for length in 1..total {
            for &(second, second_symbol) in &self.second_symbols[total - length] {
                for &(first, literal) in &self.literals[length] {
                    root[(first | second << length) % root.len()] =
                        Entry(literal.0.wrapping_add(second_symbol));
                }
            }
        }
    }
}

/// A root table indexed by `ROOT` bits, followed by subtables for longer codewords.
pub(super) struct Table<const ROOT: usize, const LEN: usize> {
    entries: [Entry; LEN],
}

/// Room for the root and all subtables, each of which holds at least two symbols.
pub(super) const fn table_len(root: usize, symbols: usize) -> usize {
    (1 << root) + (symbols / 2) * (1 << (LONGEST_CODEWORD - root))
}

impl<const ROOT: usize, const LEN: usize> Table<ROOT, LEN> {
    pub const fn new() -> Self {
        Self { entries: [Entry::INVALID; LEN] }
    }

    /// Fails for what zlib refuses: a code that is not complete, unless it has no codeword or one of
    /// a single bit. With `pairs`, a literal shares its entry with the next symbol where both fit.
    #[inline(always)]
    pub fn build<const SYMBOLS: usize>(
        &mut self,
        code: &Code<SYMBOLS>,
        symbol_entries: &[Entry; SYMBOLS],
        mut pairs: Option<&mut Pairs>,
    ) -> Option<()> {
        let longest = code.longest();
        if !code.is_complete() {
            if longest > 1 || code.counts[1] > 1 {
                return None;
            }
            self.entries[..2].fill(Entry::INVALID);
        }
        // The next codeword, aligned to the top of WIDEST_ROOT bits.
        let mut codeword = 0;
        for length in 1..=ROOT {
            // Double the table: the entries of shorter codewords hold for both values of the new
            // bit.
            if codeword > 0 || longest == 0 {
                self.entries.copy_within(..1 << (length - 1), 1 << (length - 1));
            }
            if let Some(pairs) = &mut pairs {
                pairs.add_codewords(
                    length,
                    code.symbols(length).map(|at| symbol_entries[at]),
                    codeword,
                );
                pairs.write(length, &mut self.entries[..1 << ROOT]);
            }
            for symbol in code.symbols(length) {
                let index = usize::from(REVERSED[codeword % REVERSED.len()]) % (1 << ROOT);
                self.entries[index] = symbol_entries[symbol].with_codeword(length);
                codeword += 1 << (WIDEST_ROOT - length);
            }
        }
        if longest > ROOT {
            self.add_subtables(code, symbol_entries, codeword << (LONGEST_CODEWORD - WIDEST_ROOT));
        }
        Some(())
    }

    /// `codeword` is the first that is too long for the root, aligned to the top of 15 bits.
    fn add_subtables<const SYMBOLS: usize>(
        &mut self,
        code: &Code<SYMBOLS>,
        symbol_entries: &[Entry; SYMBOLS],
        mut codeword: usize,
    ) {
        let (longest, mut start, mut end) = (code.longest(), 0, 1 << ROOT);
        let width = longest - ROOT;
        for length in ROOT + 1..=longest {
            for symbol in code.symbols(length) {
                let reversed = usize::from((codeword as u16).reverse_bits() >> 1);
                let (prefix, rest) = (reversed % (1 << ROOT), reversed >> ROOT);
                if rest == 0 {
                    (start, end) = (end, end + (1 << width));
                    self.entries[prefix] = Entry::of_subtable(start, width);
                }
                for index in (start + rest..end).step_by(1 << (length - ROOT)) {
                    self.entries[index] = symbol_entries[symbol].with_codeword(length);
                }
                codeword += 1 << (LONGEST_CODEWORD - length);
            }
        }
    }

    /// The entry for the first bits of `buffer`, which may be a pointer.
    #[inline(always)]
    pub fn root(&self, buffer: u64) -> Entry {
        self.entries[buffer as usize % (1 << ROOT)]
    }

    #[inline(always)]
    pub fn follow(&self, pointer: Entry, buffer: u64) -> Entry {
        self.entries[pointer.subtable_index(buffer >> ROOT)]
    }

    #[inline(always)]
    pub fn lookup(&self, buffer: u64) -> Entry {
        let entry = self.root(buffer);
        if entry.is_pointer() { self.follow(entry, buffer) } else { entry }
    }
}

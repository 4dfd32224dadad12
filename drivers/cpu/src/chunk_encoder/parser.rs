//! Chooses the literals and matches that stand for the input.

use super::{
    avx2::{Avx2, WIDTH},
    costs::{BYTE_COVERED, Costs},
    search::{Match, Search},
    symbols::{LONGEST, SHORTEST, Token},
    window::{BATCH, Window},
};

/// Enough for a block; a power of two, so that no index needs a check.
pub(super) const MOST_TOKENS: usize = 1 << 16;
/// The most tokens that one call of [`Parser::advance`] adds.
pub(super) const MOST_AT_ONCE: usize = BATCH + 2 * LONGEST;
/// From this length on, a better match is looked for by its end and not by its start.
const LONG: usize = 8;
/// A short match must save this much, since it may stand in the way of a longer one.
const LEAST_SAVING: u32 = 5;

pub(super) struct Parser<'a> {
    cpu: Avx2,
    input: &'a [u8],
    window: &'a mut Window,
    /// How much of the input the window has linked.
    linked: usize,
    pub(super) tokens: &'a mut [Token; MOST_TOKENS],
    pub(super) token_count: usize,
    /// How much of the input the tokens so far stand for.
    pub(super) parsed: usize,
}

impl<'a> Parser<'a> {
    pub(super) fn new(
        cpu: Avx2,
        input: &'a [u8],
        window: &'a mut Window,
        tokens: &'a mut [Token; MOST_TOKENS],
    ) -> Self {
        Self { cpu, input, window, linked: 0, tokens, token_count: 0, parsed: 0 }
    }

    /// Parses about one batch more. Each position tries `HERE` places on its chain, and each try
    /// at bettering a match `LATER` places.
    pub(super) fn advance<const HERE: usize, const LATER: usize>(&mut self, costs: &Costs) {
        let (cpu, input, linked) = (self.cpu, self.input, self.linked);
        let (window, tokens) = (&mut *self.window, &mut *self.tokens);
        cpu.run(
            #[inline(always)]
            || window.load(input, linked),
        );
        self.linked += BATCH;
        // A search follows links from as far on as the end of the longest match.
        let stop = self.linked.min(input.len()).saturating_sub(LONGEST);
        let end = (self.linked >= input.len()).then_some(input.len());
        let (at, count) = (self.parsed, self.token_count);
        (self.parsed, self.token_count) = cpu.run(
            #[inline(always)]
            || {
                let mut cursor = Cursor { cpu, window, costs, tokens, at, count, stop };
                while cursor.at < stop {
                    cursor.step::<HERE, LATER>();
                }
                if let Some(end) = end {
                    cursor.finish(end);
                }
                (cursor.at, cursor.count)
            },
        );
    }
}

/// The parser's state while it runs, which stays in registers.
struct Cursor<'a> {
    cpu: Avx2,
    window: &'a mut Window,
    costs: &'a Costs,
    tokens: &'a mut [Token; MOST_TOKENS],
    count: usize,
    at: usize,
    /// No match that starts before here reaches past the input or its links.
    stop: usize,
}

impl Cursor<'_> {
    /// Emits a literal, or a match and the literals that it was put off for.
    #[inline(always)]
    fn step<const HERE: usize, const LATER: usize>(&mut self) {
        let here = self.at as u16;
        let (short, nearest) = (self.window.note_short(here), self.window.earlier(here));
        let search = self.search();
        let mut best = search.with(here, nearest).or(search.with(here, short));
        if best.len() <= SHORTEST && (best.len() < SHORTEST || self.is_poor(best, SHORTEST)) {
            return self.emit_literal();
        }
        best = search.along(HERE - 1, here, nearest, best);
        while LATER > 0 && best.len() < LONG && self.at + 1 < self.stop {
            let next = (self.at + 1) as u16;
            let later = self.search().along(LATER, next, next, Match::NONE);
            if !self.is_better(1, later, best) {
                break;
            }
            self.emit_literal();
            best = later;
        }
        if best.len() >= LONG {
            best = self.lengthen::<LATER>(best);
        } else if (4..=self.costs.doubtful_len).contains(&best.len())
            && self.is_poor(best, best.len())
        {
            return self.emit_literal();
        }
        assert!(best.len() >= SHORTEST, "a shorter match would be written as other bytes");
        self.emit(best.token(), best.len());
        self.window.note_short((self.at - 2) as u16);
        self.window.note_short((self.at - 1) as u16);
    }

    /// Trades a long match for ones that end later, for as long as that pays.
    #[inline(always)]
    fn lengthen<const LATER: usize>(&mut self, mut best: Match) -> Match {
        if best.len() == WIDTH {
            best = self.search().extended(self.at as u16, best);
        }
        while LATER > 0 && best.len() < LONGEST && self.at + 2 < self.stop {
            let (late, later) = self.search().past(LATER, self.at as u16, best.len());
            // Each trade may shorten it. And a link leads into the input, but what lies before that
            // place may not.
            let is_valid = later.len() > SHORTEST && (later.back() as usize) < self.at;
            if !(self.is_better(late, later, best) && is_valid) {
                break;
            }
            (0..late).for_each(|_| self.emit_literal());
            best = later;
        }
        best
    }

    /// Parses the last bytes, where a match must be cut short.
    #[inline(always)]
    fn finish(&mut self, end: usize) {
        while self.at < end {
            let (search, here) = (self.search(), self.at as u16);
            let best = search.extended(here, search.along(2, here, here, Match::NONE));
            match best.len().min(end - self.at) {
                len @ 4.. => self.emit(Token::repeat(len, best.back()), len),
                _ => self.emit_literal(),
            }
        }
    }

    /// Whether `late` literals and then `later` are a better way on than `best`.
    #[inline(always)]
    fn is_better(&self, late: usize, later: Match, best: Match) -> bool {
        let gained = (late + later.len()).saturating_sub(best.len()) as u32;
        gained > 0
            && self.literals_cost(late) + self.costs.token(later.token())
                < self.costs.token(best.token()) + BYTE_COVERED * gained + 2 * late as u32
    }

    /// Whether the `len` literals that a match stands for cost hardly more than it does.
    #[inline(always)]
    fn is_poor(&self, found: Match, len: usize) -> bool {
        self.costs.token(found.token()) + LEAST_SAVING > self.literals_cost(len)
    }

    #[inline(always)]
    fn literals_cost(&self, len: usize) -> u32 {
        self.costs.literals(&self.window.stretch(self.at as u16, 0)[..len])
    }

    #[inline(always)]
    fn search(&self) -> Search<'_> {
        Search { cpu: self.cpu, window: self.window }
    }

    #[inline(always)]
    fn emit_literal(&mut self) {
        self.emit(Token::literal(self.window.stretch(self.at as u16, 0)[0]), 1);
    }

    #[inline(always)]
    fn emit(&mut self, token: Token, len: usize) {
        self.tokens[self.count % MOST_TOKENS] = token;
        self.count += 1;
        self.at += len;
    }
}

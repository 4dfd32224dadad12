//! What each level allows the search.

/// How many places one step of a lane tries.
#[derive(Clone, Copy)]
pub(super) struct Tries {
    /// On its position's base chain, and on its long one.
    pub(super) base: usize,
    pub(super) long: usize,
    /// For a match that ends later. With none, the step is a quick one, which weighs no costs.
    pub(super) later: usize,
    /// A later match that is shorter than this is put off, and weighed again in the next step.
    pub(super) lazy_len: u32,
}

const fn tries(base: usize, long: usize, later: usize, lazy_len: u32) -> Tries {
    Tries { base, long, later, lazy_len }
}

pub(super) struct Level {
    pub(super) usual: Tries,
    /// For data whose base chains are crowded, if the level looks for that.
    pub(super) crowded: Option<Tries>,
    /// For data with long matches, which takes few steps and has many places to choose from.
    pub(super) repetitive: Option<Tries>,
    /// For the start of an input, where chains are short. A level that has this uses [`SPARSE`] too.
    pub(super) early: Option<Tries>,
    /// Whether it uses the long chains everywhere, and tries triples in any kind of data.
    pub(super) is_thorough: bool,
    /// Whether it looks for matches of 3 bytes where they pay.
    pub(super) has_triples: bool,
    /// The least and the most tries of a deep search, for each 8 bytes of its match.
    pub(super) depths: (u32, u32),
    /// With fewer bits, the table of hashes fits the fastest cache, but its chains are less pure.
    pub(super) hash_bits: u32,
    /// A block may end after each piece of about this many tokens.
    pub(super) piece: usize,
}

/// For data with so few repeats that nearly all chains are empty.
pub(super) const SPARSE: Tries = tries(2, 0, 0, 0);

const QUICK: Level = Level {
    usual: tries(1, 0, 0, 0),
    crowded: None,
    repetitive: None,
    early: None,
    is_thorough: false,
    has_triples: false,
    depths: (0, 0),
    hash_bits: 14,
    piece: 4096,
};
const PLAIN: Level = Level { depths: (1, 1), hash_bits: 16, piece: 2048, ..QUICK };
const ADAPTIVE: Level = Level { has_triples: true, depths: (1, 32), piece: 1024, ..PLAIN };
const THOROUGH: Level = Level { is_thorough: true, piece: 512, ..ADAPTIVE };

/// From level 1 on.
pub(super) static LEVELS: [Level; 9] = [
    QUICK,
    Level { usual: tries(2, 0, 0, 0), ..PLAIN },
    Level { usual: tries(2, 0, 2, 0), ..PLAIN },
    Level {
        usual: tries(2, 0, 2, 6),
        crowded: Some(tries(1, 2, 2, 6)),
        early: Some(tries(2, 0, 2, 6)),
        ..PLAIN
    },
    Level {
        usual: tries(2, 0, 3, 8),
        crowded: Some(tries(1, 2, 3, 8)),
        early: Some(tries(2, 0, 3, 8)),
        ..ADAPTIVE
    },
    Level {
        usual: tries(3, 0, 4, 8),
        crowded: Some(tries(1, 3, 4, 8)),
        repetitive: Some(tries(3, 4, 6, 31)),
        early: Some(tries(2, 0, 3, 8)),
        ..ADAPTIVE
    },
    Level {
        usual: tries(6, 0, 6, 16),
        crowded: Some(tries(4, 4, 6, 16)),
        repetitive: Some(tries(6, 6, 8, 31)),
        depths: (4, 32),
        piece: 512,
        ..ADAPTIVE
    },
    Level { crowded: Some(tries(6, 4, 8, 24)), depths: (16, 32), ..THOROUGH },
    Level { crowded: Some(tries(8, 8, 8, 31)), depths: (64, 64), ..THOROUGH },
];

//! Trees and adoption, with no clock and no link, so that a simulation runs the same code.
//!
//! A tree is a list of nodes in depth-first order. Each node has a *span*: the size of its subtree,
//! which therefore is a slice of the list.

use std::{collections::BTreeSet, iter, ops::Range};

use wd_core::{Error, ErrorKind, Result};

/// How a collective call spreads. The caller is number 0, and the members follow in order of rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tree {
    /// The caller calls every member.
    Flat,
    /// The children of `t` are `k * t + 1` to `k * t + k`. `k` is from 2 to 64.
    Kary(u8),
    /// The parent of `t` is `t` with its lowest non-zero digit in base `k` cleared. `k` is from 2 to 64.
    Knomial(u8),
}

impl Default for Tree {
    fn default() -> Self {
        Self::Knomial(4)
    }
}

impl Tree {
    fn parent(self, number: usize) -> usize {
        match self {
            Self::Flat => 0,
            Self::Kary(k) => (number - 1) / usize::from(k),
            Self::Knomial(k) => {
                let mut unit = usize::from(k);
                while number.is_multiple_of(unit) {
                    unit *= usize::from(k);
                }
                number - number % unit
            }
        }
    }

    /// Puts `members` in depth-first order, with their spans. The caller is not in the list.
    /// Members known to be dead become leaves directly under the caller, so that no live member
    /// depends on them.
    pub(super) fn arrange<T>(
        self,
        members: Vec<T>,
        is_dead: impl Fn(&T) -> bool,
    ) -> Result<Vec<(T, usize)>> {
        if let Self::Kary(k) | Self::Knomial(k) = self
            && !(2..=64).contains(&k)
        {
            let message = format!("a tree's k must be from 2 to 64, and is {k}");
            return Err(Error::with_message(ErrorKind::InvalidSetting, message));
        }
        let (dead, live): (Vec<_>, Vec<_>) = members.into_iter().partition(is_dead);
        let mut spans = vec![1; live.len() + 1];
        for number in (1..=live.len()).rev() {
            spans[self.parent(number)] += spans[number];
        }
        // For each number, the list index of its next child.
        let (mut next, mut placed) = (vec![0; spans.len()], Vec::new());
        for (number, member) in (1..).zip(live) {
            let index = next[self.parent(number)];
            next[self.parent(number)] += spans[number];
            next[number] = index + 1;
            placed.push((index, (member, spans[number])));
        }
        placed.sort_unstable_by_key(|&(index, _)| index);
        let leaves = dead.into_iter().map(|member| (member, 1));
        Ok(placed.into_iter().map(|(_, member)| member).chain(leaves).collect())
    }
}

/// The range of nodes that one request covers. The request goes to the first of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Branch {
    pub(super) head: usize,
    pub(super) len: usize,
}

impl Branch {
    pub(super) fn indexes(self) -> Range<usize> {
        self.head..self.head + self.len
    }
}

/// The branches that one parent waits for. They never overlap, and each is closed once, so no node
/// is counted twice.
pub(super) struct Branches {
    spans: Vec<usize>,
    open: BTreeSet<Branch>,
}

impl Branches {
    /// Opens the branches that cover the nodes from index `first` on, and also returns them.
    pub(super) fn new(spans: Vec<usize>, first: usize) -> (Self, Vec<Branch>) {
        let (all, mut branches) = (first..spans.len(), Self { spans, open: BTreeSet::new() });
        let opened = branches.cover(all);
        (branches, opened)
    }

    /// Opens branches over `indexes`. Each node ends up in exactly one, even if the spans are
    /// invalid.
    fn cover(&mut self, mut indexes: Range<usize>) -> Vec<Branch> {
        let next = || {
            let head = indexes.clone().next()?;
            let len = self.spans[head].clamp(1, indexes.len());
            indexes.start += len;
            Some(Branch { head, len })
        };
        let opened = Vec::from_iter(iter::from_fn(next));
        self.open.extend(&opened);
        opened
    }

    /// Returns whether it was open. If not, its answer must be ignored.
    pub(super) fn close(&mut self, branch: Branch) -> bool {
        self.open.remove(&branch)
    }

    /// Opens the children of a closed branch whose head has not relayed. A head that may be alive
    /// is opened again as a leaf.
    pub(super) fn adopt(&mut self, branch: Branch, may_be_alive: bool) -> Vec<Branch> {
        let mut opened = self.cover(branch.head + 1..branch.indexes().end);
        if may_be_alive {
            opened.extend(self.cover(branch.head..branch.head + 1));
        }
        opened
    }

    pub(super) fn open(&self) -> &BTreeSet<Branch> {
        &self.open
    }
}

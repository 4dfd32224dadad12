//! A payload on its way to a parent's children.

use std::{collections::BTreeMap, mem, sync::Arc};

use wd_copy::{Feed, Peer, Region, Source, Transfer};

use super::tree::Branch;

/// A failed feed needs no care here: the child's request fails with it.
pub(super) struct Feeds {
    len: usize,
    missing: usize,
    /// Kept for children that are adopted later.
    chunks: Vec<Arc<Region>>,
    hungry: BTreeMap<Branch, Feed>,
    fed: BTreeMap<Branch, Transfer>,
}

impl Feeds {
    pub(super) fn new(len: Option<usize>) -> Self {
        let (len, (chunks, hungry, fed)) = (len.unwrap_or(0), Default::default());
        Self { len, missing: len, chunks, hungry, fed }
    }

    pub(super) fn open(&mut self, branch: Branch, peer: &Peer, key: u64) {
        let append = |source: Source, chunk: &Arc<Region>| source.segment(chunk, 0..chunk.len());
        let start = self.chunks.iter().fold(Source::new(), append);
        self.hungry.insert(branch, peer.feed(key, start, Some(self.len as u64)));
        self.finish_if_whole();
    }

    pub(super) fn push(&mut self, chunk: Arc<Region>) {
        self.hungry.values_mut().for_each(|feed| drop(feed.push(&chunk, 0..chunk.len())));
        self.missing = self.missing.saturating_sub(chunk.len());
        self.chunks.push(chunk);
        self.finish_if_whole();
    }

    /// Cancels what is left of its transfer.
    pub(super) fn close(&mut self, branch: Branch) {
        drop((self.hungry.remove(&branch), self.fed.remove(&branch)));
    }

    fn finish_if_whole(&mut self) {
        if self.missing == 0 {
            let feeds = mem::take(&mut self.hungry).into_iter();
            self.fed.extend(feeds.map(|(branch, feed)| (branch, feed.finish())));
        }
    }
}

//! Forwards a call's payload to a parent's children, chunk by chunk.

use std::{collections::BTreeMap, mem, sync::Arc};

use wd_copy::{Feed, Peer, Region, Source, Transfer};

use super::tree::Branch;

/// One feed per child. Errors are ignored here, because the child's request fails with its feed.
pub(super) struct Feeds {
    len: usize,
    missing: usize,
    /// Kept for children that are adopted later.
    chunks: Vec<Arc<Region>>,
    unfinished: BTreeMap<Branch, Feed>,
    finished: BTreeMap<Branch, Transfer>,
}

impl Feeds {
    pub(super) fn new(len: Option<usize>) -> Self {
        let (len, (chunks, unfinished, finished)) = (len.unwrap_or(0), Default::default());
        Self { len, missing: len, chunks, unfinished, finished }
    }

    pub(super) fn open(&mut self, branch: Branch, peer: &Peer, key: u64) {
        let append = |source: Source, chunk: &Arc<Region>| source.segment(chunk, 0..chunk.len());
        let start = self.chunks.iter().fold(Source::new(), append);
        self.unfinished.insert(branch, peer.feed(key, start, Some(self.len as u64)));
        self.finish_if_complete();
    }

    pub(super) fn push(&mut self, chunk: Arc<Region>) {
        self.unfinished.values_mut().for_each(|feed| drop(feed.push(&chunk, 0..chunk.len())));
        self.missing = self.missing.saturating_sub(chunk.len());
        self.chunks.push(chunk);
        self.finish_if_complete();
    }

    /// Cancels the rest of the transfer to `branch`.
    pub(super) fn close(&mut self, branch: Branch) {
        drop((self.unfinished.remove(&branch), self.finished.remove(&branch)));
    }

    fn finish_if_complete(&mut self) {
        if self.missing == 0 {
            let feeds = mem::take(&mut self.unfinished).into_iter();
            self.finished.extend(feeds.map(|(branch, feed)| (branch, feed.finish())));
        }
    }
}

//! The fetches that wait for the link or are under way, by priority.
//!
//! A link finishes fetches in order, so a class limits how many bytes may be ahead of more urgent ones.

use std::{
    collections::{HashMap, VecDeque},
    time::{Duration, Instant},
};

use wd_core::{Error, ErrorKind, Result, link::Fetch};
use wd_sched::Priority;

/// How long a fetch of high priority keeps the other classes' queues short, as on the engine.
const HIGH_PRIORITY_PERIOD: Duration = Duration::from_secs(1);
/// A short queue takes no further fetch once it has this many bytes under way.
const SHORT_QUEUE: usize = 1 << 20;
/// Enough to keep a link busy with two of the usual chunks.
const BACKGROUND_QUEUE: usize = 4 << 20;

#[derive(Default)]
pub(super) struct FetchQueue {
    /// High, normal and background.
    classes: [Class; 3],
    unfinished: HashMap<u64, Tagged>,
    last_high: Option<Instant>,
}

#[derive(Default)]
struct Class {
    unstarted: VecDeque<Fetch>,
    started_bytes: usize,
}

/// The fetches of one tag.
struct Tagged {
    class: usize,
    unstarted: usize,
    /// The lengths of those under way. Which of them finishes is not known, so the oldest is assumed.
    started: VecDeque<usize>,
}

impl FetchQueue {
    pub(super) fn push(&mut self, fetch: Fetch, priority: Priority) {
        let class = match priority {
            Priority::High => 0,
            Priority::Background => 2,
            _ => 1,
        };
        if class == 0 {
            self.last_high = Some(Instant::now());
        }
        self.unfinished
            .entry(fetch.tag)
            .or_insert(Tagged { class, unstarted: 0, started: VecDeque::new() })
            .unstarted += 1;
        self.classes[class].unstarted.push_back(fetch);
    }

    pub(super) fn is_fetching(&self, tag: u64) -> bool {
        self.unfinished.contains_key(&tag)
    }

    /// Gives `start` the fetches that may go now, until it refuses one. Returns whether it took any.
    pub(super) fn start(&mut self, mut start: impl FnMut(Fetch) -> Result<bool>) -> Result<bool> {
        self.last_high.take_if(|when| when.elapsed() >= HIGH_PRIORITY_PERIOD);
        let limits = match self.last_high {
            Some(_) => [usize::MAX, SHORT_QUEUE, SHORT_QUEUE],
            None => [usize::MAX, usize::MAX, BACKGROUND_QUEUE],
        };
        let mut has_started = false;
        for (class, limit) in self.classes.iter_mut().zip(limits) {
            while let Some(&fetch) = class.unstarted.front().filter(|_| class.started_bytes < limit)
            {
                if !start(fetch)? {
                    return Ok(has_started);
                }
                let tagged = self.unfinished.get_mut(&fetch.tag).expect("it was counted");
                tagged.unstarted -= 1;
                tagged.started.push_back(fetch.to.len());
                class.started_bytes += fetch.to.len();
                class.unstarted.pop_front();
                has_started = true;
            }
        }
        Ok(has_started)
    }

    /// Notes that a fetch has finished. Returns whether it was the last of its tag.
    pub(super) fn finish(&mut self, tag: u64) -> Result<bool> {
        let made_up = || Error::new(ErrorKind::Unavailable, "the link made up a fetch");
        let tagged = self.unfinished.get_mut(&tag).ok_or_else(made_up)?;
        self.classes[tagged.class].started_bytes -=
            tagged.started.pop_front().ok_or_else(made_up)?;
        let is_last = tagged.unstarted == 0 && tagged.started.is_empty();
        if is_last {
            self.unfinished.remove(&tag);
        }
        Ok(is_last)
    }

    /// For a closed link. Unless it is `quiet`, fetches under way stay unfinished for ever.
    pub(super) fn close(&mut self, is_quiet: bool) {
        self.classes = Default::default();
        self.unfinished.retain(|_, tagged| !is_quiet && !tagged.started.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use wd_core::link::Place;

    use super::*;

    fn push(queue: &mut FetchQueue, tags: impl IntoIterator<Item = u64>, priority: Priority) {
        let to = std::ptr::slice_from_raw_parts_mut(std::ptr::null_mut(), 2 << 20);
        tags.into_iter().for_each(|tag| {
            queue.push(Fetch::new(tag, Place { key: 0, address: 0 }, to), priority)
        });
    }

    fn start(queue: &mut FetchQueue) -> Vec<u64> {
        let mut tags = Vec::new();
        let result = queue.start(|fetch| {
            tags.push(fetch.tag);
            Ok(true)
        });
        assert_eq!(result.unwrap(), !tags.is_empty());
        tags
    }

    #[test]
    fn urgent_fetches_go_first_and_no_class_starves() {
        let mut queue = FetchQueue::default();
        push(&mut queue, 10..14, Priority::Background);
        push(&mut queue, 20..23, Priority::Normal);
        assert_eq!(start(&mut queue), [20, 21, 22, 10, 11]);
        push(&mut queue, 23..26, Priority::Normal);
        push(&mut queue, 30..32, Priority::High);
        queue.last_high = Some(Instant::now() + Duration::from_secs(3600));
        assert_eq!(start(&mut queue), [30, 31]);
        assert!([10, 11, 20, 21, 22].iter().all(|&tag| queue.finish(tag).unwrap()));
        assert_eq!(start(&mut queue), [23, 12]);
        assert!(queue.finish(24).is_err());
    }
}

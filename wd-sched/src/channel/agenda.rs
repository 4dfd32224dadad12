//! The bookkeeping for requests that came with terms: their classes, deadlines and order.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
    hash::{BuildHasher, RandomState},
    mem,
    time::Instant,
};

use super::{Handle, Terms};
use crate::Priority;

const CLASSES: usize = 3;

/// `S` is a slot. The lists may name requests that are gone; those are skipped, and swept out
/// before they outnumber the rest.
pub(super) struct Agenda<S> {
    entries: Vec<Entry<S>>,
    free: Vec<u32>,
    lines: [VecDeque<Handle>; CLASSES],
    running: [usize; CLASSES],
    deadlines: BinaryHeap<Reverse<(Instant, Handle)>>,
    /// Starts at random, so that another channel's handle names nothing here.
    next_serial: u64,
}

struct Entry<S> {
    serial: u64,
    tag: u64,
    priority: Priority,
    stage: Stage<S>,
    /// The requests that start after it.
    followers: Vec<Handle>,
}

pub(super) enum Stage<S> {
    /// It waits for an earlier request.
    Held(S),
    /// It waits for a place.
    Queued(S),
    Running {
        port: usize,
        token: usize,
    },
    /// A device still has it, but its completion has been given.
    Disowned,
    Free,
}

impl<S> Agenda<S> {
    pub(super) fn new() -> Self {
        let (entries, free, lines, running, deadlines) = Default::default();
        Self {
            entries,
            free,
            lines,
            running,
            deadlines,
            next_serial: RandomState::new().hash_one(0),
        }
    }

    /// How many requests it knows.
    pub(super) fn len(&self) -> usize {
        self.entries.len() - self.free.len()
    }

    /// Enters a request. `slot` gets the entry's index.
    pub(super) fn add(
        &mut self,
        tag: u64,
        priority: Priority,
        terms: Terms,
        slot: impl FnOnce(u32) -> S,
    ) -> Handle {
        self.sweep(terms.after);
        let index = self.free.pop().unwrap_or_else(|| {
            self.entries.push(Entry {
                serial: 0,
                tag,
                priority,
                stage: Stage::Free,
                followers: Vec::new(),
            });
            self.entries.len() as u32 - 1
        });
        self.next_serial = self.next_serial.wrapping_add(1);
        let handle = Handle { serial: self.next_serial, index };
        let stage = match terms.after.filter(|&earlier| is_live(&self.entries, earlier)) {
            Some(earlier) => {
                self.entries[earlier.index as usize].followers.push(handle);
                Stage::Held(slot(index))
            }
            None => {
                self.lines[priority as usize].push_back(handle);
                Stage::Queued(slot(index))
            }
        };
        let entry = &mut self.entries[index as usize];
        (entry.serial, entry.tag, entry.priority, entry.stage) =
            (handle.serial, tag, priority, stage);
        self.deadlines.extend(terms.deadline.map(|deadline| Reverse((deadline, handle))));
        handle
    }

    fn sweep(&mut self, earlier: Option<Handle>) {
        let most = 2 * self.len() + 16;
        if self.deadlines.len() > most {
            self.deadlines.retain(|Reverse((_, handle))| is_live(&self.entries, *handle));
        }
        for line in self.lines.iter_mut().filter(|line| line.len() > most) {
            line.retain(|&handle| is_live(&self.entries, handle));
        }
        if let Some(index) = earlier.map(|earlier| earlier.index as usize)
            && self.entries.get(index).is_some_and(|entry| entry.followers.len() > most)
        {
            let mut followers = mem::take(&mut self.entries[index].followers);
            followers.retain(|&handle| is_live(&self.entries, handle));
            self.entries[index].followers = followers;
        }
    }

    /// The oldest request of a class that waits for a place.
    pub(super) fn front(&mut self, priority: Priority) -> Option<&S> {
        let line = &mut self.lines[priority as usize];
        while !is_live(&self.entries, *line.front()?) {
            line.pop_front();
        }
        match &self.entries[line.front()?.index as usize].stage {
            Stage::Queued(slot) => Some(slot),
            _ => unreachable!("a live request in a line is queued"),
        }
    }

    /// Takes what [`front`](Self::front) has just shown. It is then running at `port`, under the
    /// token that `token` gives.
    pub(super) fn start_front(
        &mut self,
        priority: Priority,
        port: usize,
        token: impl FnOnce(&S) -> usize,
    ) -> Option<S> {
        let entry = &mut self.entries[self.lines[priority as usize].pop_front()?.index as usize];
        let Stage::Queued(slot) = mem::replace(&mut entry.stage, Stage::Free) else { return None };
        entry.stage = Stage::Running { port, token: token(&slot) };
        self.running[priority as usize] += 1;
        Some(slot)
    }

    /// How many requests of a class are in rings.
    pub(super) fn running(&self, priority: Priority) -> usize {
        self.running[priority as usize]
    }

    pub(super) fn has_queued(&self) -> bool {
        self.lines.iter().any(|line| !line.is_empty())
    }

    /// Puts a request that was running back, ahead of its class.
    pub(super) fn requeue(&mut self, index: u32, slot: S) {
        self.set_stage(index, Stage::Queued(slot));
        let entry = &self.entries[index as usize];
        self.lines[entry.priority as usize].push_front(Handle { serial: entry.serial, index });
    }

    /// The tag and stage of a request that has not completed.
    pub(super) fn find(&self, handle: Handle) -> Option<(u64, &Stage<S>)> {
        let entry =
            self.entries.get(handle.index as usize).filter(|_| is_live(&self.entries, handle))?;
        Some((entry.tag, &entry.stage))
    }

    pub(super) fn is_disowned(&self, index: u32) -> bool {
        matches!(self.entries[index as usize].stage, Stage::Disowned)
    }

    /// Notes that a request has completed while a device still has it.
    pub(super) fn disown(&mut self, index: u32) {
        self.set_stage(index, Stage::Disowned);
        self.release_followers(index);
    }

    /// Forgets a request, and returns its slot if that was waiting.
    pub(super) fn remove(&mut self, index: u32) -> Option<S> {
        let stage = self.set_stage(index, Stage::Free);
        self.release_followers(index);
        self.free.push(index);
        match stage {
            Stage::Held(slot) | Stage::Queued(slot) => Some(slot),
            _ => None,
        }
    }

    fn set_stage(&mut self, index: u32, stage: Stage<S>) -> Stage<S> {
        let entry = &mut self.entries[index as usize];
        let old = mem::replace(&mut entry.stage, stage);
        self.running[entry.priority as usize] -= usize::from(matches!(old, Stage::Running { .. }));
        old
    }

    fn release_followers(&mut self, index: u32) {
        let mut followers = mem::take(&mut self.entries[index as usize].followers);
        for handle in followers.drain(..) {
            if is_live(&self.entries, handle)
                && let entry = &mut self.entries[handle.index as usize]
                && let Stage::Held(slot) = mem::replace(&mut entry.stage, Stage::Free)
            {
                entry.stage = Stage::Queued(slot);
                self.lines[entry.priority as usize].push_back(handle);
            }
        }
        self.entries[index as usize].followers = followers;
    }

    /// The earliest deadline of a request that has not completed.
    pub(super) fn next_deadline(&mut self) -> Option<(Instant, Handle)> {
        loop {
            let &Reverse((deadline, handle)) = self.deadlines.peek()?;
            if is_live(&self.entries, handle) {
                return Some((deadline, handle));
            }
            self.deadlines.pop();
        }
    }

    /// Every request that has not completed.
    pub(super) fn handles(&self) -> Vec<Handle> {
        let all =
            (0..).zip(&self.entries).map(|(index, entry)| Handle { serial: entry.serial, index });
        all.filter(|&handle| is_live(&self.entries, handle)).collect()
    }
}

fn is_live<S>(entries: &[Entry<S>], handle: Handle) -> bool {
    let entry = entries.get(handle.index as usize);
    entry.is_some_and(|entry| {
        entry.serial == handle.serial && !matches!(entry.stage, Stage::Free | Stage::Disowned)
    })
}

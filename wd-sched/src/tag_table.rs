//! Values under tags that are never used again.

/// Tags count up in steps of 3, so that one which is off by one, or has a flipped bit, is no tag.
const STEP: u64 = 3;

/// A hash table whose keys it picks itself: the next tag whose entry is free. So a look-up reads one
/// entry. It is kept at most half full, which makes an insertion try two on average.
pub(crate) struct TagTable<T> {
    /// Their number is a power of two.
    entries: Box<[Option<(u64, T)>]>,
    last_tag: u64,
    len: usize,
}

impl<T> TagTable<T> {
    /// It allocates again only for more than `capacity` values.
    pub(crate) fn with_capacity(capacity: usize) -> Self {
        let entries = (0..(2 * capacity).next_power_of_two()).map(|_| None).collect();
        Self { entries, last_tag: 0, len: 0 }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Makes room for `more` insertions.
    #[inline]
    pub(crate) fn reserve(&mut self, more: usize) {
        if 2 * (self.len + more) > self.entries.len() {
            self.grow(self.len + more);
        }
    }

    /// Tags that had entries of their own keep them in a larger table.
    #[cold]
    fn grow(&mut self, capacity: usize) {
        let old = std::mem::replace(&mut self.entries, Self::with_capacity(capacity).entries);
        for (tag, value) in old.into_vec().into_iter().flatten() {
            *self.entry(tag) = Some((tag, value));
        }
    }

    #[inline]
    fn entry(&mut self, tag: u64) -> &mut Option<(u64, T)> {
        let mask = self.entries.len() - 1;
        &mut self.entries[tag as usize & mask]
    }

    /// Adds what `make` returns, under a tag above all earlier ones. Room must have been
    /// [reserved](Self::reserve). A closure lets the compiler build a large value in place.
    #[inline(always)]
    pub(crate) fn insert_with(&mut self, make: impl FnOnce() -> T) -> (u64, &mut T) {
        debug_assert!(2 * self.len < self.entries.len());
        let (mask, mut tag) = (self.entries.len() - 1, self.last_tag + STEP);
        while self.entries[tag as usize & mask].is_some() {
            tag += STEP;
        }
        let (_, value) = self.entries[tag as usize & mask].get_or_insert_with(|| (tag, make()));
        (self.last_tag, self.len) = (tag, self.len + 1);
        (tag, value)
    }

    #[inline]
    pub(crate) fn get(&self, tag: u64) -> Option<&T> {
        let (found, value) = self.entries[tag as usize & (self.entries.len() - 1)].as_ref()?;
        (*found == tag).then_some(value)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, tag: u64) -> Option<&mut T> {
        let (found, value) = self.entry(tag).as_mut()?;
        (*found == tag).then_some(value)
    }

    #[inline(always)]
    pub(crate) fn occupied(&mut self, tag: u64) -> Option<Occupied<'_, T>> {
        let mask = self.entries.len() - 1;
        let entry = &mut self.entries[tag as usize & mask];
        matches!(entry, Some((found, _)) if *found == tag)
            .then_some(Occupied { entry, len: &mut self.len })
    }

    #[inline]
    pub(crate) fn remove(&mut self, tag: u64) -> Option<T> {
        self.occupied(tag).map(Occupied::remove)
    }

    /// In no particular order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
        self.entries.iter().flatten().map(|(tag, value)| (*tag, value))
    }

    /// Removes all values, and returns them oldest first.
    pub(crate) fn take_all(&mut self) -> Vec<T> {
        let mut all = Vec::from_iter(self.entries.iter_mut().filter_map(Option::take));
        all.sort_unstable_by_key(|&(tag, _)| tag);
        self.len = 0;
        all.into_iter().map(|(_, value)| value).collect()
    }
}

/// A value that has been found, and can be removed without a second look-up.
pub(crate) struct Occupied<'a, T> {
    entry: &'a mut Option<(u64, T)>,
    len: &'a mut usize,
}

impl<T> Occupied<'_, T> {
    #[inline(always)]
    pub(crate) fn get_mut(&mut self) -> &mut T {
        &mut self.entry.as_mut().expect("it is occupied").1
    }

    #[inline(always)]
    pub(crate) fn remove(self) -> T {
        *self.len -= 1;
        self.entry.take().expect("it is occupied").1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_list_while_it_grows_and_tags_wrap_around_it() {
        let (mut table, mut live) = (TagTable::with_capacity(0), Vec::new());
        let (mut rng, mut last) = (fastrand::Rng::with_seed(1), 0);
        for value in 0..20_000 {
            if rng.usize(..100) >= live.len() {
                table.reserve(1);
                let (tag, _) = table.insert_with(|| value);
                assert!(tag > last);
                assert!((0..64).all(|bit| table.get(tag ^ 1 << bit).is_none()));
                live.push((tag, value));
                last = tag;
            } else {
                let (tag, value) = live.remove(rng.usize(..live.len()));
                assert_eq!((table.remove(tag), table.remove(tag)), (Some(value), None));
            }
            assert!(live.iter().all(|(tag, value)| table.get(*tag) == Some(value)));
        }
        assert_eq!(table.take_all(), Vec::from_iter(live.iter().map(|&(_, value)| value)));
    }
}

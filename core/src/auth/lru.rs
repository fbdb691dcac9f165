//! A bounded map that makes room by dropping the entry used longest ago.

use std::collections::BTreeMap;

/// Ordered maps, because the core has no randomness to key a hash with, and servers choose keys.
pub(super) struct Lru<V> {
    capacity: usize,
    clock: u64,
    entries: BTreeMap<String, (u64, V)>,
    by_age: BTreeMap<u64, String>,
}

/// The map is at its capacity, and no entry may go.
#[derive(Debug)]
pub(super) struct Full;

impl<V> Lru<V> {
    pub(super) fn new(capacity: usize) -> Self {
        Self { capacity, clock: 0, entries: BTreeMap::new(), by_age: BTreeMap::new() }
    }

    pub(super) fn capacity(&self) -> usize {
        self.capacity
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn get(&mut self, key: &str) -> Option<&mut V> {
        let (used, value) = self.entries.get_mut(key)?;
        self.clock += 1;
        let key = self.by_age.remove(used)?;
        *used = self.clock;
        self.by_age.insert(self.clock, key);
        Some(value)
    }

    /// Adds or replaces an entry, and returns the one that went to make room.
    pub(super) fn insert(
        &mut self,
        key: &str,
        value: V,
        may_go: impl Fn(&V) -> bool,
    ) -> Result<Option<(String, V)>, Full> {
        self.remove(key);
        let mut evicted = None;
        if self.entries.len() >= self.capacity {
            let goes = |key: &&String| self.entries.get(*key).is_some_and(|(_, v)| may_go(v));
            let oldest = self.by_age.values().find(goes).ok_or(Full)?.clone();
            evicted = self.remove(&oldest).map(|value| (oldest, value));
        }
        self.clock += 1;
        self.by_age.insert(self.clock, key.into());
        self.entries.insert(key.into(), (self.clock, value));
        Ok(evicted)
    }

    pub(super) fn remove(&mut self, key: &str) -> Option<V> {
        let (used, value) = self.entries.remove(key)?;
        self.by_age.remove(&used);
        Some(value)
    }
}

//! A queue whose entries can also be taken out by request id.

use std::collections::BTreeMap;

use crate::wire::Id;

/// Taking an entry removes it, so a second answer to a request finds nothing.
pub(super) struct Ledger<T> {
    in_order: BTreeMap<i64, (Option<Id>, T)>,
    places: BTreeMap<Id, i64>,
}

impl<T> Default for Ledger<T> {
    fn default() -> Self {
        Self {
            in_order: BTreeMap::new(),
            places: BTreeMap::new(),
        }
    }
}

impl<T> Ledger<T> {
    pub(super) fn push_back(&mut self, id: Option<Id>, entry: T) {
        let place = self
            .in_order
            .last_key_value()
            .map_or(0, |(last, _)| last + 1);
        self.insert(place, id, entry);
    }

    pub(super) fn push_front(&mut self, id: Option<Id>, entry: T) {
        let place = self
            .in_order
            .first_key_value()
            .map_or(0, |(first, _)| first - 1);
        self.insert(place, id, entry);
    }

    pub(super) fn front(&self) -> Option<&T> {
        self.in_order.first_key_value().map(|(_, (_, entry))| entry)
    }

    pub(super) fn pop_front(&mut self) -> Option<(Option<Id>, T)> {
        let (_, (id, entry)) = self.in_order.pop_first()?;
        if let Some(id) = &id {
            self.places.remove(id);
        }
        Some((id, entry))
    }

    pub(super) fn take(&mut self, id: &Id) -> Option<T> {
        let place = self.places.remove(id)?;
        self.in_order.remove(&place).map(|(_, entry)| entry)
    }

    /// Takes every entry that has an id, oldest first.
    pub(super) fn take_all(&mut self) -> impl DoubleEndedIterator<Item = (Id, T)> + use<T> {
        let entries = std::mem::take(self).in_order.into_values();
        entries.filter_map(|(id, entry)| Some((id?, entry)))
    }

    pub(super) fn get(&self, id: &Id) -> Option<&T> {
        self.in_order
            .get(self.places.get(id)?)
            .map(|(_, entry)| entry)
    }

    pub(super) fn contains(&self, id: &Id) -> bool {
        self.places.contains_key(id)
    }

    pub(super) fn len(&self) -> usize {
        self.in_order.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.in_order.is_empty()
    }

    fn insert(&mut self, place: i64, id: Option<Id>, entry: T) {
        if let Some(id) = &id {
            self.places.insert(id.clone(), place);
        }
        self.in_order.insert(place, (id, entry));
    }
}

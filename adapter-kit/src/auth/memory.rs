//! A token store within one process.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use redial_core::Invalid;
use redial_core::auth::{BoxError, RecordTable, TokenNotice, TokenRecord};

use super::TokenStore;
use super::run::Listener;
use crate::host::Host;

/// A bounded [`TokenStore`] in memory, for credentials that are built apart and must refresh once
/// between them. Clones share their records.
///
/// When it is full, the record used longest ago makes room. One with a refresh token goes only to
/// a listener; without one the store refuses a new identity, before its token is spent.
#[derive(Clone)]
pub struct MemoryStore {
    table: Arc<Mutex<RecordTable>>,
    on_evict: Option<Listener>,
}

impl MemoryStore {
    /// A store for at most `capacity` identities.
    pub fn new(capacity: usize) -> Result<Self, Invalid> {
        Ok(Self { table: Arc::new(Mutex::new(RecordTable::new(capacity)?)), on_evict: None })
    }

    /// A store that gives `on_evict` each refresh token that it drops to make room.
    pub fn with_on_evict(
        capacity: usize,
        on_evict: impl Fn(&TokenNotice) + Send + Sync + 'static,
    ) -> Result<Self, Invalid> {
        let store = Self { on_evict: Some(Arc::new(on_evict)), ..Self::new(capacity)? };
        store.with(RecordTable::report_evictions);
        Ok(store)
    }

    fn with<T>(&self, operation: impl FnOnce(&mut RecordTable) -> T) -> T {
        let mut table = self.table.lock().unwrap_or_else(PoisonError::into_inner);
        let result = operation(&mut table);
        let evicted = table.take_evictions();
        drop(table);
        if let Some(listener) = &self.on_evict {
            evicted.iter().for_each(|notice| listener(notice));
        }
        result
    }
}

impl TokenStore for MemoryStore {
    fn name(&self) -> String {
        "in memory".into()
    }

    fn load(&self, id: &str) -> Result<Option<TokenRecord>, BoxError> {
        Ok(self.with(|table| table.load(id)))
    }

    fn compare_and_swap(
        &self,
        id: &str,
        expected: Option<u64>,
        record: &TokenRecord,
    ) -> Result<bool, BoxError> {
        Ok(self.with(|table| table.compare_and_swap(id, expected, record, Host::THREAD.time()))?)
    }

    fn lease(&self, id: &str, holder: &str, term: Duration) -> Result<bool, BoxError> {
        Ok(self.with(|table| table.lease(id, holder, term, Host::THREAD.time()))?)
    }

    fn release(&self, id: &str, holder: &str) -> Result<(), BoxError> {
        self.with(|table| table.release(id, holder));
        Ok(())
    }

    fn remove(&self, id: &str) -> Result<(), BoxError> {
        self.with(|table| table.remove(id));
        Ok(())
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}

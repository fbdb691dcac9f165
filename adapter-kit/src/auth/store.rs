//! The trait for keeping tokens where several processes can reach them.

use std::sync::Arc;
use std::time::Duration;

use redial_core::auth::{BoxError, TokenRecord};

/// Records and refresh leases, by identity. Each method must be atomic among all who share the store.
///
/// The methods may block: they run on a thread for that, never on an async executor. A call whose
/// token works uses none of them. Errors are printed, so they must not hold a token.
pub trait TokenStore: Send + Sync + 'static {
    /// What errors call this store, such as its address. It must not hold a secret.
    fn name(&self) -> String;

    /// The identity's record.
    fn load(&self, id: &str) -> Result<Option<TokenRecord>, BoxError>;

    /// Writes `record` if the stored revision is `expected`, where `None` is no record, and says
    /// whether it did.
    fn compare_and_swap(
        &self,
        id: &str,
        expected: Option<u64>,
        record: &TokenRecord,
    ) -> Result<bool, BoxError>;

    /// Gives `holder` the identity's lease for `term` from now, unless another holder's lease is
    /// still running, and says whether it did.
    fn lease(&self, id: &str, holder: &str, term: Duration) -> Result<bool, BoxError>;

    /// Ends the identity's lease, if `holder` has it.
    fn release(&self, id: &str, holder: &str) -> Result<(), BoxError>;

    /// Deletes the identity's record. Only the application calls this, as at sign-out.
    fn remove(&self, id: &str) -> Result<(), BoxError>;
}

impl<S: TokenStore + ?Sized> TokenStore for Arc<S> {
    fn name(&self) -> String {
        S::name(self)
    }

    fn load(&self, id: &str) -> Result<Option<TokenRecord>, BoxError> {
        S::load(self, id)
    }

    fn compare_and_swap(
        &self,
        id: &str,
        expected: Option<u64>,
        record: &TokenRecord,
    ) -> Result<bool, BoxError> {
        S::compare_and_swap(self, id, expected, record)
    }

    fn lease(&self, id: &str, holder: &str, term: Duration) -> Result<bool, BoxError> {
        S::lease(self, id, holder, term)
    }

    fn release(&self, id: &str, holder: &str) -> Result<(), BoxError> {
        S::release(self, id, holder)
    }

    fn remove(&self, id: &str) -> Result<(), BoxError> {
        S::remove(self, id)
    }
}

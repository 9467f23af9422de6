use alloc::sync::Arc;

use crate::cell::AnyCell;

/// A cost against one limit.
#[derive(Clone)]
pub(crate) struct Part {
    pub(crate) cell: Arc<dyn AnyCell>,
    pub(crate) cost: u64,
}

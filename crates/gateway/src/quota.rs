//! Counts what each caller holds of something that all callers share.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Clone, Default)]
pub struct Quota(Arc<Mutex<Counts>>);

#[derive(Default)]
struct Counts {
    by_holder: HashMap<String, usize>,
    total: usize,
}

/// One unit of a quota, which is given back when this is dropped.
pub struct Permit {
    quota: Quota,
    holder: String,
}

/// How many units one holder may have, and all of them together.
#[derive(Clone, Copy)]
pub struct Limits {
    pub each: usize,
    pub total: usize,
}

impl Quota {
    pub fn take(&self, holder: String, limits: Limits) -> Option<Permit> {
        let mut counts = self.0.lock();
        let held = counts.by_holder.get(&holder).copied().unwrap_or(0);
        if held >= limits.each || counts.total >= limits.total {
            return None;
        }
        counts.by_holder.insert(holder.clone(), held + 1);
        counts.total += 1;
        Some(Permit { quota: self.clone(), holder })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut counts = self.quota.0.lock();
        counts.total -= 1;
        match counts.by_holder.get_mut(&self.holder) {
            Some(held @ 2..) => *held -= 1,
            _ => drop(counts.by_holder.remove(&self.holder)),
        }
    }
}

//! The newest bash events, within a bounded age, number and size.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use smolpaws_protocol::{BashBody, BashEvent};
use tokio::sync::watch;
use tokio::time::Instant;
use uuid::Uuid;

use super::Owner;

const MAX_AGE: Duration = Duration::from_hours(1);
const MAX_EVENTS: usize = 10_000;
const MAX_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct History {
    kept: Mutex<Kept>,
    /// The number of the newest event.
    newest: watch::Sender<u64>,
}

#[derive(Default)]
struct Kept {
    entries: VecDeque<Entry>,
    bytes: usize,
    is_expiring: bool,
}

struct Entry {
    number: u64,
    owner: Owner,
    expires: Instant,
    event: Arc<BashEvent>,
}

/// An event that happens now.
pub fn event(body: BashBody) -> BashEvent {
    BashEvent { id: Uuid::new_v4(), timestamp: crate::record::now(), body }
}

impl History {
    pub(super) fn add(self: &Arc<Self>, owner: Owner, event: BashEvent) -> Arc<BashEvent> {
        let (event, mut kept) = (Arc::new(event), self.kept.lock());
        self.newest.send_modify(|newest| *newest += 1);
        let (number, expires) = (*self.newest.borrow(), Instant::now() + MAX_AGE);
        kept.bytes += size(&event);
        kept.entries.push_back(Entry { number, owner, expires, event: event.clone() });
        kept.trim();
        if !std::mem::replace(&mut kept.is_expiring, true) {
            tokio::spawn(expire(Arc::downgrade(self)));
        }
        event
    }

    /// `owner`'s events after the one numbered `after`, oldest first, and the newest number.
    pub fn after(&self, owner: Owner, after: u64) -> (Vec<Arc<BashEvent>>, u64) {
        let kept = self.kept.lock();
        let start = kept.entries.partition_point(|entry| entry.number <= after);
        let own = kept.entries.range(start..).filter(|entry| entry.owner == owner);
        (own.map(|entry| entry.event.clone()).collect(), *self.newest.borrow())
    }

    pub fn get(&self, owner: Owner, id: Uuid) -> Option<Arc<BashEvent>> {
        let kept = self.kept.lock();
        let found = kept.entries.iter().rfind(|it| it.event.id == id && it.owner == owner);
        found.map(|entry| entry.event.clone())
    }

    /// Follows the number of the newest event.
    pub fn subscribe(&self) -> watch::Receiver<u64> {
        self.newest.subscribe()
    }

    /// Forgets `owner`'s events, and answers how many there were.
    pub fn clear(&self, owner: Owner) -> usize {
        let mut kept = self.kept.lock();
        let before = kept.entries.len();
        kept.entries.retain(|entry| entry.owner != owner);
        kept.bytes = kept.entries.iter().map(|entry| size(&entry.event)).sum();
        before - kept.entries.len()
    }
}

impl Kept {
    fn trim(&mut self) {
        let now = Instant::now();
        while let Some(oldest) = self.entries.front()
            && (self.bytes > MAX_BYTES || self.entries.len() > MAX_EVENTS || oldest.expires <= now)
        {
            self.bytes -= size(&oldest.event);
            self.entries.pop_front();
        }
    }
}

/// Drops events as they grow old, until none is left.
async fn expire(history: Weak<History>) {
    let next = || {
        let history = history.upgrade()?;
        let mut kept = history.kept.lock();
        kept.trim();
        kept.is_expiring = !kept.entries.is_empty();
        kept.entries.front().map(|oldest| oldest.expires)
    };
    while let Some(time) = next() {
        tokio::time::sleep_until(time).await;
    }
}

fn size(event: &BashEvent) -> usize {
    let length = |text: &Option<String>| text.as_ref().map_or(0, String::len);
    match &event.body {
        BashBody::Command(request) => request.command.len() + length(&request.cwd),
        BashBody::Output(output) => length(&output.stdout) + length(&output.stderr),
        BashBody::Error { detail, .. } => detail.len(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(history: &Arc<History>, bytes: usize) -> Uuid {
        let body = BashBody::Error { code: String::new(), detail: "x".repeat(bytes) };
        history.add(None, event(body)).id
    }

    #[tokio::test]
    async fn the_oldest_events_give_way() {
        let history = Arc::new(History::default());
        let [first, second] = [(); 2].map(|()| add(&history, MAX_BYTES / 2));
        add(&history, 1);
        assert!(history.get(None, first).is_none() && history.get(None, second).is_some());
        (0..MAX_EVENTS).for_each(|_| _ = add(&history, 1));
        assert_eq!(history.kept.lock().bytes, MAX_EVENTS);

        history.kept.lock().entries.iter_mut().for_each(|entry| entry.expires = Instant::now());
        expire(Arc::downgrade(&history)).await;
        assert_eq!(history.clear(None), 0);
    }
}

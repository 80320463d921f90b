//! At most one task per lane and job, alive only while there is work.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::lanes::LaneId;
use crate::{Outage, Relay};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Job {
    Intake,
    Outbox,
}

/// The live workers, each with whether it was woken again since it last looked.
#[derive(Default)]
pub struct Workers(Mutex<HashMap<(Job, LaneId), bool>>);

impl Relay {
    /// Call this after a commit that gave `lanes` work.
    pub(crate) fn wake(self: &Arc<Self>, job: Job, lanes: impl IntoIterator<Item = LaneId>) {
        for lane in lanes {
            match self.workers.0.lock().entry((job, lane)) {
                Entry::Occupied(mut woken) => *woken.get_mut() = true,
                Entry::Vacant(slot) => {
                    slot.insert(false);
                    tokio::spawn(self.clone().work(job, lane));
                }
            }
        }
    }

    async fn work(self: Arc<Self>, job: Job, lane: LaneId) {
        let mut outage = Outage::new();
        loop {
            let emptied = match job {
                Job::Intake => self.empty_intake(lane).await,
                Job::Outbox => self.empty_outbox(lane).await,
            };
            if let Err(error) = emptied {
                tokio::time::sleep(outage.next_wait(&format!("{}: {error}", self.platform))).await;
                continue;
            }
            let mut workers = self.workers.0.lock();
            if workers.insert((job, lane), false) != Some(true) {
                workers.remove(&(job, lane));
                return;
            }
        }
    }
}

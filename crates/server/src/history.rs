//! The log as a tree: forks, and moves between branches.

use std::collections::HashSet;
use std::sync::Arc;

use smolpaws_agent::View;
use smolpaws_protocol::{Body, Event, LaneRegistration, Status, Tags};
use uuid::Uuid;

use crate::record::{Record, now};
use crate::{Conversation, Error};

/// How a fork differs from its source.
#[derive(serde::Deserialize, utoipa::ToSchema)]
pub struct Fork {
    id: Option<Uuid>,
    title: Option<String>,
    pub tags: Option<Tags>,
    /// The default is true.
    reset_metrics: Option<bool>,
    /// The last event to take over. The default is the newest.
    from_event_id: Option<String>,
}

type Branch = Vec<(i64, Arc<Event>)>;

impl Conversation {
    /// A new conversation with this one's agent and history.
    pub(crate) async fn fork(self: &Arc<Self>, fork: Fork) -> Result<Arc<Self>, Error> {
        // An edit commits what a run has drafted, so the leaf can be read from the disk.
        let (source, progress) =
            self.edit(|state| Ok((state.record.clone(), state.progress.clone())))?;
        let leaf = fork.from_event_id.clone().or(progress.leaf_event_id);
        let branch = self.branch(leaf.as_deref()).await?;
        let mut tags = fork.tags.unwrap_or_else(|| source.tags.clone());
        tags.remove(LaneRegistration::OWNER_TAG);
        let mut record = Record {
            id: fork.id.unwrap_or_else(Uuid::new_v4),
            binding: None,
            notes: serde_json::Value::Null,
            title: fork.title,
            tags,
            created_at: now(),
            forked_from: Some((self.id, fork.from_event_id)),
            ..Record::clone(&source)
        };
        self.server.host.forked(&source, &mut record);
        let creation = self.server.create_with(record, |state| {
            state.progress.newest_timestamp = progress.newest_timestamp;
            state.draft().changes.copied = branch.iter().map(|(seq, _)| *seq).collect();
            state.move_to(branch);
        });
        match creation.await? {
            (new, true) => {
                if fork.reset_metrics == Some(false) {
                    self.server.host.copy_stats(self.id, new.id).await?;
                }
                Ok(new)
            }
            (other, false) => {
                Err(Error::Conflict(format!("Conversation {} exists already.", other.id)))
            }
        }
    }

    /// Makes `leaf` the event that the next one follows. Other branches stay in the log.
    pub(crate) async fn navigate(self: &Arc<Self>, leaf: Option<&str>) -> Result<(), Error> {
        let branch = self.branch(leaf).await?;
        // The view stays in memory until it is saved: a reader of the disk would get the old one.
        let _hold = self.edit(|state| {
            if state.run.is_some() {
                return Err(Error::Conflict(
                    "The conversation is running. Pause it first.".to_owned(),
                ));
            }
            state.move_to(branch);
            if state.progress.status == Status::WaitingForConfirmation {
                state.set_status(Status::Idle);
            }
            crate::run::Attached::new(self, state)
        })?;
        self.synced().await
    }

    async fn branch(&self, leaf: Option<&str>) -> Result<Branch, Error> {
        let Some(leaf) = leaf else { return Ok(Branch::new()) };
        self.synced().await?;
        let branch = branch_to(leaf, self.server.log.everything(self.id).await?);
        if branch.is_empty() { Err(Error::NotFound("Event")) } else { Ok(branch) }
    }
}

impl crate::conversation::State {
    fn move_to(&mut self, branch: Branch) {
        let events = || branch.iter().map(|(_, event)| event);
        let last = |wanted: fn(&Event) -> bool| events().rfind(|e| wanted(e)).map(|e| e.id.clone());
        self.progress.leaf_event_id = last(|event| !matches!(event.body, Body::StateUpdate(_)));
        self.progress.last_user_message_id = last(Event::is_user_message);
        self.view = Some(events().cloned().collect::<View>());
        self.draft().reshaped_view = true;
    }
}

/// `leaf`, its ancestors and the state updates that hang off them, in the log's order.
fn branch_to(leaf: &str, mut log: Branch) -> Branch {
    let (mut on_branch, mut wanted) = (HashSet::new(), Some(leaf.to_owned()));
    for (_, event) in log.iter().rev() {
        if wanted.as_ref() == Some(&event.id) {
            on_branch.extend(std::mem::replace(&mut wanted, event.parent_id.clone()));
        }
    }
    log.retain(|(_, event)| match (&event.body, &event.parent_id) {
        (Body::StateUpdate(_), Some(parent)) => on_branch.contains(parent),
        _ => on_branch.contains(&event.id),
    });
    log
}

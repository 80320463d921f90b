//! Which chat or thread is which conversation.

use serde::{Deserialize, Serialize};
use smolpaws_protocol::LaneRegistration;
use smolpaws_store::rusqlite::{self, Row, params};
use smolpaws_store::{Cached, Connection, Json};
use uuid::Uuid;

use crate::admission::Place;
use crate::{Address, Error, Relay};

pub type LaneId = i64;

pub struct Lane {
    pub id: LaneId,
    pub address: Address,
    /// The one that the chat's messages go to.
    pub conversation: Uuid,
    scope_id: String,
    folder: String,
    title: String,
}

/// What a conversation is to its lane.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// Its own, now or before a `/new`.
    Chat,
    Task,
    /// It speaks only through `send_message`.
    SilentTask,
}

/// The lane of a chat in its scope, made if need be.
pub fn ensure(db: &Connection, address: &Address, place: &Place) -> rusqlite::Result<LaneId> {
    let Place { scope_id, folder, title, peer } = place;
    let find = "SELECT id FROM lanes WHERE address = ? AND scope_id = ?";
    if let Some(id) = db.first(find, (Json(address), scope_id), |row| row.get(0))? {
        return Ok(id);
    }
    let add = "INSERT INTO lanes (address, scope_id, folder, title, peer, conversation) VALUES (?, ?, ?, ?, ?, ?)";
    let conversation = Uuid::new_v4();
    db.run(add, params![Json(address), scope_id, folder, title, peer, conversation])?;
    let id = db.last_insert_rowid();
    attach(db, id, conversation, Purpose::Chat).map(|()| id)
}

/// From now on the lane gets what `conversation` says.
pub fn attach(
    db: &Connection,
    lane: LaneId,
    conversation: Uuid,
    purpose: Purpose,
) -> rusqlite::Result<()> {
    let sql = "INSERT OR IGNORE INTO conversations (id, lane, purpose) VALUES (?, ?, ?)";
    db.run(sql, (conversation, lane, Json(purpose))).map(drop)
}

/// From now on the lane's messages go to `conversation`.
pub fn bind(db: &Connection, lane: LaneId, conversation: Uuid) -> rusqlite::Result<()> {
    db.run("UPDATE lanes SET conversation = ? WHERE id = ?", (conversation, lane))?;
    attach(db, lane, conversation, Purpose::Chat)
}

impl Relay {
    pub(crate) fn lane(&self, id: LaneId) -> Result<Lane, Error> {
        let read = |row: &Row<'_>| {
            let (Json(address), conversation, scope_id, folder, title) = row.try_into()?;
            Ok(Lane { id, address, conversation, scope_id, folder, title })
        };
        let sql = "SELECT address, conversation, scope_id, folder, title FROM lanes WHERE id = ?";
        Ok(self.store.read(|db| db.prepare_cached(sql)?.query_row([id], read))?)
    }

    pub(crate) fn registration(&self, lane: &Lane) -> LaneRegistration {
        LaneRegistration {
            conversation_id: lane.conversation,
            owner: self.owner,
            platform: self.platform.to_owned(),
            address: lane.address.clone(),
            scope_id: lane.scope_id.clone(),
            folder: lane.folder.clone(),
            title: lane.title.clone(),
            profile: None,
        }
    }

    /// Makes sure that the server has the lane's conversation, and that it is this store's.
    /// If another store's has its id, the lane starts one of its own.
    pub(crate) async fn register_own(&self, lane: &mut Lane) -> Result<(), Error> {
        loop {
            match self.server.register_lane(&self.registration(lane)).await {
                Err(error) if error.status() == Some(409) => {
                    tracing::warn!("{}: {error} The chat starts a new one.", self.platform);
                    let (id, fresh) = (lane.id, Uuid::new_v4());
                    self.store.write(move |db| bind(db, id, fresh)).await?;
                    lane.conversation = fresh;
                }
                registered => return Ok(registered?),
            }
        }
    }
}

impl std::fmt::Display for Lane {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "chat {}", self.address.chat)
    }
}

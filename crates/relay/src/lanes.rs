//! Which chat or thread is which conversation.

use smolpaws_protocol::LaneRegistration;
use smolpaws_store::rusqlite::{self, Row, params};
use smolpaws_store::{Cached, Connection, Json};
use uuid::Uuid;

use crate::admission::Admitted;
use crate::{Address, Error, Relay};

pub type LaneId = i64;

pub struct Lane {
    pub id: LaneId,
    pub address: Address,
    pub conversation: Uuid,
    scope_id: String,
    folder: String,
    title: String,
}

/// The lane of an admitted message, made if it is the first.
pub fn ensure(db: &Connection, address: &Address, admitted: &Admitted) -> rusqlite::Result<LaneId> {
    let Admitted { scope_id, folder, title, owner, .. } = admitted;
    let find = "SELECT id FROM lanes WHERE address = ? AND scope_id = ?";
    if let Some(id) = db.first(find, (Json(address), scope_id), |row| row.get(0))? {
        return Ok(id);
    }
    let add = "INSERT INTO lanes (address, scope_id, folder, title, owner, conversation) VALUES (?, ?, ?, ?, ?, ?)";
    db.run(add, params![Json(address), scope_id, folder, title, owner, Uuid::new_v4()])?;
    Ok(db.last_insert_rowid())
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

    /// Makes sure that the server has the lane's conversation, and that it is this store's.
    /// If another store's has its id, the lane starts one of its own.
    pub(crate) async fn register(&self, lane: &mut Lane) -> Result<(), Error> {
        let id = lane.id;
        loop {
            let registration = LaneRegistration {
                conversation_id: lane.conversation,
                owner: self.owner,
                platform: self.platform().to_owned(),
                scope_id: lane.scope_id.clone(),
                folder: lane.folder.clone(),
                title: lane.title.clone(),
            };
            match self.server.register_lane(&registration).await {
                Err(error) if error.status() == Some(409) => {
                    tracing::warn!("{}: {error} The chat starts a new one.", self.platform());
                    let fresh = Uuid::new_v4();
                    let sql = "UPDATE lanes SET conversation = ? WHERE id = ?";
                    self.store.write(move |db| db.run(sql, (fresh, id))).await?;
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

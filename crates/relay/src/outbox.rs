//! From the outbox table to the platform, one lane in order, each chunk at most once.

use std::sync::Arc;

use smolpaws_protocol::{Destination, Errand, Work};
use smolpaws_store::rusqlite::{self, params};
use smolpaws_store::{Cached, Connection};

use crate::lanes::{Lane, LaneId};
use crate::{Bridge, Chunk, Error, Outage, Outgoing, Relay, SendOutcome};

pub const WAITING_LANES: &str =
    "SELECT DISTINCT lane FROM outbox WHERE state IN ('ready', 'sending')";

const UNCERTAIN: &str =
    "One of my replies may not have reached you. If it is missing, send /resend.";

const REFUSED: &str = "One of my replies could not be sent here. Please ask me again.";

/// A reply or a notice, cut into the platform's messages.
pub struct Delivery {
    pub lane: LaneId,
    cause: String,
    is_notice: bool,
    payloads: Vec<String>,
    /// The cause of the uncertain reply that this one repeats.
    repeats: Option<String>,
}

impl Delivery {
    /// Queues it, unless its cause has been queued before.
    pub fn queue(&self, db: &Connection) -> rusqlite::Result<()> {
        for (part, payload) in (0..).zip(&self.payloads) {
            let sql = "INSERT OR IGNORE INTO outbox (cause, part, lane, is_notice, payload) VALUES (?, ?, ?, ?, ?)";
            db.run(sql, params![self.cause, part, self.lane, self.is_notice, payload])?;
        }
        if let Some(cause) = &self.repeats {
            db.run(
                "UPDATE outbox SET state = 'resent' WHERE cause = ? AND state = 'delivery_unknown'",
                [cause],
            )?;
        }
        Ok(())
    }
}

struct Row {
    id: i64,
    cause: String,
    is_notice: bool,
    /// A process died while sending it.
    was_sending: bool,
    chunk: Chunk,
}

impl Relay {
    pub(crate) fn delivery(&self, lane: LaneId, cause: &str, words: &Outgoing) -> Delivery {
        let (Outgoing::Reply(text) | Outgoing::Notice(text)) = words;
        let is_notice = matches!(words, Outgoing::Notice(_));
        Delivery {
            lane,
            cause: cause.to_owned(),
            is_notice,
            payloads: self
                .outlet
                .bridge()
                .map_or_else(|| vec![text.clone()], |bridge| bridge.render(text)),
            repeats: None,
        }
    }

    pub(crate) fn notice(&self, lane: LaneId, cause: &str, text: &str) -> Delivery {
        self.delivery(lane, cause, &Outgoing::Notice(text.to_owned()))
    }

    /// The uncertain chunks of the lane's newest reply that has any, to be sent again.
    pub(crate) fn unknown_reply(
        &self,
        lane: LaneId,
        cause: &str,
    ) -> Result<Option<Delivery>, Error> {
        let sql = "SELECT cause, payload FROM outbox WHERE state = 'delivery_unknown' AND cause = (
            SELECT cause FROM outbox WHERE lane = ? AND state = 'delivery_unknown' AND NOT is_notice
            ORDER BY id DESC LIMIT 1) ORDER BY part";
        let chunks: Vec<(String, String)> =
            self.store.read(|db| db.all(sql, [lane], |row| row.try_into()))?;
        let (mut causes, payloads): (Vec<_>, _) = chunks.into_iter().unzip();
        let again = |original| Delivery {
            lane,
            cause: cause.to_owned(),
            is_notice: false,
            payloads,
            repeats: Some(original),
        };
        Ok(causes.pop().map(again))
    }

    /// What a chat hears when a cap ends its run: `notice`, or in the owner's chat the way to raise
    /// it. The cause is the cap and not the event, so each chat is told once.
    pub(crate) fn over_budget(
        &self,
        lane: LaneId,
        notice: &Outgoing,
        cap: &str,
    ) -> Result<Delivery, Error> {
        let own_cause = format!("budget:{lane}:{cap}");
        if self.owners_lane()? != Some(lane) {
            return Ok(self.delivery(lane, &own_cause, notice));
        }
        // The host's alert has the cap as its cause. It is refused if the owner has never written.
        let sql = "SELECT 1 FROM outbox WHERE cause = ? AND state = 'refused'";
        let refused = self.store.read(|db| db.first(sql, [cap], |_| Ok(())))?.is_some();
        Ok(self.notice(lane, if refused { &own_cause } else { cap }, cap))
    }

    pub(crate) fn owners_lane(&self) -> Result<Option<LaneId>, Error> {
        let owner = (self.rules)().owner.map(|id| id.0);
        // Whoever was the owner before must hear nothing more.
        let sql =
            "SELECT id FROM lanes WHERE peer = ? AND scope_id = 'main' ORDER BY id DESC LIMIT 1";
        Ok(self.store.read(|db| db.first(sql, [owner], |row| row.get(0)))?)
    }

    /// Tells the owner's private chat, if there is one, of something that failed for good.
    pub(crate) async fn alert(self: &Arc<Self>, cause: &str, text: &str) -> Result<(), Error> {
        let (key, work) = (format!("{cause}:alert"), Work::Notice(text.to_owned()));
        self.take_errand(Errand { key, to: Destination::Owner, work }, &(self.rules)())?
            .await
            .map(drop)
    }

    pub(crate) async fn empty_outbox(self: &Arc<Self>, lane: LaneId) -> Result<(), Error> {
        let Some(bridge) = self.outlet.bridge() else {
            self.settled.send_replace(());
            return Ok(());
        };
        let (lane, mut outage) = (self.lane(lane)?, Outage::new());
        while let Some(row) = self.next_chunk(&lane)? {
            let (reconnected, under_way) = (self.reconnected.notified(), self.sending.read().await);
            let outcome = self.attempt(bridge, &row).await?;
            self.record(&row, &lane, &outcome).await?;
            drop(under_way);
            let SendOutcome::RetryAfter { reason, wait } = outcome else {
                outage = Outage::new();
                continue;
            };
            let backoff =
                outage.next_wait(&format!("{}: cannot send to {lane}: {reason}", self.platform));
            match wait {
                Some(asked) if !asked.is_zero() => tokio::time::sleep(asked).await,
                _ => drop(tokio::time::timeout(backoff, reconnected).await),
            }
        }
        Ok(())
    }

    fn next_chunk(&self, lane: &Lane) -> Result<Option<Row>, Error> {
        let sql = "SELECT id, cause, part, is_notice, state = 'sending', payload FROM outbox
            WHERE lane = ? AND state IN ('ready', 'sending') ORDER BY id LIMIT 1";
        let read = |row: &rusqlite::Row<'_>| {
            let (id, cause, part, is_notice, was_sending, payload): (_, String, i64, _, _, _) =
                row.try_into()?;
            let chunk = Chunk { key: format!("{cause}:{part}"), to: lane.address.clone(), payload };
            Ok(Row { id, cause, is_notice, was_sending, chunk })
        };
        Ok(self.store.read(|db| db.first(sql, [lane.id], read))?)
    }

    async fn attempt(&self, bridge: &dyn Bridge, row: &Row) -> Result<SendOutcome, Error> {
        if !row.was_sending {
            // On disk before the send: after a crash, this mark is what prevents a blind repeat.
            let id = row.id;
            self.store
                .write(move |db| db.run("UPDATE outbox SET state = 'sending' WHERE id = ?", [id]))
                .await?;
            match bridge.send(&row.chunk).await {
                SendOutcome::Unknown(reason) => {
                    tracing::warn!("{}: a send is in doubt: {reason}", self.platform)
                }
                certain => return Ok(certain),
            }
        }
        Ok(bridge.reconcile(&row.chunk).await)
    }

    async fn record(
        self: &Arc<Self>,
        row: &Row,
        lane: &Lane,
        outcome: &SendOutcome,
    ) -> Result<(), Error> {
        let (state, detail) = match outcome {
            SendOutcome::Delivered(id) => ("delivered", id),
            SendOutcome::RetryAfter { reason, .. } => ("ready", reason),
            SendOutcome::Refused(reason) => ("refused", reason),
            SendOutcome::Unknown(reason) => ("delivery_unknown", reason),
        };
        let mut notice = None;
        match outcome {
            SendOutcome::Refused(reason) => {
                tracing::error!(
                    "{}: a message to {lane} was refused and is set aside: {reason}",
                    self.platform
                );
                // A notice never begets a notice.
                if !row.is_notice {
                    self.alert(
                        &row.cause,
                        &format!("A reply to {lane} was refused and is set aside: {reason}"),
                    )
                    .await?;
                    notice = Some(self.notice(lane.id, &format!("{}:refused", row.cause), REFUSED));
                }
            }
            SendOutcome::Unknown(_) if !row.is_notice => {
                notice = Some(self.notice(lane.id, &format!("{}:uncertain", row.cause), UNCERTAIN));
            }
            _ => {}
        }
        // If this is lost, the row is still `sending`, which is never repeated blindly.
        let (id, detail) = (row.id, detail.clone());
        let record = move |db: &Connection| {
            db.run("UPDATE outbox SET state = ?, outcome = ? WHERE id = ?", (state, &detail, id))?;
            notice.iter().try_for_each(|notice| notice.queue(db))
        };
        Ok(self.store.write_unsynced(record).await?)
    }
}

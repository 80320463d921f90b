//! The host's work for this platform: scheduled prompts, and messages from other chats.

use std::convert::Infallible;
use std::sync::Arc;

use jiff::Timestamp;
use smolpaws_protocol::{Declined, Destination, Errand, ErrandPoll, SeenGroup, Settled, Work};
use smolpaws_store::{Cached, Connection, Json};

use crate::admission::{Place, Rules};
use crate::workers::Job;
use crate::{Address, Error, Outgoing, Relay, WAIT_SECONDS, lanes};

impl Relay {
    /// Takes errands until the host cannot be reached. One is settled only once it is on disk.
    pub(crate) async fn run_errands(
        self: &Arc<Self>,
        outage: &mut crate::Outage,
    ) -> Result<Infallible, Error> {
        let (platform, wait) = (self.platform.to_owned(), WAIT_SECONDS);
        let mut poll = ErrandPoll {
            platform,
            settled: self.prompts_set_aside()?,
            groups: Some(self.groups()?),
            wait,
        };
        loop {
            let errands = tokio::select! {
                biased;
                () = self.news_for_host.notified() => {
                    poll.groups = Some(self.groups()?);
                    poll.settled.extend(self.prompts_set_aside()?);
                    continue;
                }
                errands = self.server.errands(&poll) => errands?,
            };
            *outage = crate::Outage::new();
            // Each is queued for the store before any is waited for, so they keep their order and share a sync.
            let rules = (self.rules)();
            let taken: Vec<_> = errands
                .into_iter()
                .map(|errand| self.take_errand(errand, &rules))
                .collect::<Result<_, _>>()?;
            (poll.groups, poll.settled) = (None, Vec::new());
            for settled in taken {
                poll.settled.push(settled.await?);
            }
        }
    }

    /// The newest of them. The host ignores those that it has heard of.
    fn prompts_set_aside(&self) -> Result<Vec<Settled>, Error> {
        let sql = "SELECT key FROM intake WHERE state = 'failed' AND is_prompt ORDER BY id DESC LIMIT 200";
        let declined = Some(Declined::SetAside);
        Ok(self
            .store
            .read(|db| db.all(sql, (), |row| Ok(Settled { key: row.get(0)?, declined })))?)
    }

    fn groups(&self) -> Result<Vec<SeenGroup>, Error> {
        let sql = "SELECT chat, title FROM groups ORDER BY rowid DESC LIMIT 200";
        Ok(self.store.read(|db| {
            db.all(sql, (), |row| Ok(SeenGroup { chat: row.get(0)?, title: row.get(1)? }))
        })?)
    }

    pub(crate) fn take_errand(
        self: &Arc<Self>,
        Errand { key, to, work }: Errand,
        rules: &Rules,
    ) -> Result<impl Future<Output = Result<Settled, Error>> + use<>, Error> {
        let destination = self.resolve(to, rules)?;
        let (mut delivery, mut prompt, mut hold) = (None, None, None);
        match work {
            Work::Say(text) => delivery = Some(self.delivery(0, &key, &Outgoing::Reply(text))),
            Work::Notice(text) => delivery = Some(self.notice(0, &key, &text)),
            Work::Prompt(it) => prompt = Some(it),
            Work::Hold { conversation, held } => hold = Some((held, conversation)),
        }
        let (job, cause) = (if prompt.is_some() { Job::Intake } else { Job::Outbox }, key.clone());
        let take = move |db: &Connection| {
            // It was taken before a crash, and what held then counts.
            if let Some(lane) =
                db.first("SELECT lane FROM intake WHERE key = ?", [&cause], |row| row.get(0))?
            {
                return Ok(Ok(lane));
            }
            let Some((address, place)) = &destination else { return Ok(Err(Declined::NoSuchChat)) };
            if prompt.as_ref().is_some_and(|prompt| prompt.not_after < Timestamp::now()) {
                return Ok(Err(Declined::TooLate));
            }
            let lane = lanes::ensure(db, address, place)?;
            if let Some(delivery) = &mut delivery {
                delivery.lane = lane;
                delivery.queue(db)?;
            } else if let Some(hold) = hold {
                db.run("UPDATE conversations SET held = ? WHERE id = ?", hold)?;
            } else {
                let sql = "INSERT INTO intake (key, lane, state, is_prompt, message) VALUES (?, ?, 'ready', TRUE, ?)";
                db.run(sql, (&cause, lane, Json(&prompt)))?;
            }
            Ok(Ok(lane))
        };
        let (taken, relay) = (self.store.write(take), self.clone());
        Ok(async move {
            let taken = taken.await?;
            if hold.is_some() {
                relay.hold_changed.notify_waiters();
            }
            match taken {
                Ok(lane) => relay.wake(job, [lane]),
                Err(why) => tracing::warn!("{}: {key} is not carried out: {why:?}", relay.platform),
            }
            Ok(Settled { key, declined: taken.err() })
        })
    }

    /// The chat that `to` means, if the rules still put it in the scope that the host expects.
    fn resolve(&self, to: Destination, rules: &Rules) -> Result<Option<(Address, Place)>, Error> {
        let in_chat = |chat: String| Address { account: self.outlet.account(), chat, thread: None };
        let (address, scope_id) = match to {
            Destination::Lane { address, scope_id } => (address, scope_id),
            Destination::Chat { id, scope_id } => (in_chat(id), scope_id),
            Destination::Owner => {
                let Some(owner) = &rules.owner else { return Ok(None) };
                let address = match self.owners_lane()? {
                    Some(lane) => self.lane(lane)?.address,
                    None => in_chat(self.outlet.private_chat(&owner.0)),
                };
                let place = rules.place_for_host(self.platform, &address.chat, Some(&owner.0));
                return Ok(place.map(|place| (address, place)));
            }
        };
        let sql = "SELECT peer FROM lanes WHERE address = ? AND scope_id = ?";
        let peer: Option<Option<String>> =
            self.store.read(|db| db.first(sql, (Json(&address), &scope_id), |row| row.get(0)))?;
        let peer = peer.flatten();
        if peer.is_none() && !rules.groups.contains_key(&address.chat) {
            let sql = "SELECT person FROM speakers WHERE chat = ?";
            let speakers: Vec<String> =
                self.store.read(|db| db.all(sql, [&address.chat], |row| row.get(0)))?;
            if !speakers.iter().any(|person| rules.knows(person)) {
                return Ok(None);
            }
        }
        let place = rules.place_for_host(self.platform, &address.chat, peer.as_deref());
        Ok(place.filter(|place| place.scope_id == scope_id).map(|place| (address, place)))
    }
}

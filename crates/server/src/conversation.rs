//! A conversation in use: its state in memory, and how changes reach the disk and the sockets.
//!
//! A change is made under one lock and queued for the disk in the same breath, so a request that
//! is dropped half-way leaves nothing half-done. Sockets hear of it once it is synced.

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;

use axum::extract::ws::Utf8Bytes;
use jiff::SignedDuration;
use jiff::civil::DateTime;
use parking_lot::Mutex;
use smolpaws_agent::View;
use smolpaws_protocol::{Body, ConversationInfo, Event, StateUpdate, Status, timestamp};
use tokio::sync::{mpsc, watch};
use uuid::Uuid;

use crate::log::{self, Changes, Entry};
use crate::record::{Progress, Record, now};
use crate::run::Run;
use crate::{Error, Host, Server};

/// How far a socket may fall behind before it is closed. Its client then reconnects and catches up.
const SOCKET_BACKLOG: usize = 8192;

/// A conversation that something is using.
pub struct Conversation {
    pub(crate) id: Uuid,
    pub(crate) server: Arc<Server>,
    pub(crate) state: Mutex<State>,
    /// Rings after each commit.
    landed: watch::Sender<()>,
}

pub struct State {
    host: Arc<dyn Host>,
    pub record: Arc<Record>,
    pub progress: Progress,
    /// In memory while `viewers` is above zero, or a socket is open.
    pub view: Option<View>,
    pub viewers: usize,
    pub run: Option<Run>,
    /// When a client asked for the last run and may be waiting for the snapshot that ends it.
    pub awaited_since: Option<tokio::time::Instant>,
    /// Deleted, or cut off from its log.
    pub closed: bool,
    /// The next commit.
    pub draft: Option<Draft>,
    /// The commits under way, oldest first.
    in_flight: VecDeque<InFlight>,
    commits_queued: u64,
    sockets: Vec<mpsc::Sender<Frame>>,
}

#[derive(Default)]
pub struct Draft {
    pub changes: Changes,
    /// Whether the view was cut or moved, and should be saved as it then stands.
    pub reshaped_view: bool,
    /// Frames that are not stored, and must not overtake what is.
    after: Vec<Utf8Bytes>,
}

struct InFlight {
    events: Vec<Entry>,
    after: Vec<Utf8Bytes>,
}

/// What a socket sends. `seq` is a stored event's number.
#[derive(Clone)]
pub struct Frame {
    pub seq: Option<i64>,
    pub json: Utf8Bytes,
}

impl Conversation {
    pub(crate) fn new(server: Arc<Server>, state: State) -> Self {
        Self {
            id: state.record.id,
            server,
            state: Mutex::new(state),
            landed: watch::Sender::new(()),
        }
    }

    pub fn id(&self) -> Uuid {
        self.id
    }

    pub fn server(&self) -> &Arc<Server> {
        &self.server
    }

    /// How often it has been condensed.
    pub fn condensations(&self) -> u32 {
        self.state.lock().progress.condensations
    }

    /// Its settings.
    pub fn record(&self) -> Arc<Record> {
        self.state.lock().record.clone()
    }

    /// Changes its settings.
    pub async fn update(self: &Arc<Self>, change: impl FnOnce(&mut Record)) -> Result<(), Error> {
        self.edit(|state| {
            state.change_record(|record| {
                change(record);
                self.server.vault.seal(&mut record.sealed);
            });
            Ok(())
        })?;
        self.synced().await
    }

    /// Changes one setting that clients keep a copy of, and tells them.
    pub(crate) async fn announce<T: serde::Serialize>(
        self: &Arc<Self>,
        key: &str,
        value: T,
        field: impl FnOnce(&mut Record) -> &mut T,
    ) -> Result<(), Error> {
        self.edit(|state| {
            state.append([Event::state_update(key, &value)]);
            state.change_record(|record| *field(record) = value);
            Ok(())
        })?;
        self.synced().await
    }

    /// Its state, once the events behind that state can be read.
    pub async fn info(&self) -> Result<ConversationInfo, Error> {
        let info = self.state.lock().info();
        self.synced().await.map(|()| info)
    }

    /// Makes a change and queues it for the disk.
    pub(crate) fn edit<T>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut State) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut state = self.state.lock();
        if state.closed {
            return Err(Error::NotFound("Conversation"));
        }
        let outcome = change(&mut state);
        if let Some(draft) = state.draft.take() {
            self.commit(&mut state, draft);
        }
        // Someone who is watching is likely to write again, and the view need not be read anew then.
        if state.viewers == 0 && state.sockets.is_empty() {
            state.view = None;
        }
        outcome
    }

    fn commit(self: &Arc<Self>, state: &mut State, draft: Draft) {
        let Draft { mut changes, reshaped_view, after } = draft;
        changes.view = state.view.clone().filter(|_| reshaped_view);
        state.progress.updated_at = now();
        state.commits_queued += 1;
        state.in_flight.push_back(InFlight { events: changes.events.clone(), after });

        let (this, record, progress) = (self.clone(), state.record.clone(), state.progress.clone());
        self.server.log.store.write_then(
            move |db| log::save(db, &record, &progress, &changes),
            move |saved| this.land(saved),
        );
    }

    fn land(&self, saved: smolpaws_store::Result<Vec<i64>>) {
        let mut state = self.state.lock();
        let Some(InFlight { events, after }) = state.in_flight.pop_front() else { return };
        match saved {
            Ok(numbers) => {
                if let Some(newest) = numbers.last() {
                    self.server.log.newest.send_replace(*newest);
                }
                let stored = events
                    .into_iter()
                    .zip(numbers)
                    .map(|(entry, seq)| Frame { seq: Some(seq), json: entry.json });
                let after = after.into_iter().map(|json| Frame { seq: None, json });
                stored.chain(after).for_each(|frame| state.publish(&frame));
            }
            Err(error) => {
                // Memory is now ahead of the log. The next user starts again from the log.
                tracing::error!("Could not save conversation {}: {error}", self.id);
                state.close();
                drop(state);
                self.server.release(self);
            }
        }
        self.landed.send_replace(());
    }

    /// Ends once every change that is queued now is on disk.
    pub(crate) async fn synced(&self) -> Result<(), Error> {
        let wanted = self.state.lock().commits_queued;
        self.until(|state| state.commits_queued - state.in_flight.len() as u64 >= wanted).await
    }

    /// Ends once `done` holds. It is asked again after each commit.
    pub(crate) async fn until(&self, done: impl Fn(&State) -> bool) -> Result<(), Error> {
        let mut landed = self.landed.subscribe();
        loop {
            match &*self.state.lock() {
                state if state.closed => return Err(Error::NotFound("Conversation")),
                state if done(state) => return Ok(()),
                _ => {}
            }
            let _ = landed.changed().await;
        }
    }

    /// The model's view, read from the log if it is not in memory.
    pub(crate) fn load_view<'a>(&self, state: &'a mut State) -> Result<&'a View, Error> {
        let view = match state.view.take() {
            Some(view) => view,
            None => self.server.log.view(self.id, state.unsaved())?,
        };
        Ok(state.view.insert(view))
    }
}

impl State {
    pub fn new(record: Record, progress: Progress, host: Arc<dyn Host>) -> Self {
        Self {
            host,
            record: Arc::new(record),
            progress,
            view: None,
            viewers: 0,
            run: None,
            awaited_since: None,
            closed: false,
            draft: None,
            in_flight: VecDeque::new(),
            commits_queued: 0,
            sockets: Vec::new(),
        }
    }

    /// The next commit, which always carries `progress`.
    pub fn draft(&mut self) -> &mut Draft {
        self.draft.get_or_insert_default()
    }

    pub fn change_record(&mut self, change: impl FnOnce(&mut Record)) {
        change(Arc::make_mut(&mut self.record));
        self.draft().changes.record = Some(self.record.clone());
    }

    pub fn append(&mut self, events: impl IntoIterator<Item = Event>) {
        for mut event in events {
            if event.timestamp <= self.progress.newest_timestamp {
                event.timestamp = just_after(&self.progress.newest_timestamp);
            }
            self.progress.newest_timestamp.clone_from(&event.timestamp);
            event.parent_id.clone_from(&self.progress.leaf_event_id);
            // State updates hang off the branch without extending it.
            if !matches!(event.body, Body::StateUpdate(_)) {
                self.progress.leaf_event_id = Some(event.id.clone());
            }
            let entry = Entry { json: to_json(&event), event: Arc::new(event) };
            if let Some(view) = &mut self.view {
                view.apply(entry.event.clone());
            }
            if matches!(entry.event.body, Body::Condensation(_)) {
                self.progress.condensations += 1;
                self.draft().reshaped_view = true;
            }
            self.draft().changes.events.push(entry);
        }
    }

    pub fn set_status(&mut self, status: Status) {
        self.progress.status = status;
        self.append([Event::state_update(StateUpdate::STATUS, status)]);
    }

    /// Events that are in the log but may not be readable from the disk yet.
    pub fn unsaved(&self) -> impl Iterator<Item = &Arc<Event>> {
        let drafted = self.draft.iter().flat_map(|draft| &draft.changes.events);
        self.in_flight
            .iter()
            .flat_map(|commit| &commit.events)
            .chain(drafted)
            .map(|entry| &entry.event)
    }

    pub fn info(&self) -> ConversationInfo {
        self.record.info(&self.progress, self.host.stats(self.record.id))
    }

    /// Shows sockets an event that is never stored, after all that is in the log now.
    pub fn show(&mut self, event: impl FnOnce(&Self) -> Event) {
        if self.sockets.is_empty() {
            return;
        }
        let json = to_json(&event(self));
        match (&mut self.draft, self.in_flight.back_mut()) {
            (Some(Draft { after, .. }), _) | (None, Some(InFlight { after, .. })) => {
                after.push(json)
            }
            (None, None) => self.publish(&Frame { seq: None, json }),
        }
    }

    pub fn snapshot(&self) -> Event {
        Event::state_update(StateUpdate::FULL_STATE, self.info())
    }

    /// A snapshot, and what follows it.
    pub fn subscribe(&mut self) -> (Utf8Bytes, mpsc::Receiver<Frame>) {
        let (socket, frames) = mpsc::channel(SOCKET_BACKLOG);
        self.sockets.retain(|socket| !socket.is_closed());
        self.sockets.push(socket);
        (to_json(&self.snapshot()), frames)
    }

    fn publish(&mut self, frame: &Frame) {
        self.sockets.retain(|socket| socket.try_send(frame.clone()).is_ok());
    }

    pub fn close(&mut self) {
        (self.closed, self.draft) = (true, None);
        self.sockets.clear();
        if let Some(run) = take(&mut self.run) {
            run.interrupt.cancel();
        }
    }
}

pub fn to_json(event: &Event) -> Utf8Bytes {
    // Events have only strings for keys, so this cannot fail.
    serde_json::to_string(event).unwrap_or_default().into()
}

/// Clients order events by their timestamps, which must rise even when the clock goes back.
fn just_after(earlier: &str) -> String {
    let earlier = earlier.parse::<DateTime>().unwrap_or_default();
    timestamp(earlier.saturating_add(SignedDuration::from_micros(1)))
}

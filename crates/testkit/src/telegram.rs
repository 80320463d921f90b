//! A loopback Telegram Bot API that refuses what the real one refuses.

mod checks;
mod server;

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinHandle;

/// How long a test waits for something before it fails.
const PATIENCE: Duration = Duration::from_secs(30);

/// Telegram, with one bot. As there, the bot can write only to chats and topics it has heard from.
pub struct FakeTelegram {
    url: String,
    state: watch::Sender<State>,
    server: JoinHandle<()>,
}

/// A message from the bot that has landed in a chat.
#[derive(Clone, Debug, PartialEq)]
pub struct Sent {
    pub text: String,
    pub entities: Vec<Value>,
    pub thread: Option<i64>,
    /// Whether Telegram was left free to fetch its links.
    pub previews: bool,
}

/// How a request goes wrong. Its message does not land.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// 429, with `retry_after` in seconds.
    TooManyRequests(u64),
    /// 403, as when the person has blocked the bot.
    Refusal,
    /// 502, with a page that is not JSON.
    BadGateway,
}

/// A send that stays unanswered until it is released or its client goes away.
pub struct Hold(watch::Sender<Stage>);

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Armed,
    Reached,
    Released,
    Over,
}

enum Trap {
    Fail(Fault),
    Hold { after_landing: bool, stage: watch::Sender<Stage> },
}

#[derive(Default)]
struct State {
    unconfirmed: Vec<Pending>,
    last_update: i64,
    last_message: i64,
    /// Counts polls. Each ends the one before it.
    polls: u64,
    /// The offset of the poll that has begun and is not yet answered.
    waiting: Option<i64>,
    chats: HashMap<i64, Chat>,
    send_traps: VecDeque<Trap>,
    poll_faults: VecDeque<Fault>,
    revoked: bool,
    webhook: bool,
}

struct Pending {
    update: Value,
    /// A redelivery that is handed over once whatever the offset.
    forced: bool,
}

#[derive(Default)]
struct Chat {
    topics: HashSet<i64>,
    sent: Vec<Sent>,
    /// How many of `sent` the test has taken.
    taken: usize,
    typing: bool,
    moved_to: Option<i64>,
}

impl FakeTelegram {
    /// The only token that it accepts.
    pub const TOKEN: &str = "4242:fake-token_for-tests";
    /// The bot's id.
    pub const BOT_ID: i64 = 4242;
    /// The bot's username, without the `@`.
    pub const USERNAME: &str = "paws_bot";

    /// Listens on a free loopback port until it is dropped.
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let url = format!("http://{}", listener.local_addr().expect("a bound address"));
        let state = watch::Sender::new(State::default());
        let routes = server::routes(state.clone());
        let server = tokio::spawn(async { axum::serve(listener, routes).await.expect("serving") });
        Self { url, state, server }
    }

    /// The value for `api_url`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// A person, named `User<id>`, writes in their private chat. Answers the update.
    pub fn say(&self, user: i64, text: &str) -> Value {
        self.say_in(user, user, text)
    }

    /// A person writes in a group, whose id is negative on Telegram. Answers the update.
    pub fn say_in(&self, group: i64, user: i64, text: &str) -> Value {
        self.push(json!({ "message": self.message(group, user, text) }))
    }

    /// A new message with its mentions and commands marked, to change and then [`Self::push`].
    pub fn message(&self, chat: i64, user: i64, text: &str) -> Value {
        let name = format!("User{user}");
        let mut message = json!({
            "message_id": change(&self.state, State::next_message_id),
            "date": now(),
            "from": { "id": user, "is_bot": false, "first_name": name },
            "chat": if chat == user {
                json!({ "id": chat, "type": "private", "first_name": name })
            } else {
                json!({ "id": chat, "type": "supergroup", "title": format!("Group{chat}") })
            },
            "text": text,
        });
        let entities = checks::find_entities(text);
        if !entities.is_empty() {
            message["entities"] = entities.into();
        }
        message
    }

    /// Queues any update. Without an `update_id` it gets the next; with one, ids go on from there.
    pub fn push(&self, mut update: Value) -> Value {
        change(&self.state, |state| {
            state.last_update = update["update_id"].as_i64().unwrap_or(state.last_update + 1);
            update["update_id"] = state.last_update.into();
            let message = update.get("edited_message").unwrap_or(&update["message"]);
            if let Some(chat) = message["chat"]["id"].as_i64() {
                let topic = message["message_thread_id"].as_i64();
                let topics = &mut state.chats.entry(chat).or_default().topics;
                topics.extend(topic.filter(|_| message["is_topic_message"] == true));
            }
            state.unconfirmed.push(Pending { update: update.clone(), forced: false });
        });
        update
    }

    /// Hands an earlier update over again, as if its confirmation had been lost.
    pub fn redeliver(&self, update: &Value) {
        let again = Pending { update: update.clone(), forced: true };
        change(&self.state, |state| state.unconfirmed.push(again));
    }

    /// Waits for the next message in a chat that this method has not yet returned.
    pub async fn next_sent(&self, chat: i64) -> Sent {
        let has_news =
            |state: &State| state.chats.get(&chat).is_some_and(|it| it.taken < it.sent.len());
        wait(&self.state, &format!("a message in chat {chat}"), has_news).await;
        change(&self.state, |state| {
            let chat = state.chats.entry(chat).or_default();
            chat.taken += 1;
            chat.sent[chat.taken - 1].clone()
        })
    }

    /// Everything that has landed in a chat.
    pub fn sent(&self, chat: i64) -> Vec<Sent> {
        self.state.borrow().chats.get(&chat).map(|chat| chat.sent.clone()).unwrap_or_default()
    }

    /// Waits until the bot has shown "typing" in a chat since the last call.
    pub async fn typing(&self, chat: i64) {
        let shown = |state: &State| state.chats.get(&chat).is_some_and(|chat| chat.typing);
        wait(&self.state, &format!("typing in chat {chat}"), shown).await;
        change(&self.state, |state| state.chats.entry(chat).or_default().typing = false);
    }

    /// Waits until every update is confirmed.
    pub async fn all_confirmed(&self) {
        wait(&self.state, "all updates to be confirmed", |state| state.unconfirmed.is_empty())
            .await;
    }

    /// How many updates are not yet confirmed.
    pub fn unconfirmed(&self) -> usize {
        self.state.borrow().unconfirmed.len()
    }

    /// Waits until a poll is waiting for news, and answers its offset.
    pub async fn polling(&self) -> i64 {
        let mut offset = None;
        wait(&self.state, "a poll", |state| {
            offset = state.waiting;
            offset.is_some()
        })
        .await;
        offset.unwrap_or_default()
    }

    /// Answers the waiting poll as if its time had run out.
    pub fn expire_poll(&self) {
        change(&self.state, |state| state.waiting = None);
    }

    /// Makes one poll fail: the next to begin.
    pub fn fail_next_poll(&self, fault: Fault) {
        change(&self.state, |state| state.poll_faults.push_back(fault));
    }

    /// Makes one send fail. Faults and holds queue up, and each takes one send.
    pub fn fail_next_send(&self, fault: Fault) {
        change(&self.state, |state| state.send_traps.push_back(Trap::Fail(fault)));
    }

    /// Holds one send before its message lands. If the client goes away, it never does.
    pub fn hold_before_landing(&self) -> Hold {
        self.hold(false)
    }

    /// Lets one send's message land, and holds back the answer.
    pub fn hold_after_landing(&self) -> Hold {
        self.hold(true)
    }

    /// From now on the token is rejected.
    pub fn revoke_token(&self) {
        change(&self.state, |state| state.revoked = true);
    }

    /// From now on polls conflict with a webhook.
    pub fn set_webhook(&self) {
        change(&self.state, |state| state.webhook = true);
    }

    /// A group becomes a supergroup, under a new id.
    pub fn migrate(&self, from: i64, to: i64) {
        change(&self.state, |state| {
            state.chats.entry(from).or_default().moved_to = Some(to);
            state.chats.entry(to).or_default();
        });
    }

    fn hold(&self, after_landing: bool) -> Hold {
        let stage = watch::Sender::new(Stage::Armed);
        let trap = Trap::Hold { after_landing, stage: stage.clone() };
        change(&self.state, |state| state.send_traps.push_back(trap));
        Hold(stage)
    }
}

impl Drop for FakeTelegram {
    fn drop(&mut self) {
        self.server.abort();
    }
}

impl Hold {
    /// Waits until a send is being held.
    pub async fn reached(&self) {
        wait(&self.0, "a send to hold", |&stage| stage >= Stage::Reached).await;
    }

    /// Waits until the client has hung up on the held send.
    pub async fn abandoned(&self) {
        wait(&self.0, "the client to hang up", |&stage| stage == Stage::Over).await;
    }

    /// Lets the send go on. Not for a client that was killed: just drop the hold then.
    pub fn release(self) {
        self.0.send_replace(Stage::Released);
    }
}

impl State {
    fn next_message_id(&mut self) -> i64 {
        self.last_message += 1;
        self.last_message
    }
}

/// Changes the state and wakes whoever waits on it.
fn change<T>(state: &watch::Sender<State>, edit: impl FnOnce(&mut State) -> T) -> T {
    let mut result = None;
    state.send_modify(|state| result = Some(edit(state)));
    result.expect("the edit ran")
}

async fn wait<T>(value: &watch::Sender<T>, what: &str, ready: impl FnMut(&T) -> bool) {
    let mut changes = value.subscribe();
    let in_time = tokio::time::timeout(PATIENCE, changes.wait_for(ready)).await.is_ok();
    assert!(in_time, "the fake Telegram waited {PATIENCE:?} for {what}");
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

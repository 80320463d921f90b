//! What the tests share.

use std::path::PathBuf;

use reqwest::Method;
use serde_json::{Value, json};
use smolpaws_client::{EventSocket, RemoteConversation, Resend};
use smolpaws_protocol::{Event, Status};
use smolpaws_testkit::{FakeTelegram, Product, Reply, ScriptedModel, soon};

pub const OWNER: i64 = 1000;
pub const FRIEND: i64 = 1001;
pub const STRANGER: i64 = 6666;
pub const CLUB: i64 = -1001;
pub const MODEL_KEY: &str = "model-key-for-tests-93be";

pub fn product() -> Product {
    Product::new(env!("CARGO_BIN_EXE_smolpaws"))
}

pub fn shell(command: &str) -> Reply {
    Reply::call("terminal", json!({"command": command}))
}

/// The product, with a model and Telegram on the far side.
pub struct World {
    pub product: Product,
    pub model: ScriptedModel,
    pub telegram: FakeTelegram,
}

impl World {
    /// Configured for Telegram, but without a profile and not started.
    pub async fn bare() -> Self {
        let (model, telegram) = (ScriptedModel::start().await, FakeTelegram::start().await);
        let world = Self { product: product(), model, telegram };
        world.configure("");
        world
    }

    pub async fn start() -> Self {
        Self::start_with("").await
    }

    pub async fn start_with(config: &str) -> Self {
        let mut world = Self::bare().await;
        world.configure(config);
        world.product.add_profile("scripted", &world.model).await;
        world.product.up().await;
        world
    }

    /// Writes `config.toml`: `config`, and then the Telegram table.
    pub fn configure(&self, config: &str) {
        let url = self.telegram.url();
        let telegram =
            format!("[telegram]\napi_url = \"{url}\"\nowner = \"{OWNER}\"\nallow = [{FRIEND}]\n");
        self.product.write("config.toml", format!("{config}\n{telegram}"));
    }

    /// Makes the group `CLUB` the one registered chat.
    pub fn register_club(&self, folder: &str, trigger_free: bool) {
        let club = json!({"name": "Club", "folder": folder, "trigger": "@x", "added_at": "2026-03-01T00:00:00Z", "triggerFree": trigger_free});
        self.product
            .write("telegram/registered_groups.json", json!({CLUB.to_string(): club}).to_string());
    }

    /// Stops it, runs `sql` on the host's store to stand in for what time or a fault would do, and starts it.
    pub async fn while_down(&mut self, sql: &str) {
        self.product.terminate().await;
        assert!(self.product.exited().await);
        let store = smolpaws_store::Connection::open(self.product.home().join("state/host.sqlite"))
            .unwrap();
        store.execute_batch(sql).unwrap();
        self.product.up().await;
    }

    /// The system text of the last request to the model.
    pub fn system(&self) -> String {
        self.model.requests().last().unwrap().system()
    }

    /// Kills it and starts it again.
    pub async fn restart(&mut self) {
        self.product.kill().await;
        self.product.up().await;
    }

    /// Restarts it in good order, so that a send that has just landed is not left in doubt.
    pub async fn stop_and_start(&mut self) {
        self.while_down("").await;
    }

    /// Waits until what has happened so far is on disk: the API shows nothing else.
    pub async fn all_synced(&self) {
        self.get("/api/conversations/search").await;
    }

    /// Waits until every run under way has finished.
    pub async fn at_rest(&self) {
        for info in self.get("/api/conversations/search").await["items"].as_array().unwrap() {
            let conversation =
                self.product.client().conversation(info["id"].as_str().unwrap().parse().unwrap());
            let mut socket = conversation.watch(Resend::Nothing).await.unwrap();
            if socket.opening_status == Status::Running {
                until_status(&mut socket, Status::Finished).await;
            }
        }
    }

    /// Writes to the bot in a private chat, and waits for its next message there.
    pub async fn ask(&self, user: i64, text: &str) -> String {
        self.telegram.say(user, text);
        self.next(user).await
    }

    pub async fn next(&self, chat: i64) -> String {
        self.telegram.next_sent(chat).await.text
    }

    /// Has the agent of `user`'s chat make one call, and answers what the model was shown of it.
    pub async fn result_of(&self, user: i64, call: Reply) -> String {
        self.model.plan([call, Reply::text("Done.")]);
        assert_eq!(self.ask(user, "Go.").await, "Done.");
        self.newest("tool")
    }

    /// The last message of `role` in the last request to the model.
    pub fn newest(&self, role: &str) -> String {
        self.model.requests().last().unwrap().texts(role).pop().unwrap()
    }

    /// The folder that API conversations work in.
    pub fn workspace(&self) -> PathBuf {
        self.product.folder("work")
    }

    /// A request for a conversation with a shell and an editor, with `more` merged into it.
    pub fn creation(&self, more: Value) -> Value {
        let llm = json!({"model": "openai/scripted", "base_url": self.model.url(), "api_key": MODEL_KEY, "num_retries": 0});
        let mut request = json!({
            "agent": {"kind": "Agent", "llm": llm, "tools": [{"name": "terminal"}, {"name": "file_editor"}]},
            "workspace": {"kind": "LocalWorkspace", "working_dir": self.workspace()},
            "autotitle": false,
        });
        merge(&mut request, more);
        request
    }

    pub async fn create(&self, more: Value) -> RemoteConversation {
        let request = serde_json::from_value(self.creation(more)).unwrap();
        self.product.client().create(&request).await.unwrap()
    }

    /// The status and the JSON that the API answers.
    pub async fn call(&self, method: Method, path: &str, body: Value) -> (u16, Value) {
        let request = self.product.client().request(method, path);
        let response =
            if body.is_null() { request } else { request.json(&body) }.send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap_or_default())
    }

    pub async fn get(&self, path: &str) -> Value {
        let (status, body) = self.call(Method::GET, path, Value::Null).await;
        assert_eq!(status, 200, "{body}");
        body
    }
}

fn merge(into: &mut Value, more: Value) {
    match more {
        Value::Object(fields) if into.is_object() => {
            fields.into_iter().for_each(|(name, value)| merge(&mut into[name], value));
        }
        other => *into = other,
    }
}

/// The events up to and including the change to `status`.
pub async fn until_status(socket: &mut EventSocket, status: Status) -> Vec<Event> {
    let mut events = Vec::new();
    while events.last().and_then(Event::status) != Some(status) {
        events.push(soon(&format!("{status:?} after {events:#?}"), socket.next()).await.unwrap());
    }
    events
}

/// The kinds of `events`, without state updates.
pub fn story(events: &[Event]) -> Vec<&'static str> {
    events.iter().map(Event::kind).filter(|kind| *kind != "ConversationStateUpdateEvent").collect()
}

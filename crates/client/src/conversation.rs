//! One conversation on a server.

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use smolpaws_protocol::{
    Appended, Body, ConversationInfo, Event, Page, SendMessageRequest, Status,
};
use uuid::Uuid;

use crate::{Client, EventSocket, Resend, Result, read};

/// A conversation on a server.
#[derive(Clone, Debug)]
pub struct RemoteConversation {
    pub(crate) client: Client,
    pub(crate) id: Uuid,
}

impl RemoteConversation {
    /// Its id.
    pub fn id(&self) -> Uuid {
        self.id
    }

    /// Its settings and state.
    pub async fn info(&self) -> Result<ConversationInfo> {
        read(self.request(Method::GET, "")).await
    }

    /// Sends a message and waits for the run to end.
    /// The reply is `None` if the run paused or waits for confirmation.
    pub async fn ask(&self, text: &str) -> Result<Option<String>> {
        let mut socket = self.watch(Resend::Nothing).await?;
        self.send(&SendMessageRequest::text(text)).await?;
        let (mut asked, mut outcome) = (false, Ok(None));
        loop {
            let event = socket.next().await?;
            asked |= event.is_user_message();
            match (event.status(), event.final_reply(), event.body) {
                _ if !asked => {}
                (Some(Status::Running | Status::Idle), ..) => {}
                // Upstream logs the status before the failure.
                (Some(Status::Error), ..) if outcome.is_ok() => {
                    return Err(self.last_failure().await?.into());
                }
                (Some(_), ..) => return outcome,
                (_, Some(reply), _) => outcome = Ok(Some(reply)),
                (.., Body::ConversationError(failure)) => outcome = Err(failure.into()),
                _ => {}
            }
        }
    }

    async fn last_failure(&self) -> Result<smolpaws_protocol::Failure> {
        let page = self.search(&[("sort_order", "TIMESTAMP_DESC"), ("limit", "10")]).await?;
        let failure = page.items.into_iter().find_map(|event| match event.body {
            Body::ConversationError(failure) => Some(failure),
            _ => None,
        });
        Ok(failure.unwrap_or_else(|| smolpaws_protocol::Failure::new("Unknown", "The run failed.")))
    }

    /// Appends a message. It ends when the message is stored, not when it is answered.
    pub async fn send(&self, message: &SendMessageRequest) -> Result<Appended> {
        read(self.request(Method::POST, "/events").json(message)).await
    }

    /// Starts a run, or confirms the actions that wait.
    pub async fn run(&self) -> Result<()> {
        self.post("/run", &json!({})).await.map(drop)
    }

    /// Stops the run once its current step has ended.
    pub async fn pause(&self) -> Result<()> {
        self.post("/pause", &json!({})).await.map(drop)
    }

    /// Stops the run now. Answers false if the server says that there was none.
    pub async fn interrupt(&self) -> Result<bool> {
        Ok(self.post("/interrupt", &json!({})).await?["was_running"] != false)
    }

    /// Turns down the actions that wait for confirmation.
    pub async fn reject(&self, reason: &str) -> Result<()> {
        self.post("/events/respond_to_confirmation", &json!({"accept": false, "reason": reason}))
            .await
            .map(drop)
    }

    /// Deletes it with its events. Its workspace stays.
    pub async fn delete(&self) -> Result<()> {
        read::<Value>(self.request(Method::DELETE, "")).await.map(drop)
    }

    /// One page of events. `query` takes the API's names, such as `("kind", "MessageEvent")`.
    pub async fn search(&self, query: &[(&str, &str)]) -> Result<Page<Event>> {
        read(self.request(Method::GET, "/events/search").query(query)).await
    }

    /// Every event, oldest first.
    pub async fn events(&self) -> Result<Vec<Event>> {
        let mut all = self.search(&[]).await?;
        while let Some(next) = &all.next_page_id {
            let page = self.search(&[("page_id", next)]).await?;
            all.items.extend(page.items);
            all.next_page_id = page.next_page_id;
        }
        Ok(all.items)
    }

    /// Opens the event socket. No event that follows this call is missed.
    pub async fn watch(&self, resend: Resend<'_>) -> Result<EventSocket> {
        EventSocket::open(&self.client, self.id, resend).await
    }

    /// Posts to an operation under this conversation, such as `/condense` or `/fork`.
    pub async fn post(&self, operation: &str, body: &Value) -> Result<Value> {
        read(self.request(Method::POST, operation).json(body)).await
    }

    fn request(&self, method: Method, operation: &str) -> RequestBuilder {
        self.client.request(method, &format!("/api/conversations/{}{operation}", self.id))
    }
}

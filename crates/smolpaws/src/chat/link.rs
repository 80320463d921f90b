//! The terminal's connection to a host. If that host goes away, it finds or becomes the next.

use std::time::Duration;

use anyhow::Result;
use reqwest::Method;
use smolpaws_client::{Client, Error, EventSocket, RemoteConversation, Resend, read};
use smolpaws_host::{Home, Host, MailRequest, Stay, TerminalMessage};
use smolpaws_http::Backoff;
use smolpaws_protocol::{Body, Event, StateUpdate, Status};
use smolpaws_relay::{Mail, Taken};
use uuid::Uuid;

use crate::config::{self, Live};

/// How long a host that holds the home may take to answer.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Link {
    finder: Finder,
    line: Line,
    /// The timestamp of the newest stored event that has been read.
    read_until: String,
}

struct Finder {
    home: Home,
    config: Live,
    own_host: Option<Host>,
}

struct Line {
    client: Client,
    conversation: RemoteConversation,
    socket: EventSocket,
}

impl Link {
    pub async fn open(home: Home, config: Live) -> Result<Self> {
        let mut finder = Finder { home, config, own_host: None };
        let mut read_until = None;
        let line = finder.connect(&mut read_until).await?;
        Ok(Self { finder, line, read_until: read_until.unwrap_or_default() })
    }

    pub fn is_running(&self) -> bool {
        self.line.socket.opening_status == Status::Running
    }

    /// Notes what has been shown, and waits up to `wait` seconds for mail with a number above `after`.
    pub fn mail(
        &self,
        read: Vec<String>,
        after: i64,
        wait: u16,
    ) -> impl Future<Output = Result<Vec<Mail>, Error>> + use<> {
        let request = self.line.client.request(Method::POST, "/api/host/terminal/mail");
        smolpaws_client::read(request.json(&MailRequest { read, after, wait }))
    }

    /// The mail, or none if the connection was lost.
    pub async fn mail_or_reconnect(
        &mut self,
        outcome: Result<Vec<Mail>, Error>,
    ) -> Result<Vec<Mail>> {
        match outcome {
            Err(error) if is_another_host(&error) => self.reconnect().await.map(|()| Vec::new()),
            mail => Ok(mail?),
        }
    }

    /// Hands over a message. After a lost connection it is repeated under its id, so it counts once.
    pub async fn send(&mut self, text: &str, folder: Option<String>) -> Result<Taken> {
        let message = TerminalMessage { id: Uuid::new_v4(), text: text.to_owned(), folder };
        loop {
            let request = self.line.client.request(Method::POST, "/api/host/terminal/messages");
            match read(request.json(&message)).await {
                Err(error) if is_another_host(&error) => self.reconnect().await?,
                // A `/new` has given the terminal another conversation.
                Ok(taken @ Taken::Appended { conversation_id, .. })
                    if conversation_id != self.line.conversation.id() =>
                {
                    self.read_until.clear();
                    return self.reconnect().await.map(|()| taken);
                }
                taken => return Ok(taken?),
            }
        }
    }

    /// Dropping the future loses nothing. Pass the outcome to [`Link::or_reconnect`].
    pub async fn next_event(&mut self) -> Result<Event, Error> {
        self.line.socket.next().await
    }

    /// The event, unless the connection was lost or the event has been read before.
    pub async fn or_reconnect(&mut self, outcome: Result<Event, Error>) -> Result<Option<Event>> {
        let event = match outcome {
            Err(error) if is_another_host(&error) => return self.reconnect().await.map(|()| None),
            event => event?,
        };
        match &event.body {
            Body::StreamingDelta(_) => {}
            Body::StateUpdate(update) if update.key == StateUpdate::FULL_STATE => return Ok(None),
            _ if event.timestamp <= self.read_until => return Ok(None),
            _ => self.read_until.clone_from(&event.timestamp),
        }
        Ok(Some(event))
    }

    async fn reconnect(&mut self) -> Result<()> {
        self.line = self.finder.connect(&mut Some(self.read_until.clone())).await?;
        Ok(())
    }

    pub async fn close(self) -> Result<()> {
        match self.finder.own_host {
            Some(host) => Ok(host.flush().await?),
            None => Ok(()),
        }
    }
}

/// The host has gone, another has taken its place, or the conversation was deleted.
fn is_another_host(error: &Error) -> bool {
    matches!(error, Error::Unreachable(_) | Error::Refused { status: 401 | 404, .. })
}

impl Finder {
    async fn connect(&mut self, read_until: &mut Option<String>) -> Result<Line> {
        let (began, mut backoff) = (
            std::time::Instant::now(),
            Backoff::new(Duration::from_millis(20), Duration::from_secs(1)),
        );
        loop {
            if self.own_host.is_none()
                && let Some(claim) = self.home.claim()?
            {
                // Any free port: only other terminals will look for this host.
                self.own_host = Some(
                    config::start_host(
                        &self.home,
                        claim,
                        &self.config,
                        Some(0),
                        Stay::ForATerminal,
                    )
                    .await?,
                );
            }
            let starting = || {
                Error::Unreachable(
                    "another smolpaws holds the home and is not answering".to_owned(),
                )
            };
            let attempt = async {
                Line::open(self.home.running_host().ok_or_else(starting)?, read_until).await
            };
            match attempt.await {
                Err(error) if is_another_host(&error) && began.elapsed() < PATIENCE => {
                    tokio::time::sleep(backoff.step()).await
                }
                line => return Ok(line?),
            }
        }
    }
}

impl Line {
    async fn open(client: Client, read_until: &mut Option<String>) -> Result<Self, Error> {
        let conversation = client.conversation(
            read(client.request(Method::POST, "/api/host/terminal/conversation")).await?,
        );
        if read_until.is_none() {
            let newest =
                conversation.search(&[("sort_order", "TIMESTAMP_DESC"), ("limit", "1")]).await?;
            *read_until = newest.items.into_iter().next().map(|event| event.timestamp);
        }
        let since = read_until.as_deref().filter(|time| !time.is_empty());
        let socket = conversation.watch(since.map_or(Resend::All, Resend::Since)).await?;
        Ok(Self { client, conversation, socket })
    }
}

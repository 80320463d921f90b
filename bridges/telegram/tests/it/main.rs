#![cfg(test)]

mod config;
mod inbound;
mod polling;
mod sending;

use std::sync::Arc;

use async_trait::async_trait;
use smolpaws_relay::{Bridge, Committed, Disconnect, Inbound, Inbox, Received};
use smolpaws_telegram::{Config, Telegram};
use smolpaws_testkit::FakeTelegram;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

const ANN: i64 = 1000;
const GROUP: i64 = -100_500;

fn bridge(url: &str) -> Telegram {
    let config = Config { api_url: url.parse().unwrap(), ..Config::default() };
    Telegram::new(&config, FakeTelegram::TOKEN.into()).unwrap()
}

/// A batch, and the way to say that it is committed. Dropping that fails the commit.
type Offer = (Vec<Received>, oneshot::Sender<Committed>);

struct TestInbox {
    offers: mpsc::UnboundedSender<Offer>,
    name: Arc<std::sync::OnceLock<String>>,
}

#[async_trait]
impl Inbox for TestInbox {
    async fn accept(&self, batch: Vec<Received>) -> Result<Committed, Disconnect> {
        let (commit, committed) = oneshot::channel();
        self.offers.send((batch, commit)).unwrap();
        committed.await.map_err(|_| Disconnect::Fatal("the disk is full".to_owned()))
    }

    fn connected(&self, name: &str) {
        self.name.set(name.to_owned()).unwrap();
    }
}

/// A bridge that is listening.
struct Listener {
    offers: mpsc::UnboundedReceiver<Offer>,
    name: Arc<std::sync::OnceLock<String>>,
    task: JoinHandle<Disconnect>,
}

impl Listener {
    fn start(url: &str) -> Self {
        let ((sender, offers), bridge) = (mpsc::unbounded_channel(), bridge(url));
        let inbox = TestInbox { offers: sender, name: Arc::default() };
        let name = inbox.name.clone();
        let task = tokio::spawn(async move { bridge.listen(&inbox).await.unwrap_err() });
        Self { offers, name, task }
    }

    async fn offer(&mut self) -> Offer {
        let offer = tokio::time::timeout(std::time::Duration::from_secs(30), self.offers.recv());
        offer.await.expect("a batch in time").expect("a bridge that still listens")
    }

    async fn commit(&mut self) -> Vec<Received> {
        let (batch, commit) = self.offer().await;
        commit.send(Committed).unwrap();
        batch
    }

    async fn messages(&mut self) -> Vec<Inbound> {
        let message = |received| match received {
            Received::Message(message) => *message,
            other => panic!("not a message: {other:?}"),
        };
        self.commit().await.into_iter().map(message).collect()
    }

    async fn ended(self) -> Disconnect {
        self.task.await.unwrap()
    }
}

/// A server that answers each request with the next of `responses`, byte for byte, and hangs up.
async fn raw_server(responses: Vec<String>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        for response in responses {
            let mut socket = BufReader::new(listener.accept().await.unwrap().0);
            let (mut line, mut length) = (String::new(), 0);
            while line != "\r\n" {
                line.clear();
                assert_ne!(socket.read_line(&mut line).await.unwrap(), 0);
                if let Some(number) = line.strip_prefix("content-length:") {
                    length = number.trim().parse().unwrap();
                }
            }
            socket.read_exact(&mut vec![0; length]).await.unwrap();
            socket.write_all(response.as_bytes()).await.unwrap();
        }
    });
    url
}

fn http(status: u16, body: &str) -> String {
    format!(
        "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}

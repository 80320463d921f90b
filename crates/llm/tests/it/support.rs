//! A server that sends exact bytes, and short ways to make a call.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use smolpaws_llm::{Error, Format, Profile, Request, Response, ToolSchema, connect};
use smolpaws_protocol::{Message, Role, StreamingDelta};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

pub const KEY: &str = "sk-test/0123456789";
pub const FORMATS: [Format; 4] =
    [Format::ChatCompletions, Format::Responses, Format::Messages, Format::Gemini];
pub const DONE: &str = "data: [DONE]\n\n";
const STREAM_HEAD: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";

pub enum Answer {
    /// Sent as it is. The connection then waits for the next request.
    Raw(String),
    /// The start of a stream, after which the connection closes.
    Cut(String),
    /// A stream that repeats this for ever.
    Endless(String),
}

impl Answer {
    pub fn stream(events: &str) -> Self {
        Self::Raw(format!("{STREAM_HEAD}{}0\r\n\r\n", http_chunk(events)))
    }

    /// The start of a stream, and then silence.
    pub fn stalled(events: &str) -> Self {
        Self::Raw(format!("{STREAM_HEAD}{}", http_chunk(events)))
    }

    pub fn text(text: &str) -> Self {
        Self::stream(&(says(text) + &stop("stop") + DONE))
    }

    pub fn status(status: u16, header: &str, body: &str) -> Self {
        let length = body.len();
        Self::Raw(format!(
            "HTTP/1.1 {status} X\r\n{header}\r\ncontent-length: {length}\r\n\r\n{body}"
        ))
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::status(status, "content-type: application/json", &body.to_string())
    }
}

fn http_chunk(data: &str) -> String {
    format!("{:x}\r\n{data}\r\n", data.len())
}

pub fn event(data: Value) -> String {
    format!("data: {data}\n\n")
}

pub fn delta(delta: Value) -> String {
    event(json!({ "choices": [{ "delta": delta }] }))
}

pub fn says(text: &str) -> String {
    delta(json!({ "content": text }))
}

pub fn stop(reason: &str) -> String {
    event(json!({ "choices": [{ "delta": {}, "finish_reason": reason }] }))
}

/// Gives one answer to each request, in order.
pub struct Server {
    /// Calls the server, without retries.
    pub profile: Profile,
    answers: Mutex<VecDeque<Answer>>,
    pub bodies: Mutex<Vec<Vec<u8>>>,
    pub connections: AtomicUsize,
}

impl Server {
    pub async fn start(answers: impl IntoIterator<Item = Answer>) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Arc::new(Self {
            profile: profile_at(&format!("http://{}/v1", listener.local_addr().unwrap())),
            answers: Mutex::new(answers.into_iter().collect()),
            bodies: Mutex::default(),
            connections: AtomicUsize::new(0),
        });
        let shared = server.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                shared.connections.fetch_add(1, Ordering::Relaxed);
                tokio::spawn(shared.clone().serve(BufReader::new(socket)));
            }
        });
        server
    }

    pub fn calls(&self) -> usize {
        self.bodies.lock().unwrap().len()
    }

    pub fn retrying(&self, retries: u32) -> Profile {
        Profile { retries: Some(retries), ..self.profile.clone() }
    }

    async fn serve(self: Arc<Self>, mut socket: BufReader<TcpStream>) -> Option<()> {
        loop {
            let body = read_request(&mut socket).await?;
            self.bodies.lock().unwrap().push(body);
            let answer = self.answers.lock().unwrap().pop_front()?;
            match answer {
                Answer::Raw(text) => socket.write_all(text.as_bytes()).await.ok()?,
                Answer::Cut(events) => {
                    let start = format!("{STREAM_HEAD}{}", http_chunk(&events));
                    return socket.write_all(start.as_bytes()).await.ok();
                }
                Answer::Endless(events) => {
                    socket.write_all(STREAM_HEAD.as_bytes()).await.ok()?;
                    loop {
                        socket.write_all(http_chunk(&events).as_bytes()).await.ok()?;
                    }
                }
            }
        }
    }
}

async fn read_request(socket: &mut BufReader<TcpStream>) -> Option<Vec<u8>> {
    let mut body = Vec::new();
    let mut lines = socket.lines();
    loop {
        let line = lines.next_line().await.ok()??;
        if let Some(length) = line.strip_prefix("content-length: ") {
            body.resize(length.parse().unwrap(), 0);
        } else if line.is_empty() {
            break;
        }
    }
    socket.read_exact(&mut body).await.ok()?;
    Some(body)
}

pub fn profile_at(url: &str) -> Profile {
    Profile {
        base_url: Some(url.into()),
        retries: Some(0),
        ..Profile::new("openai-compatible", "m")
    }
}

pub fn weather_tool() -> [Arc<ToolSchema>; 1] {
    [Arc::new(ToolSchema {
        name: "get_weather".into(),
        description: "Get the weather".into(),
        parameters: json!({
            "type": "object",
            "properties": { "city": { "type": "string", "enum": ["Paris", "Rome"] } },
            "required": ["city"],
        }),
    })]
}

pub fn result_of(call_id: &str, text: &str) -> Message {
    Message { tool_call_id: Some(call_id.into()), ..Message::new(Role::Tool, text) }
}

/// Continues `messages`, and also gives the text that was streamed, piece by piece.
pub async fn listen(
    profile: &Profile,
    messages: &[Message],
) -> (Result<Response, Error>, Vec<String>) {
    let heard = Mutex::new(Vec::new());
    let on_delta = |delta: StreamingDelta| heard.lock().unwrap().extend(delta.content);
    let request = Request {
        messages,
        tools: &weather_tool(),
        on_delta: Some(&on_delta),
        ..Request::default()
    };
    let outcome = connect(profile, Some(KEY.into())).unwrap().complete(request).await;
    (outcome, heard.into_inner().unwrap())
}

pub fn hello() -> [Message; 1] {
    [Message::new(Role::User, "Hello")]
}

pub async fn ask(profile: &Profile) -> Result<Response, Error> {
    listen(profile, &hello()).await.0
}

/// What a call makes of one answer.
pub async fn outcome(answer: Answer) -> Result<Response, Error> {
    ask(&Server::start([answer]).await.profile).await
}

//! One connection to a server, from the handshake to its end.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    ClientConfig, ClientRequest, ErrorCode, Implementation, PingRequest, ProtocolVersion, Tool,
};
use rmcp::service::NotificationContext;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError, ServiceExt};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::config::{Launch, Transport};

/// For the handshake, and for listing the tools. A first start may have to download the server.
const START_TIME: Duration = Duration::from_secs(180);
const PING_TIME: Duration = Duration::from_secs(5);
/// How long a program has to end by itself. A browser saves its cookies in this time.
const GRACE_SECONDS: u8 = 5;
const LAST_WORDS_BYTES: usize = 8192;

/// A handle on a session.
#[derive(Clone)]
pub struct Link {
    pub peer: Peer<RoleClient>,
    pub end: CancellationToken,
    /// Puts off the end for idleness.
    pub used: Arc<Notify>,
}

impl Link {
    pub async fn answers(&self) -> bool {
        let ping = self.peer.send_request(ClientRequest::PingRequest(PingRequest::default()));
        match timeout(PING_TIME, ping).await {
            Ok(Err(ServiceError::McpError(error))) => error.code == ErrorCode::METHOD_NOT_FOUND,
            answer => matches!(answer, Ok(Ok(_))),
        }
    }
}

/// Connects, and tells `listed` of the tools now and whenever they change. Returns when the server
/// is idle or has failed. Dropping it ends the server's program.
pub async fn run(
    launch: &Launch,
    end: &CancellationToken,
    listed: impl Fn(Link, Vec<Tool>),
) -> Result<(), String> {
    match launch.transport.as_ref()? {
        Transport::Http { url, headers } => {
            let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
            config.custom_headers.extend(headers.iter().map(|(n, v)| (n.clone(), v.clone())));
            // It would send the call again.
            config.reinit_on_expired_session = false;
            let client = smolpaws_http::client_for(url).map_err(smolpaws_http::describe)?;
            let transport = StreamableHttpClientTransport::with_client(client, config);
            converse(transport, launch, end, listed).await
        }
        Transport::Stdio { command, env, folder } => {
            smolpaws_files::create_private_dir(folder).map_err(|error| error.to_string())?;
            let started = smolpaws_sandbox::spawn_unconfined(command, env, folder, GRACE_SECONDS);
            let (mut child, stdin, pipes) = started.map_err(|error| error.to_string())?;
            let mut said = Vec::new();
            let problem = tokio::select! {
                // What it wrote comes before the news of its death.
                biased;
                ended = converse((pipes.stdout, stdin), launch, end, listed) => match ended {
                    Ok(()) => return Ok(()),
                    Err(problem) => problem,
                },
                problem = last_words(pipes.stderr, &mut said) => problem,
                code = child.wait() => format!("it ended with code {code}"),
            };
            let said = String::from_utf8_lossy(&said);
            Err([&problem, said.trim()].join("\n").trim_end().to_owned())
        }
    }
}

async fn converse<E: std::error::Error + Send + Sync + 'static, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
    launch: &Launch,
    end: &CancellationToken,
    listed: impl Fn(Link, Vec<Tool>),
) -> Result<(), String> {
    let changed = Arc::new(Notify::new());
    let service = in_time(Client { changed: changed.clone() }.serve(transport)).await?;
    let link = Link { peer: service.peer().clone(), end: end.clone(), used: Arc::default() };
    let follow_tools = async {
        loop {
            listed(link.clone(), in_time(link.peer.list_all_tools()).await?);
            changed.notified().await;
        }
    };
    let fall_idle = async {
        let Some(idle) = launch.idle else { return std::future::pending().await };
        while timeout(launch.timeout + idle, link.used.notified()).await.is_ok() {}
    };
    tokio::select! {
        failed = follow_tools => failed,
        () = fall_idle => Ok(()),
        _ = service.waiting() => Err("it closed the connection".to_owned()),
    }
}

async fn in_time<T, E: std::error::Error>(
    step: impl Future<Output = Result<T, E>>,
) -> Result<T, String> {
    let late = |_| format!("no answer in {} seconds", START_TIME.as_secs());
    timeout(START_TIME, step).await.map_err(late)?.map_err(|error| root_cause(&error))
}

/// The outer errors only name the library's types.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// Keeps the end of what a program writes to `stderr`, which would block it if nobody read it.
async fn last_words(mut stderr: impl AsyncRead + Unpin, said: &mut Vec<u8>) -> String {
    while stderr.read_buf(said).await.is_ok_and(|length| length > 0) {
        said.drain(..said.len().saturating_sub(LAST_WORDS_BYTES));
    }
    "it was killed".to_owned()
}

/// Our side of the protocol. It offers a server nothing: no roots, sampling or elicitation.
struct Client {
    changed: Arc<Notify>,
}

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        let us = Implementation::new("smolpaws", env!("CARGO_PKG_VERSION"));
        let mut config = ClientConfig::new(Default::default(), us);
        config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        config
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.changed.notify_one();
    }
}

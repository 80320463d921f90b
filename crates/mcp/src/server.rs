//! One server through its starts and deaths.

use std::sync::Arc;
use std::time::Duration;

use rmcp::ServiceError;
use rmcp::model::{CallToolRequestParams, CallToolResponse, CallToolResult};
use smolpaws_agent::Secrets;
use smolpaws_http::Backoff;
use smolpaws_protocol::Object;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::config::{Launch, Transport};
use crate::offer::Offer;
use crate::session::{self, Link};

/// How long a first start holds up runs, and any start a call.
const PATIENCE: Duration = Duration::from_secs(15);
/// How long a start holds up runs once one has failed.
const PATIENCE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// A server, which starts when it is needed and ends when this is dropped.
pub struct Server {
    name: String,
    pub(crate) launch: Launch,
    state: watch::Sender<State>,
    dropped: CancellationToken,
}

struct State {
    phase: Phase,
    /// They outlast a session, so that a server's death does not change what the model is sent.
    offers: Option<Vec<Arc<Offer>>>,
    backoff: Backoff,
}

enum Phase {
    Unused,
    Starting { awaited_until: Instant },
    Up(Link),
    Down { problem: String, retry_at: Instant },
}

impl Server {
    pub(crate) fn new(name: &str, launch: Launch) -> Arc<Self> {
        let backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(300));
        let state = watch::Sender::new(State { phase: Phase::Unused, offers: None, backoff });
        Arc::new(Self { name: name.to_owned(), launch, state, dropped: CancellationToken::new() })
    }

    /// Its name in the configuration.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn secrets(&self) -> Secrets {
        let numbered = self.launch.secrets.iter().enumerate();
        numbered.map(|(number, value)| (number.to_string(), value.clone())).collect()
    }

    /// Its tools as last listed. If there are none yet, it is started and given a little time.
    pub(crate) async fn offers(&self) -> Vec<Arc<Offer>> {
        self.start_if(|state| match state.phase {
            Phase::Down { retry_at, .. } => state.offers.is_none() && retry_at <= Instant::now(),
            _ => matches!(state.phase, Phase::Unused),
        });
        let deadline = match *self.state.borrow() {
            State { offers: None, phase: Phase::Starting { awaited_until }, .. } => {
                Some(awaited_until)
            }
            _ => None,
        };
        if let Some(deadline) = deadline {
            self.started(deadline).await;
        }
        self.state.borrow().offers.clone().unwrap_or_default()
    }

    /// Sends the call at most once. An error says whether it may have had an effect.
    pub(crate) async fn call(
        &self,
        tool: &str,
        arguments: Object,
    ) -> Result<CallToolResult, String> {
        let link = self.live_link().await.map_err(|problem| {
            format!("The MCP server `{}` is not running: {problem}. Nothing was done.", self.name)
        })?;
        link.used.notify_one();
        let mut request = CallToolRequestParams::new(tool.to_owned());
        request.arguments = Some(arguments);
        // If this is dropped, the server is told to cancel the call.
        let problem = match timeout(self.launch.timeout, link.peer.call_tool_once(request)).await {
            Ok(Ok(CallToolResponse::Complete(result))) => return Ok(result),
            Ok(Ok(_)) => return Err("The tool needs input or tasks, which are not offered.".into()),
            Ok(Err(ServiceError::McpError(error))) => return Err(error.message.into()),
            Ok(Err(error)) => session::root_cause(&error),
            Err(_) => format!("no answer in {} seconds", self.launch.timeout.as_secs()),
        };
        self.end_unless_it_answers(&link).await;
        Err(format!("The MCP server `{}` failed: {problem}. The outcome is unknown.", self.name))
    }

    async fn live_link(&self) -> Result<Link, String> {
        // Nothing tells us that a web server has forgotten our session. We have to find out first,
        // because the call will not be sent again.
        let over_http = matches!(self.launch.transport, Ok(Transport::Http { .. }));
        if let Ok(link) = self.link()
            && (over_http || link.peer.is_transport_closed())
        {
            self.end_unless_it_answers(&link).await;
        }
        self.start_if(|state| matches!(state.phase, Phase::Down { .. }));
        self.started(Instant::now() + PATIENCE).await;
        self.link()
    }

    fn link(&self) -> Result<Link, String> {
        match &self.state.borrow().phase {
            Phase::Up(link) => Ok(link.clone()),
            Phase::Down { problem, .. } => Err(problem.clone()),
            Phase::Unused | Phase::Starting { .. } => Err("it is still starting".to_owned()),
        }
    }

    async fn end_unless_it_answers(&self, link: &Link) {
        if !link.answers().await {
            link.end.cancel();
            let is_ending =
                |state: &State| matches!(&state.phase, Phase::Up(it) if it.end.is_cancelled());
            let _ = self.state.subscribe().wait_for(|state| !is_ending(state)).await;
        }
    }

    async fn started(&self, deadline: Instant) {
        let mut state = self.state.subscribe();
        let settled = state.wait_for(|state| !matches!(state.phase, Phase::Starting { .. }));
        let _ = timeout_at(deadline, settled).await;
    }

    fn start_if(&self, due: impl FnOnce(&State) -> bool) {
        let starts = self.state.send_if_modified(|state| {
            let is_first = matches!(state.phase, Phase::Unused);
            let patience = if is_first { PATIENCE } else { PATIENCE_AFTER_FAILURE };
            let awaited_until = Instant::now() + patience;
            due(state).then(|| state.phase = Phase::Starting { awaited_until }).is_some()
        });
        if starts {
            tokio::spawn(self.session());
        }
    }

    /// It runs apart from any run, so that a slow start goes on when runs stop waiting for it.
    fn session(&self) -> impl Future<Output = ()> + use<> {
        let (name, launch, state) = (self.name.clone(), self.launch.clone(), self.state.clone());
        let (end, secrets) = (self.dropped.child_token(), self.secrets());
        async move {
            let listed = |link, tools| {
                let offers = Some(chosen(&name, &launch, tools));
                state.send_modify(|state| (state.phase, state.offers) = (Phase::Up(link), offers));
            };
            let ended = end.run_until_cancelled(session::run(&launch, &end, listed)).await;
            let problem = ended.and_then(Result::err).map(|mut problem| {
                secrets.mask(&mut problem);
                let problem = smolpaws_tools::clip(problem, 1000, &Secrets::default());
                tracing::warn!("The MCP server `{name}` is not running: {problem}");
                problem
            });
            let problem = problem.unwrap_or_else(|| "it was stopped".to_owned());
            state.send_modify(|state| {
                state.phase =
                    Phase::Down { problem, retry_at: Instant::now() + state.backoff.step() };
            });
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.dropped.cancel();
    }
}

/// Those of `tools` that the owner wants, in an order that does not depend on the server's.
fn chosen(server: &str, launch: &Launch, mut tools: Vec<rmcp::model::Tool>) -> Vec<Arc<Offer>> {
    if let Some(wanted) = &launch.tools {
        for name in wanted.iter().filter(|name| tools.iter().all(|tool| tool.name != **name)) {
            tracing::warn!("The MCP server `{server}` has no tool `{name}`.");
        }
        tools.retain(|tool| wanted.iter().any(|name| *name == tool.name));
    }
    tools.sort_by(|one, other| one.name.cmp(&other.name));
    tools.into_iter().map(|tool| Arc::new(Offer::new(server, tool))).collect()
}

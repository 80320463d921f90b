//! The entries of a conversation's log.

use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{
    Action, Content, Message, Observation, Reasoning, Role, SecurityRisk, ToolCall, ToolDefinition,
};

/// One entry of a conversation's log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Event {
    pub id: String,
    /// Local time without a zone, to the microsecond. Clients order events by this string.
    pub timestamp: String,
    pub source: Source,
    /// The event before this one on its branch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_id: Option<String>,
    #[serde(flatten)]
    pub body: Body,
}

/// Who caused an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    User,
    Agent,
    Environment,
    Hook,
}

/// What an event says, by its `kind`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind")]
pub enum Body {
    #[serde(rename = "SystemPromptEvent")]
    SystemPrompt(SystemPromptEvent),
    #[serde(rename = "MessageEvent")]
    Message(MessageEvent),
    #[serde(rename = "ActionEvent")]
    Action(Box<ActionEvent>),
    #[serde(rename = "ObservationEvent")]
    Observation(ObservationEvent),
    #[serde(rename = "UserRejectObservation")]
    UserReject(UserRejectObservation),
    /// A call failed; the model reads why and goes on.
    #[serde(rename = "AgentErrorEvent")]
    AgentError(AgentErrorEvent),
    /// A run failed.
    #[serde(rename = "ConversationErrorEvent")]
    ConversationError(Failure),
    /// A socket frame was refused. Never stored.
    #[serde(rename = "ServerErrorEvent")]
    ServerError(Failure),
    #[serde(rename = "ConversationStateUpdateEvent")]
    StateUpdate(StateUpdate),
    Condensation(Condensation),
    CondensationRequest,
    #[serde(rename = "PauseEvent")]
    Pause,
    #[serde(rename = "InterruptEvent")]
    Interrupt,
    /// A piece of a reply that is still being written. Never stored.
    #[serde(rename = "StreamingDeltaEvent")]
    StreamingDelta(StreamingDelta),
    /// A kind that another server wrote and that means nothing here.
    #[serde(other)]
    Other,
}

/// The instructions and tools that a conversation began with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SystemPromptEvent {
    pub system_prompt: Content,
    pub tools: Vec<ToolDefinition>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dynamic_context: Option<Content>,
}

/// Words from a person, the model or the loop itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct MessageEvent {
    pub llm_message: Message,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub llm_response_id: Option<String>,
    #[serde(default)]
    pub activated_skills: Vec<String>,
    /// Shown to the model after the message, such as the skills that it triggered.
    #[serde(default)]
    pub extended_content: Vec<Content>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<String>,
}

/// A call that the model made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ActionEvent {
    /// The text beside the calls of a response. Only its first call has it, and the reasoning.
    pub thought: Vec<Content>,
    #[serde(flatten)]
    pub reasoning: Reasoning,
    /// Absent if the tool is unknown or the arguments are bad.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<Action>,
    pub tool_name: String,
    pub tool_call_id: String,
    pub tool_call: ToolCall,
    pub llm_response_id: String,
    #[serde(default)]
    pub security_risk: SecurityRisk,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
}

/// What a call returned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ObservationEvent {
    pub tool_name: String,
    pub tool_call_id: String,
    pub action_id: String,
    pub observation: Observation,
}

/// A call that the user would not confirm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UserRejectObservation {
    pub tool_name: String,
    pub tool_call_id: String,
    pub action_id: String,
    #[serde(default)]
    pub rejection_reason: String,
}

/// Why a call has no observation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AgentErrorEvent {
    pub tool_name: String,
    pub tool_call_id: String,
    pub error: String,
}

/// Why a run ended badly.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Failure {
    /// One of the constants here, or the class of a provider's error.
    pub code: String,
    /// For the owner: it may name paths and providers.
    pub detail: String,
}

impl Failure {
    pub const STEP_LIMIT: &str = "MaxIterationsReached";
    pub const NO_MODEL: &str = "NoModelConfigured";
    pub const OUTCOME_UNKNOWN: &str = "ToolOutcomeUnknown";
    pub const KEEPS_CRASHING: &str = "RunKeepsCrashing";
    pub const STUCK: &str = "AgentStuck";
    pub const SETUP: &str = "AgentSetupError";
    /// Its detail is the same each time that one cap stops a run in one day or month.
    pub const OVER_BUDGET: &str = "BudgetReached";
    pub const INTERNAL: &str = "InternalError";

    /// A failure of the class `code`.
    pub fn new(code: &str, detail: impl ToString) -> Self {
        Self { code: code.to_owned(), detail: detail.to_string() }
    }

    /// A run used up its steps.
    pub fn step_limit(steps: u32) -> Self {
        Self::new(Self::STEP_LIMIT, format!("The run reached its limit of {steps} steps."))
    }

    /// The limit that a step-limit failure names.
    pub fn steps(&self) -> Option<u32> {
        let mut words = self.detail.split(|c: char| !c.is_ascii_digit());
        words.find_map(|word| word.parse().ok()).filter(|_| self.code == Self::STEP_LIMIT)
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.code, self.detail)
    }
}

impl std::error::Error for Failure {}

/// A change of one fact about the conversation, or a snapshot of all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StateUpdate {
    pub key: String,
    #[serde(default)]
    pub value: Value,
}

impl StateUpdate {
    /// A snapshot, sent on the socket and never stored.
    pub const FULL_STATE: &str = "full_state";
    pub const STATUS: &str = "execution_status";
    pub const STATS: &str = "stats";
    pub const LAST_USER_MESSAGE: &str = "last_user_message_id";
    /// Ids of messages that came while the model wrote the response before this event. The model
    /// reads them after that response, which could not answer them.
    pub const OVERTAKEN: &str = "overtaken_message_ids";
    /// A kind of thing that a provider refused. The model no longer sees it in the events up to then.
    pub const LEFT_OUT: &str = "left_out_of_history";
}

/// Events that the model no longer sees, and the summary that stands in for them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Condensation {
    #[serde(default)]
    pub forgotten_event_ids: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// Where the summary goes among the events that remain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary_offset: Option<usize>,
    pub llm_response_id: String,
}

/// The next piece of a reply or of the reasoning before it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StreamingDelta {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_content: Option<String>,
}

impl StreamingDelta {
    /// What was heard of a failed attempt cannot be taken back, so this sets the next one apart.
    pub fn new_paragraph() -> Self {
        Self { content: Some("\n\n".to_owned()), reasoning_content: None }
    }
}

/// What a conversation is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Idle,
    Running,
    Paused,
    WaitingForConfirmation,
    Finished,
    Error,
    Stuck,
    Deleting,
}

impl Event {
    /// A new event, made now.
    pub fn new(source: Source, body: Body) -> Self {
        let timestamp = timestamp(jiff::ZonedDateTime::now().datetime());
        Self { id: Uuid::new_v4().to_string(), timestamp, source, parent_id: None, body }
    }

    /// A message of one text part.
    pub fn message(source: Source, role: Role, text: impl Into<String>) -> Self {
        let llm_message = Message::new(role, text);
        Self::new(source, Body::Message(MessageEvent { llm_message, ..MessageEvent::default() }))
    }

    /// A change of the fact named `key`.
    pub fn state_update(key: &str, value: impl Serialize) -> Self {
        let update = StateUpdate { key: key.to_owned(), value: serde_json::json!(value) };
        Self::new(Source::Environment, Body::StateUpdate(update))
    }

    /// The `kind` on the wire.
    pub fn kind(&self) -> &'static str {
        match self.body {
            Body::SystemPrompt(_) => "SystemPromptEvent",
            Body::Message(_) => "MessageEvent",
            Body::Action(_) => "ActionEvent",
            Body::Observation(_) => "ObservationEvent",
            Body::UserReject(_) => "UserRejectObservation",
            Body::AgentError(_) => "AgentErrorEvent",
            Body::ConversationError(_) => "ConversationErrorEvent",
            Body::ServerError(_) => "ServerErrorEvent",
            Body::StateUpdate(_) => "ConversationStateUpdateEvent",
            Body::Condensation(_) => "Condensation",
            Body::CondensationRequest => "CondensationRequest",
            Body::Pause => "PauseEvent",
            Body::Interrupt => "InterruptEvent",
            Body::StreamingDelta(_) => "StreamingDeltaEvent",
            Body::Other => "Other",
        }
    }

    /// What narrows its kind: the tool of a call or an observation, the key of a state update.
    pub fn subject(&self) -> Option<&str> {
        match &self.body {
            Body::Action(action) => Some(&action.tool_name),
            Body::Observation(result) => Some(&result.tool_name),
            Body::StateUpdate(update) => Some(&update.key),
            _ => None,
        }
    }

    /// Whether a person wrote it.
    pub fn is_user_message(&self) -> bool {
        self.source == Source::User && matches!(self.body, Body::Message(_))
    }

    /// The agent's last word, if this event ends a run: plain text, or the result of `finish`.
    pub fn final_reply(&self) -> Option<String> {
        match &self.body {
            Body::Message(said) if self.source == Source::Agent => {
                Some(said.llm_message.text()).filter(|text| !text.trim().is_empty())
            }
            Body::Observation(result) if result.tool_name == FINISH => {
                Some(result.observation.text())
            }
            _ => None,
        }
    }

    /// What the agent sent to its own chat, if this event is the result of `send_message`.
    pub fn sent_text(&self) -> Option<&str> {
        match &self.body {
            Body::Observation(sent)
                if sent.tool_name == SEND_MESSAGE && !sent.observation.is_error =>
            {
                sent.observation.fields.get("text")?.as_str()
            }
            _ => None,
        }
    }

    /// The new status, if this event changes it.
    pub fn status(&self) -> Option<Status> {
        match &self.body {
            Body::StateUpdate(update) if update.key == StateUpdate::STATUS => {
                Status::deserialize(&update.value).ok()
            }
            _ => None,
        }
    }
}

/// The name of the tool that ends a run.
pub const FINISH: &str = "finish";

/// The name of the tool that writes to the chat in the middle of a run.
/// Its observation holds the words in the field `text`.
pub const SEND_MESSAGE: &str = "send_message";

/// A local time as events carry it. The width is fixed, so that strings sort as times do.
pub fn timestamp(time: DateTime) -> String {
    format!("{time:.6}")
}

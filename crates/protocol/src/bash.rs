//! Commands that a client runs by itself. No agent sees them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

/// A command to run.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ExecuteBashRequest {
    pub command: String,
    /// The folder to run it in.
    pub cwd: Option<String>,
    /// Seconds until it is ended.
    #[serde(default = "five_minutes")]
    pub timeout: u32,
}

fn five_minutes() -> u32 {
    300
}

/// A step in a command's life.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BashEvent {
    pub id: Uuid,
    #[schema(value_type = String, format = DateTime)]
    pub timestamp: Timestamp,
    #[serde(flatten)]
    pub body: BashBody,
}

/// What happened.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind")]
pub enum BashBody {
    #[serde(rename = "BashCommand")]
    Command(ExecuteBashRequest),
    #[serde(rename = "BashOutput")]
    Output(BashOutput),
    /// A socket's frame was refused.
    #[serde(rename = "BashError")]
    Error { code: String, detail: String },
}

/// A part of what a command printed.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct BashOutput {
    pub command_id: Uuid,
    /// Counts a command's parts from 0.
    pub order: u32,
    /// Only the last part has it. It is -1 if the command ran out of time or could not start.
    pub exit_code: Option<i32>,
    pub stdout: Option<String>,
    pub stderr: Option<String>,
}

//! The agent loop and the Tool trait.
#![warn(missing_docs)]

mod secrets;
mod tool;

pub use secrets::Secrets;
pub use smolpaws_protocol::Observation;
pub use tool::{Call, DynTool, Effect, Tool, ToolSpec};

//! An agent: a model, its tools and the loop between them.
//!
//! An [`Agent`] holds no state. It runs on a [`Conversation`], which keeps the log:
//! [`LocalConversation`] keeps it in memory, and the server keeps it in SQLite.
//!
//! ```no_run
//! # async fn example(model: std::sync::Arc<dyn smolpaws_llm::Model>) {
//! use smolpaws_agent::{Agent, LocalConversation};
//!
//! let conversation = LocalConversation::new(Agent::new(model));
//! let reply = conversation.ask("Why do cats purr?").await;
//! # }
//! ```
#![warn(missing_docs)]

mod agent;
mod aside;
mod calls;
mod client_tool;
mod condenser;
mod conversation;
mod gate;
mod left_out;
mod local;
mod run;
mod secrets;
mod skills;
mod sources;
mod stuck;
mod tool;
mod transcript;
mod view;

pub use agent::{Agent, CountedModel, INSTRUCTIONS};
pub use client_tool::Dispatched;
pub use condenser::{Condenser, rough_tokens};
pub use conversation::{Conversation, MakeEvents, Steering, add_to_stats};
pub use gate::Gate;
pub use local::LocalConversation;
pub use run::Stop;
pub use secrets::Secrets;
pub use skills::for_system_text as skills_text;
pub use smolpaws_protocol::Observation;
pub use sources::ToolSource;
pub use tool::{Call, DynTool, Effect, Tool, ToolSpec};
pub use view::View;

//! A model in place of a conversation's own. The server keeps the choice; the host applies it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smolpaws_protocol::Failure;

use crate::{Conversation, Error, Record};

/// Its place among a record's sealed fields.
const FIELD: &str = "switch";

/// A change of a conversation's model. A fork inherits it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Switch {
    /// An OpenHands `LLM`, with its key in the clear.
    pub llm: Value,
    /// The profile that the host had assigned at the time.
    pub instead_of: Option<String>,
    /// Whether the agent chose it, and not the owner.
    pub by_agent: bool,
}

impl Conversation {
    /// The switch that stands, if any.
    pub fn switch(&self) -> Result<Option<Switch>, Failure> {
        self.switch_in(&self.record())
    }

    /// Replaces any earlier switch. It ends once that is on disk.
    pub async fn set_switch(self: &Arc<Self>, switch: Switch) -> Result<(), Error> {
        self.update(|record| record.sealed[FIELD] = json!(switch)).await
    }

    /// Drops `switch`, unless a newer one has replaced it.
    pub fn end_switch(self: &Arc<Self>, switch: &Switch) {
        // A conversation that is closed has no switch to end.
        let _ = self.edit(|state| {
            if self.switch_in(&state.record)?.as_ref() == Some(switch) {
                state.change_record(|record| record.sealed[FIELD] = Value::Null);
            }
            Ok(())
        });
    }

    fn switch_in(&self, record: &Record) -> Result<Option<Switch>, Failure> {
        serde_json::from_value(self.server.vault.open(&record.sealed[FIELD])?)
            .map_err(|_| Failure::new(Failure::SETUP, "The conversation's switch cannot be read."))
    }
}

impl Record {
    /// The agent as clients see it: with the model that it was switched to, and without keys.
    pub(crate) fn shown_agent(&self) -> Value {
        let mut agent = crate::vault::redacted(&self.sealed["agent"]);
        if let Some(llm) = self.sealed[FIELD].get("llm") {
            agent["llm"] = crate::vault::redacted(llm);
        }
        agent
    }
}

//! Holding single calls for someone's word, without ending the run.

use async_trait::async_trait;
use smolpaws_protocol::ActionEvent;

/// Stands before each call that does more than read.
#[async_trait]
pub trait Gate: Send + Sync {
    /// Whether the model should rate the risk of its calls.
    fn wants_risk(&self) -> bool;

    /// Ends when the call may be made, or with the reason why not. After a crash it is asked
    /// again about the same `action_id`.
    async fn pass(&self, action_id: &str, call: &ActionEvent) -> Result<(), String>;

    /// Whether it is certain that this call was held here and never let through.
    fn is_holding(&self, action_id: &str) -> bool;
}

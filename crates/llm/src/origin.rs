//! Whose reasoning a message holds. Signed or encrypted reasoning is refused everywhere else.
//!
//! Events have no field for this, so the id of a response with reasoning ends in a mark.

use sha2::{Digest, Sha256};
use smolpaws_protocol::{Message, Reasoning};
use url::Url;
use uuid::Uuid;

use crate::Response;

/// One model at one endpoint, as its mark.
pub(crate) struct Origin(String);

impl Origin {
    pub fn new(endpoint: &Url, model: &str) -> Self {
        Self(format!("~{}", short_hash(&[endpoint.as_str(), model])))
    }

    /// Gives `response` its final id.
    pub fn mark(&self, response: &mut Response) {
        if response.id.is_empty() {
            response.id = Uuid::new_v4().to_string();
        }
        if response.message.reasoning != Reasoning::default() {
            response.id.push_str(&self.0);
            response.message.response_id = Some(response.id.clone());
        }
    }

    pub fn wrote(&self, message: &Message) -> bool {
        message.response_id.as_ref().is_some_and(|id| id.ends_with(&self.0))
    }
}

/// Nine hexadecimal digits that stay the same from one release to the next.
pub(crate) fn short_hash(parts: &[&str]) -> String {
    let hash = parts.iter().fold(Sha256::new(), |hash, it| hash.chain_update(it).chain_update([0]));
    let number = hash.finalize()[..5].iter().fold(0, |all, byte| all << 8 | u64::from(*byte));
    format!("{:09x}", number >> 4)
}

//! OpenAI's Chat Completions format, which most providers speak.

mod calls;
mod quirks;
mod reply;
mod request;

use smolpaws_protocol::Object;

use crate::history::{CallIds, Turn};
use crate::wire::{Wire, below};
use crate::{Profile, Request};
use quirks::Quirks;

/// The format as one profile's provider and model want it.
pub(crate) struct Chat {
    /// Every field of a request but its messages and tools.
    options: Object,
    quirks: Quirks,
}

impl Chat {
    pub fn new(profile: &Profile) -> Self {
        Self { options: quirks::settings(profile), quirks: Quirks::of(profile) }
    }
}

impl Wire for Chat {
    type Reply = reply::Reply;

    fn path(&self, base: &str) -> String {
        below(base, "/chat/completions")
    }

    fn call_ids(&self) -> CallIds {
        self.quirks.call_ids
    }

    fn body(&self, request: &Request<'_>, turns: &[Turn<'_>]) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(&request::Body::new(self, request, turns))
    }
}

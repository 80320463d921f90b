//! OpenAI's Chat Completions format, which most providers speak.

mod calls;
mod quirks;
mod reply;
mod request;

use smolpaws_protocol::Object;

use crate::wire::Wire;
use crate::{Profile, Request};

/// The format as one profile's provider and model want it.
pub(crate) struct Chat {
    /// Every field of a request but its messages and tools.
    options: Object,
    echo: quirks::Echo,
}

impl Chat {
    pub fn new(profile: &Profile) -> Self {
        Self { options: quirks::options(profile), echo: quirks::echo(profile) }
    }
}

impl Wire for Chat {
    const PATH: &str = "/chat/completions";

    type Reply = reply::Reply;

    fn key_header(key: &str) -> (&'static str, String) {
        ("authorization", format!("Bearer {key}"))
    }

    fn body(&self, request: &Request<'_>) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(&request::Body::new(self, request))
    }
}

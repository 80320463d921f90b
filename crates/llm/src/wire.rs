//! What a wire format supplies. The client does the rest: HTTP, timeouts, retries and errors.

use smolpaws_protocol::StreamingDelta;

use crate::failure::Failed;
use crate::{Request, Response};

/// One API's way of writing requests and replies. It does no I/O.
pub(crate) trait Wire: Send + Sync + 'static {
    /// Where requests go, below the base URL.
    const PATH: &str;

    type Reply: Assemble;

    /// The header that carries `key`: its name and its value.
    fn key_header(key: &str) -> (&'static str, String);

    /// The JSON body. The same request gives the same bytes, so that providers can cache it.
    fn body(&self, request: &Request<'_>) -> serde_json::Result<Vec<u8>>;
}

/// A reply being put together.
pub(crate) trait Assemble: Default + Send {
    /// Takes the data of one server-sent event, and answers with the text that it adds.
    fn event(&mut self, data: &str) -> Result<StreamingDelta, Failed>;

    /// Takes the body of an answer that was not streamed.
    fn whole(&mut self, json: &str) -> Result<StreamingDelta, Failed>;

    fn progress(&self) -> Progress;

    /// The response. The client fills in the model, and a missing id or cost.
    fn finish(self) -> Response;
}

/// How much of a reply has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Progress {
    #[default]
    Partial,
    /// The message is whole. Usage may follow.
    Written,
    /// Nothing follows.
    Ended,
}

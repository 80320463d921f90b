//! A call over HTTP, whatever the wire format: its timeouts, limits and retries.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use smolpaws_http::{Backoff, client_for, describe};
use smolpaws_protocol::StreamingDelta;
use sse_stream::SseByteStream;
use tokio::time::{sleep, timeout};
use url::Url;

use crate::capabilities::window;
use crate::chat::Chat;
use crate::failure::{Failed, Kind, retry_after};
use crate::gemini::Gemini;
use crate::history::turns;
use crate::messages::Messages;
use crate::origin::Origin;
use crate::profile::setup;
use crate::responses::Responses;
use crate::wire::{Assemble, Progress, Wire};
use crate::{
    AuthType, Bill, Error, Format, Meter, Model, Profile, Provider, Request, Response, Tariff,
};

const DEFAULT_RETRIES: u32 = 5;
const FIRST_WAIT: Duration = Duration::from_millis(500);
/// A provider that asks for a longer wait is not waited for.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// Keep-alives break a silence, so a whole attempt is also limited, to this many timeouts.
const TIMEOUTS_PER_ATTEMPT: u32 = 12;
/// How long a finished reply waits for its body's end, which frees the connection for reuse.
const LINGER: Duration = Duration::from_millis(250);
/// A streamed token takes about 300 bytes, so this is room for 400,000.
const MAX_REPLY_MIB: usize = 128;
const MAX_ERROR_MIB: usize = 1;
/// A gateway gave up waiting. The model behind it may well have gone on, and be paid for.
const GATEWAY_TIMEOUTS: [u16; 2] = [504, 524];

/// The model that `profile` describes. Nothing is sent until it is called.
pub fn connect(profile: &Profile, key: Option<SecretString>) -> Result<Arc<dyn Model>, Error> {
    profile.validate()?;
    if profile.auth_type == AuthType::Subscription {
        return Err(setup("A subscription needs a home's login. Use `Profiles::connect`."));
    }
    let key = clean_key(key)?;
    if let Some(provider) = profile.own_provider().filter(|it| it.needs_key && key.is_none()) {
        return Err(setup(format!(
            "{} needs a key. Set {}, or add the profile with a key.",
            provider.label,
            provider.key_env.unwrap_or_default()
        )));
    }
    Ok(match profile.format.unwrap_or(Provider::find(&profile.provider_id)?.format) {
        Format::ChatCompletions => Arc::new(Client::new(Chat::new(profile), profile, key)?),
        Format::Responses => Arc::new(Client::new(Responses::new(profile), profile, key)?),
        Format::Messages => Arc::new(Client::new(Messages::new(profile), profile, key)?),
        Format::Gemini => Arc::new(Client::new(Gemini::new(profile), profile, key)?),
    })
}

/// A key without the white space that pasting adds. A blank one is none.
pub(crate) fn clean_key(key: Option<SecretString>) -> Result<Option<SecretString>, Error> {
    let key = key.as_ref().map_or("", |key| key.expose_secret().trim());
    if !key.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return Err(setup(
            "The key holds a line break or a character beyond ASCII. Copy it again.",
        ));
    }
    Ok((!key.is_empty()).then(|| key.into()))
}

pub(crate) struct Client<W> {
    wire: W,
    origin: Origin,
    profile: Profile,
    url: Url,
    headers: HeaderMap,
    key: Option<SecretString>,
    silence: Duration,
}

type Listener<'a> = &'a mut (dyn FnMut(StreamingDelta) + Send);

#[async_trait]
impl<W: Wire> Model for Client<W> {
    async fn complete(&self, request: Request<'_>) -> Result<Response, Error> {
        let body = self.body(&request).map_err(|error| Error::BadRequest(error.to_string()))?;
        let tell = request.on_delta.unwrap_or(&|_| {});
        let patience = self.profile.retries.unwrap_or(DEFAULT_RETRIES);
        let mut retries = Retries::new(if request.once { 0 } else { patience });
        loop {
            let mut spoke = false;
            let mut listener = |delta: StreamingDelta| {
                if delta != StreamingDelta::default() {
                    spoke |= delta.content.is_some();
                    tell(delta);
                }
            };
            let failed = match self.metered(request.meter, body.clone(), &mut listener).await? {
                Ok(response) => return Ok(self.fill_in(response)),
                Err(failed) => failed.blame(request.messages),
            };
            let wait = retries.wait_after(&failed);
            let error = failed.into_error(&self.url, self.key.as_ref());
            let Some(wait) = wait else { return Err(error) };
            tracing::warn!("Calling the model again in {wait:.1?}. {error}");
            if spoke {
                tell(StreamingDelta::new_paragraph());
            }
            sleep(wait).await;
        }
    }

    fn max_input_tokens(&self) -> Option<u64> {
        window(&self.profile)
    }
}

impl<W: Wire> Client<W> {
    pub fn new(wire: W, profile: &Profile, key: Option<SecretString>) -> Result<Self, Error> {
        let mut url = profile.url()?;
        url.set_path(&wire.path(url.path().trim_end_matches('/')));
        let origin = Origin::new(&url, &profile.model);
        for (name, value) in W::QUERY {
            url.query_pairs_mut().append_pair(name, value);
        }
        let mut headers = profile.header_map()?;
        for (name, value) in W::HEADERS {
            headers.entry(*name).or_insert(HeaderValue::from_static(value));
        }
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if let Some(key) = &key {
            let (name, value) = W::key_header(key.expose_secret());
            let mut value = HeaderValue::try_from(value).map_err(|it| setup(it.to_string()))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let silence = profile.timeout()?;
        Ok(Self { wire, origin, profile: profile.clone(), url, headers, key, silence })
    }

    fn body(&self, request: &Request<'_>) -> serde_json::Result<Bytes> {
        let turns = turns(request.messages, &self.origin, self.wire.call_ids());
        self.wire.body(request, &turns).map(Bytes::from)
    }

    /// One attempt, between the meter's two readings. The outer error is the meter's.
    async fn metered(
        &self,
        meter: Option<&dyn Meter>,
        body: Bytes,
        listener: Listener<'_>,
    ) -> Result<Result<Response, Failed>, Error> {
        if let Some(meter) = meter {
            meter.open().await?;
        }
        let (mut reply, mut refused) = (W::Reply::default(), false);
        let attempt = self.attempt(body, &mut reply, &mut refused, listener);
        let outcome = within(self.silence * TIMEOUTS_PER_ATTEMPT, attempt).await.flatten();
        let (cut, mut response) = (reply.cut(), reply.finish());
        let settle = |()| cut.map_or(Ok(()), |cut| cut.settle(&mut response.message).map(listener));
        let outcome = outcome.and_then(settle);
        if outcome.is_ok() {
            self.origin.mark(&mut response);
        }
        if let Some(meter) = meter {
            let bill = match outcome {
                Ok(()) => Bill::Answered(&response),
                Err(_) if refused => Bill::Refused,
                Err(_) => Bill::Failed(&response),
            };
            meter.close(bill).await;
        }
        Ok(outcome.map(|()| response))
    }

    /// Fills `reply`. It sets `refused` once it is certain that no model worked on the request.
    async fn attempt(
        &self,
        body: Bytes,
        reply: &mut W::Reply,
        refused: &mut bool,
        listener: Listener<'_>,
    ) -> Result<(), Failed> {
        let unreached = |error| Failed::new(Kind::Unavailable, "gave no answer", describe(error));
        let post = client_for(&self.url).map_err(unreached)?.post(self.url.clone());
        let sent = post.headers(self.headers.clone()).body(body).send();
        let sent = within(self.silence, sent).await?;
        let answer = sent.inspect_err(|error| *refused = error.is_connect()).map_err(unreached)?;

        let status = answer.status();
        if !status.is_success() {
            *refused = !GATEWAY_TIMEOUTS.contains(&status.as_u16());
            let wait = retry_after(answer.headers());
            let text = read_text(self.pieces(answer, MAX_ERROR_MIB)).await.unwrap_or_default();
            return Err(Failed::from_status(status.as_u16(), &text, wait));
        }
        let media_type = answer.headers().get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
        let is_json = media_type.is_some_and(|it| it.starts_with("application/json"));
        if media_type.is_some_and(|it| it.starts_with("text/html")) {
            *refused = true;
            return Err(Failed::new(Kind::WrongAddress, "answered with a web page", ""));
        }
        let pieces = self.pieces(answer, MAX_REPLY_MIB);
        match is_json {
            true => listener(reply.whole(&read_text(pieces).await?)?),
            false => read_events(pieces, reply, listener).await?,
        }
        match reply.progress() {
            Progress::Partial => Err(broke_off("the reply is incomplete")),
            Progress::Written | Progress::Ended => Ok(()),
        }
    }

    /// The body as it arrives, held to the timeout and to a size.
    fn pieces(
        &self,
        answer: reqwest::Response,
        max_mib: usize,
    ) -> impl Stream<Item = Result<Bytes, Failed>> + use<W> {
        let silence = self.silence;
        stream::try_unfold((answer, 0), move |(mut answer, size)| async move {
            let piece = within(silence, answer.chunk()).await?;
            let Some(piece) = piece.map_err(|error| broke_off(describe(error)))? else {
                return Ok(None);
            };
            let size = size + piece.len();
            if size > max_mib << 20 {
                return Err(Failed::new(Kind::Runaway, format!("sent over {max_mib} MiB"), ""));
            }
            Ok(Some((piece, (answer, size))))
        })
    }

    fn fill_in(&self, mut response: Response) -> Response {
        response.model.clone_from(&self.profile.model);
        let estimate = || Tariff::of(&self.profile, None, SystemTime::now())?.cost(&response.usage);
        response.cost = response.cost.or_else(estimate);
        response
    }
}

async fn read_events(
    pieces: impl Stream<Item = Result<Bytes, Failed>>,
    reply: &mut impl Assemble,
    listener: Listener<'_>,
) -> Result<(), Failed> {
    let mut events = pin!(SseByteStream::new(pieces));
    while let Some(event) = events.next().await {
        let data = match event {
            Ok(event) => event.data.unwrap_or_default(),
            // Only the usage is lost, and asking again would be paid for again.
            Err(_) if reply.progress() == Progress::Written => break,
            Err(sse_stream::Error::Body(cause)) => {
                return Err(cause.downcast().map_or_else(|it| broke_off(it.to_string()), |it| *it));
            }
            Err(error) => return Err(broke_off(error.to_string())),
        };
        if !data.trim().is_empty() {
            listener(reply.event(&data)?);
        }
        if reply.progress() == Progress::Ended {
            _ = timeout(LINGER, events.count()).await;
            break;
        }
    }
    Ok(())
}

async fn read_text(pieces: impl Stream<Item = Result<Bytes, Failed>>) -> Result<String, Failed> {
    let pieces: Vec<_> = pieces.try_collect().await?;
    Ok(String::from_utf8_lossy(&pieces.concat()).into_owned())
}

async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Result<T, Failed> {
    let late = |_| Failed::new(Kind::Timeout, format!("kept us waiting for {limit:?}"), "");
    timeout(limit, work).await.map_err(late)
}

fn broke_off(cause: impl Into<String>) -> Failed {
    Failed::new(Kind::Unavailable, "broke off", cause)
}

/// Decides whether and when to try again.
struct Retries {
    left: u32,
    timed_out: bool,
    backoff: Backoff,
}

impl Retries {
    fn new(left: u32) -> Self {
        Self { left, timed_out: false, backoff: Backoff::new(FIRST_WAIT, LONGEST_WAIT) }
    }

    fn wait_after(&mut self, failed: &Failed) -> Option<Duration> {
        self.left = self.left.checked_sub(1)?;
        match failed.kind {
            Kind::Unavailable | Kind::RateLimited | Kind::ServerTimeout => {}
            // Each of these takes minutes, so there is one more try and no third.
            Kind::Timeout if !self.timed_out => self.timed_out = true,
            _ => return None,
        }
        Some(failed.retry_after.unwrap_or_else(|| self.backoff.step()))
            .filter(|wait| *wait <= LONGEST_WAIT)
    }
}

//! Other models in place of one whose provider is down.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use smolpaws_protocol::StreamingDelta;
use tokio::time::Instant;

use crate::{Error, Model, Request, Response};

/// The longest that a model is passed over.
const LONGEST_REST: Duration = Duration::from_secs(300);

/// A model and its fallbacks. Each gets one attempt, and only then does the first get its retries.
pub struct Failover {
    /// The model to ask first, with the name under which its outages are remembered.
    pub first: (String, Arc<dyn Model>),
    /// The others, in order.
    pub fallbacks: Vec<(String, Arc<dyn Model>)>,
    /// Shared between calls, so that each need not find out for itself.
    pub outages: Arc<Outages>,
}

#[async_trait]
impl Model for Failover {
    async fn complete(&self, request: Request<'_>) -> Result<Response, Error> {
        let spoke = AtomicBool::new(false);
        let tell = request.on_delta.unwrap_or(&|_| {});
        let listener = |delta: StreamingDelta| {
            spoke.fetch_or(delta.content.is_some(), Relaxed);
            tell(delta);
        };
        let attempt = Request { once: true, on_delta: Some(&listener), ..request };

        let (mut last_resort, mut misfit) = (&self.first, None);
        for (place, link) in std::iter::once(&self.first).chain(&self.fallbacks).enumerate() {
            let (name, model) = link;
            if self.outages.is_resting(name) {
                continue;
            }
            let error = match model.complete(attempt).await {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            match error {
                _ if is_outage(&error) => {
                    self.outages.note(name, &error);
                    if self.outages.is_resting(&last_resort.0) && !self.outages.is_resting(name) {
                        last_resort = link;
                    }
                }
                _ if place == 0 => return Err(error),
                // A fallback that is set up wrongly must not hide those after it.
                Error::NoModel(_) | Error::Setup(_) | Error::Auth(_) | Error::BadRequest(_) => {}
                // These cost the history something for good, which a brief outage is not worth.
                Error::Rejected { .. } | Error::ContextOverflow(_) => {
                    misfit.get_or_insert_with(|| error.clone());
                }
                _ => return Err(error),
            }
            tracing::warn!("The profile `{name}` failed, so the next is tried. {error}");
            if spoke.swap(false, Relaxed) {
                tell(StreamingDelta::new_paragraph());
            }
        }
        match misfit {
            None => last_resort.1.complete(request).await,
            Some(misfit) if self.outages.is_resting(&last_resort.0) => Err(misfit),
            Some(misfit) => {
                let outcome = last_resort.1.complete(request).await;
                outcome.map_err(|error| if is_outage(&error) { misfit } else { error })
            }
        }
    }

    fn max_input_tokens(&self) -> Option<u64> {
        self.first.1.max_input_tokens()
    }
}

fn is_outage(error: &Error) -> bool {
    matches!(error, Error::Unavailable(_) | Error::RateLimited { .. } | Error::Timeout(_))
}

/// The models that are not worth asking for now: they fell silent, or asked for a wait.
#[derive(Default)]
pub struct Outages(Mutex<HashMap<String, Instant>>);

impl Outages {
    fn note(&self, name: &str, error: &Error) {
        let rest = match error {
            Error::Timeout(_) => LONGEST_REST,
            Error::RateLimited { retry_after: Some(wait), .. } => LONGEST_REST.min(*wait),
            // It fails quickly, so asking again is cheap.
            _ => return,
        };
        self.0.lock().insert(name.to_owned(), Instant::now() + rest);
    }

    fn is_resting(&self, name: &str) -> bool {
        self.0.lock().get(name).is_some_and(|until| Instant::now() < *until)
    }
}

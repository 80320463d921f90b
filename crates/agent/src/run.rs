//! The loop.

use smolpaws_llm::{Error, Material, Request};
use smolpaws_protocol::{Event, Failure, Role, Source};

use crate::condenser::Pressure;
use crate::stuck::{self, Verdict};
use crate::{Agent, Conversation, Steering, View};

/// Why a run ended, if it did not fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// Every message is answered.
    Finished,
    /// The user asked for a pause.
    Paused,
    /// Actions wait for the user. The next run carries them out.
    WaitingForConfirmation,
}

/// How often in a row a request that overflows is shortened and sent again.
const OVERFLOW_TRIES: u32 = 5;
/// How often in a row a model that is cut off may try again. Each try costs a whole reply.
const CUT_OFF_TRIES: u32 = 2;
const CUT_OFF: &str = "Your reply was cut off, so none of it was kept or run. Try again with less \
    at once: fewer calls, and long content in several parts.";
/// How many parts of the history one message may cost when a content filter refuses it.
const FILTER_TRIES: u32 = 2;
const FILTERED: &str = "Your provider's content filter refused this conversation, so its newest \
    part was taken out: a message, or calls of yours that did run, with their results. Do not \
    fetch or do that again. Tell the user that something was refused and left out.";

impl Agent {
    /// Runs until every message is answered. Dropping the future interrupts the run; answer the
    /// calls that it leaves open with [`View::abandon_calls`], or the next run makes them.
    pub async fn run(&self, conversation: &dyn Conversation) -> Result<Stop, Failure> {
        if self.tool_sources.is_empty() {
            return self.take_steps(conversation).await;
        }
        // Boxed, so that a run without sources does not carry room for it.
        Box::pin(async { self.clone().with_sourced_tools().await.take_steps(conversation).await })
            .await
    }

    async fn take_steps(&self, conversation: &dyn Conversation) -> Result<Stop, Failure> {
        let (mut steps, mut overflows, mut seen) = (0, 0, View::default());
        let (mut cut_offs, mut filtered) = (0, 0);
        loop {
            self.make_open_calls(conversation).await;

            let (mut view, steering) = (conversation.view(), self.steering(conversation));
            if !view.awaits_reply() {
                return Ok(Stop::Finished);
            }
            if steering.pause {
                return Ok(Stop::Paused);
            }
            // Each new message brings a fresh allowance.
            if view.has_news_since(&std::mem::replace(&mut seen, view.clone())) {
                (steps, filtered) = (0, 0);
            }
            if steps >= self.max_steps {
                return Err(Failure::step_limit(self.max_steps));
            }
            match self.stuck.and_then(|limits| stuck::judge(&view, limits)) {
                Some(Verdict::Stuck(why)) => return Err(Failure::new(Failure::STUCK, why)),
                Some(Verdict::Nudge(words)) => {
                    conversation.append(vec![nudge(words)]);
                    continue;
                }
                None => {}
            }
            match self.relieve(Pressure::Limits, &view, conversation).await {
                Ok(true) => view = conversation.view(),
                Ok(false) => {}
                // The history may well still fit, and the next step tries again.
                Err(error) => tracing::warn!("Could not condense the history: {error}"),
            }

            match self.step(&view, steering, conversation).await {
                Ok(Next::Go) => (steps, overflows, cut_offs) = (steps + 1, 0, 0),
                Ok(Next::Confirm) => return Ok(Stop::WaitingForConfirmation),
                Err(Error::ContextOverflow(_))
                    if overflows < OVERFLOW_TRIES
                        && self.relieve(Pressure::Overflow, &view, conversation).await? =>
                {
                    overflows += 1;
                }
                Err(Error::Rejected { what, message })
                    if (what != Material::Text || filtered < FILTER_TRIES)
                        && let Some(marker) = view.leave_out(what) =>
                {
                    tracing::warn!("Going on without what was refused. {message}");
                    let note = (what == Material::Text).then(|| nudge(FILTERED));
                    filtered += u32::from(note.is_some());
                    conversation.append([marker].into_iter().chain(note).collect());
                }
                Err(Error::CutOff(_)) if cut_offs < CUT_OFF_TRIES => {
                    cut_offs += 1;
                    conversation.append(vec![nudge(CUT_OFF)]);
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn steering(&self, conversation: &dyn Conversation) -> Steering {
        let mut steering = conversation.steering();
        steering.rate_risk |= self.gate.as_ref().is_some_and(|gate| gate.wants_risk());
        steering
    }

    /// One model call, and its response in the log.
    async fn step(
        &self,
        view: &View,
        steering: Steering,
        conversation: &dyn Conversation,
    ) -> Result<Next, Error> {
        let tools: Vec<_> =
            self.tools.iter().map(|t| t.spec().schema(steering.rate_risk)).collect();
        let on_delta = |delta| conversation.stream(delta);
        let request = Request {
            system: &self.system_text(steering.rate_risk),
            messages: &view.transcript(),
            tools: &tools,
            on_delta: self.stream.then_some(&on_delta),
            ..Request::default()
        };
        let response = self.model.complete(request, conversation).await?;

        let (mut events, next) = self.events_of(response, self.steering(conversation));
        conversation.append_with(Box::new(|now| {
            events.extend(now.overtaken_since(view));
            events
        }));
        Ok(next)
    }
}

/// What follows a response.
pub(crate) enum Next {
    Go,
    Confirm,
}

/// Words from the loop to the model.
pub(crate) fn nudge(words: &str) -> Event {
    Event::message(Source::Environment, Role::User, words)
}

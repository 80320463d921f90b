//! What a provider refused stays in the log, but the model no longer sees it.
//!
//! The marker is an event of the view, so it is saved with it. It covers all that stands before it.
//! Text is different: its marker takes whole events out of the view, so that no summary reads them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smolpaws_llm::Material;
use smolpaws_protocol::{Body, Content, Event, Message, Reasoning, Source, StateUpdate};

use crate::View;
use crate::view::{as_call, is_summary};

const IMAGE_NOTE: &str = "[An image was left out here, because the model's provider refused it.]";

/// The value of a marker.
#[derive(Serialize, Deserialize)]
pub(crate) struct LeftOut {
    what: Material,
    /// The last event of the refused request. What came while it was under way gets its own chance.
    through: String,
    /// For text, the events that go.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    event_ids: Vec<String>,
}

impl View {
    /// The marker that leaves `what` out of this view, unless there is none to leave out.
    pub fn leave_out(&self, what: Material) -> Option<Event> {
        let through = self.events().last()?.id.clone();
        let event_ids = match what {
            Material::Text => self.newest_part()?,
            _ if self.transcript().iter().any(|message| what.is_in(message)) => Vec::new(),
            _ => return None,
        };
        Some(Event::state_update(StateUpdate::LEFT_OUT, LeftOut { what, through, event_ids }))
    }

    /// The unanswered messages, or else the newest calls with their results, or else the newest
    /// exchange. A reply goes with its question, which would otherwise seem to be open.
    fn newest_part(&self) -> Option<Vec<String>> {
        let events = self.events();
        let is_new = |event: &Arc<Event>| event.is_user_message();
        let last = events.iter().rposition(|it| is_new(it) || is_models(it))?;
        let start = match &events[last].body {
            Body::Action(_) => events[..last].iter().rposition(|it| as_call(it).is_none()),
            _ => {
                let question = events.iter().rposition(is_new)?;
                events[..question].iter().rposition(|it| is_models(it))
            }
        };
        let part = events[start.map_or(0, |before| before + 1)..].iter();
        let mut part = part.skip_while(|it| !is_new(it) && !is_models(it)).collect::<Vec<_>>();
        part.retain(|event| !is_summary(event) && LeftOut::of(event).is_none());
        Some(part.into_iter().map(|event| event.id.clone()).collect())
    }
}

fn is_models(event: &Event) -> bool {
    event.source == Source::Agent && matches!(event.body, Body::Message(_) | Body::Action(_))
}

impl LeftOut {
    pub fn of(event: &Event) -> Option<Self> {
        match &event.body {
            Body::StateUpdate(update) if update.key == StateUpdate::LEFT_OUT => {
                Self::deserialize(&update.value).ok()
            }
            _ => None,
        }
    }

    /// Puts its `marker` among a view's `events`, in place of one that covers less.
    pub fn place(&self, marker: Arc<Event>, events: &mut Vec<Arc<Event>>) {
        if self.what == Material::Text {
            return events.retain(|event| !self.event_ids.contains(&event.id));
        }
        let last = events.iter().rposition(|event| event.id == self.through);
        let at = last.map_or(events.len(), |last| last + 1);
        events.insert(at, marker);
        let is_alike = |event: &Arc<Event>| Self::of(event).is_some_and(|it| it.what == self.what);
        if let Some(older) = events[..at].iter().position(is_alike) {
            events.remove(older);
        }
    }

    pub fn strip(&self, message: &mut Message) {
        match self.what {
            Material::Reasoning => message.reasoning = Reasoning::default(),
            Material::Text => {}
            Material::Images => {
                let images = message.content.iter_mut().filter(|part| part.as_text().is_none());
                images.for_each(|image| *image = Content::text(IMAGE_NOTE));
            }
        }
    }
}

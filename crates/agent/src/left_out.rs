//! What a provider refused stays in the log, but the model no longer sees it.
//!
//! The marker is an event of the view, so it is saved with it. It covers all that stands before it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smolpaws_llm::Material;
use smolpaws_protocol::{Body, Content, Event, Message, Reasoning, StateUpdate};

use crate::View;

const IMAGE_NOTE: &str = "[An image was left out here, because the model's provider refused it.]";

/// The value of a marker.
#[derive(Serialize, Deserialize)]
pub(crate) struct LeftOut {
    what: Material,
    /// The last event of the refused request. What came while it was under way gets its own chance.
    through: String,
}

impl View {
    /// The marker that leaves `what` out of this view, unless there is none to leave out.
    pub fn leave_out(&self, what: Material) -> Option<Event> {
        let through = self.events().last()?.id.clone();
        let is_shown = self.transcript().iter().any(|message| what.is_in(message));
        is_shown.then(|| Event::state_update(StateUpdate::LEFT_OUT, LeftOut { what, through }))
    }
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
            Material::Images => {
                let images = message.content.iter_mut().filter(|part| part.as_text().is_none());
                images.for_each(|image| *image = Content::text(IMAGE_NOTE));
            }
        }
    }
}

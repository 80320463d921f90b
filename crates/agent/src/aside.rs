//! Model calls that leave the log alone.

use smolpaws_llm::Request;
use smolpaws_protocol::{Failure, Message, Role, text_of};

use crate::condenser::clip;
use crate::{Agent, Conversation};

const TITLE_CHARS: usize = 50;

impl Agent {
    /// Answers a question about the conversation so far. The agent will not remember it.
    pub async fn ask_aside(
        &self,
        question: &str,
        conversation: &dyn Conversation,
    ) -> Result<String, Failure> {
        // No tools are on offer, and some providers then refuse calls in the history.
        let mut messages: Vec<_> = conversation.view().transcript().iter().map(as_prose).collect();
        let question = format!("A side question. Answer it in words, and do no work: {question}");
        messages.push(Message::new(Role::User, question));
        let request =
            Request { system: &self.system_text(false), messages: &messages, ..Request::default() };
        Ok(self.model.complete(request, conversation).await?.message.text())
    }

    /// A short title for a conversation that opens with `message`: the model's, or else its first words.
    pub async fn title(&self, message: &str, conversation: &dyn Conversation) -> String {
        let system = "Write a title of at most six words for a conversation that opens with the \
            user's message. Answer with the title alone.";
        let messages = &[Message::new(Role::User, clip(message, 2000))];
        let request = Request { system, messages, ..Request::default() };
        let proposed = self.model.complete(request, conversation).await;
        let proposed = proposed.map(|response| response.message.text()).unwrap_or_default();
        let mut lines =
            proposed.lines().chain(message.lines()).map(|line| line.trim().trim_matches('"'));
        lines
            .find(|line| !line.is_empty())
            .unwrap_or("Untitled")
            .chars()
            .take(TITLE_CHARS)
            .collect()
    }
}

fn as_prose(message: &Message) -> Message {
    if message.role == Role::Tool {
        return Message::new(Role::User, format!("[result] {}", text_of(&message.content)));
    }
    let calls =
        message.tool_calls.iter().map(|call| format!("[called] {}({})", call.name, call.arguments));
    let content =
        message.content.iter().cloned().chain(calls.map(smolpaws_protocol::Content::text));
    Message { role: message.role, content: content.collect(), ..Message::default() }
}

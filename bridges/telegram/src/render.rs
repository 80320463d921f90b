//! From Markdown to Telegram messages: text with entities, which needs no escaping.

use serde::{Deserialize, Serialize};
use smolpaws_markdown::{Span, Style, Styled};

use crate::wire::Entity;

/// In UTF-16 units.
const LONGEST_TEXT: usize = 4096;
/// Telegram drops further entities without a word.
const MOST_ENTITIES: usize = 100;

/// One message. The relay stores it as JSON, so a later version must still read this one's.
#[derive(Serialize, Deserialize)]
pub(crate) struct Payload {
    pub text: String,
    pub entities: Vec<Entity>,
}

pub(crate) fn render(markdown: &str) -> Vec<String> {
    let pieces = smolpaws_markdown::parse(markdown).split(fits).into_iter().map(Payload::from);
    pieces.map(|payload| serde_json::json!(payload).to_string()).collect()
}

/// Link targets count too, so that [`Payload::plain`] is always one message as well.
fn fits(piece: &Styled) -> bool {
    let targets = piece.spans.iter().map(|span| match &span.style {
        Style::Link(url) => units(&written_out(url)),
        _ => 0,
    });
    piece.spans.len() <= MOST_ENTITIES
        && units(&piece.text) + targets.sum::<usize>() <= LONGEST_TEXT
}

impl Payload {
    /// The same without entities. Each link's target follows its label.
    pub(crate) fn plain(&self) -> Self {
        let mut text = self.text.clone();
        for entity in self.entities.iter().rev() {
            if let (Some(url), Some(label)) = (&entity.url, entity.range(&self.text))
                && self.text[label.clone()] != *url
            {
                text.insert_str(label.end, &written_out(url));
            }
        }
        Self { text, entities: Vec::new() }
    }
}

impl From<Styled> for Payload {
    fn from(Styled { text, spans }: Styled) -> Self {
        let mut entities = Vec::with_capacity(spans.len());
        let mut link_end = 0;
        for Span { range, style } in spans {
            let (kind, url, language) = match style {
                Style::Bold => ("bold", None, None),
                Style::Italic => ("italic", None, None),
                Style::Strikethrough => ("strikethrough", None, None),
                // Telegram allows no code inside a link, and the link matters more.
                Style::Code if range.start < link_end => continue,
                Style::Code => ("code", None, None),
                Style::CodeBlock { language } => ("pre", None, language),
                Style::Quote => ("blockquote", None, None),
                Style::Link(url) => {
                    link_end = range.end;
                    ("text_link", Some(url), None)
                }
            };
            let (offset, length) = (units(&text[..range.start]), units(&text[range]));
            entities.push(Entity {
                kind: kind.to_owned(),
                offset,
                length,
                url,
                language,
                user: None,
            });
        }
        Self { text, entities }
    }
}

fn written_out(url: &str) -> String {
    format!(" ({url})")
}

fn units(text: &str) -> usize {
    text.encode_utf16().count()
}

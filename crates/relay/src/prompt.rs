//! Messages as the model reads them: who wrote, when, and in reply to what.

use std::fmt::Write;

use jiff::tz::TimeZone;

use crate::Inbound;

const TAGS: [&str; 4] = ["message", "earlier", "quote", "note"];

/// The addressed `message`, after the unaddressed ones that go along with it.
pub fn render(earlier: &[Inbound], left_out: i64, message: &Inbound, zone: &TimeZone) -> String {
    let mut text = String::new();
    if !earlier.is_empty() {
        text += "<earlier>\nThese were not addressed to you.";
        if left_out > 0 {
            let _ = write!(text, " {left_out} older ones are left out.");
        }
        for message in earlier {
            text.push('\n');
            push_message(&mut text, message, zone);
        }
        text += "\n</earlier>\n";
    }
    push_message(&mut text, message, zone);
    text
}

fn push_message(text: &mut String, message: &Inbound, zone: &TimeZone) {
    let (name, id) = (attribute(&message.sender.name), attribute(&message.sender.id));
    let time = message.sent_at.to_zoned_datetime(zone.clone()).strftime("%a %Y-%m-%d %H:%M %:z");
    let _ = write!(text, r#"<message sender="{name}" id="{id}" time="{time}">"#);
    if let Some(quote) = &message.quote {
        let author = attribute(quote.author.as_deref().unwrap_or("unknown"));
        let words =
            quote.text.as_deref().map_or("(the quoted message is not available)".to_owned(), inert);
        let _ = write!(text, r#"<quote author="{author}">{words}</quote>"#);
    }
    for note in &message.notes {
        let _ = write!(text, "<note>{}</note>", inert(note));
    }
    let _ = write!(text, "{}</message>", inert(&message.text));
}

fn attribute(text: &str) -> String {
    text.replace('"', "&quot;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace(char::is_control, " ")
}

/// Escapes only what could pass for one of our tags, so that code such as `a < b && c` stays exact.
pub fn inert(text: &str) -> String {
    let mut pieces = text.split('<');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| {
        let name = piece.trim_start_matches(|c: char| !c.is_alphanumeric());
        let ours =
            |tag: &&str| name.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag));
        text + if TAGS.iter().any(ours) { "&lt;" } else { "<" } + piece
    })
}

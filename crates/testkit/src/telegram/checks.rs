//! What Telegram finds in a text, and what it objects to.

use serde_json::{Value, json};

const STYLES: [&str; 9] = [
    "bold",
    "italic",
    "underline",
    "strikethrough",
    "spoiler",
    "code",
    "pre",
    "blockquote",
    "text_link",
];

/// The mentions and commands in a person's text.
pub(super) fn find_entities(text: &str) -> Vec<Value> {
    let in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut entities = Vec::new();
    for (at, sign) in text.match_indices(['@', '/']) {
        let (before, after) = (&text[..at], &text[at + 1..]);
        let is_command = sign == "/";
        let rest = after.trim_start_matches(|c| in_name(c) || (is_command && c == '@'));
        let in_word = before.ends_with(|c: char| c.is_alphanumeric() || c == '_' || c == '/');
        let in_path = is_command && rest.starts_with('/');
        if rest.len() < after.len() && !in_word && !in_path {
            entities.push(json!({
                "type": if is_command { "bot_command" } else { "mention" },
                "offset": before.encode_utf16().count(),
                "length": 1 + after.len() - rest.len(),
            }));
        }
    }
    entities
}

/// Why Telegram would not take this message.
pub(super) fn check_message(text: &str, entities: &[Value]) -> Result<(), String> {
    let units: Vec<u16> = text.encode_utf16().collect();
    if text.chars().all(|c| c.is_whitespace() || ('\u{200b}'..='\u{200f}').contains(&c)) {
        return Err("message text is empty".to_owned());
    }
    if units.len() > 4096 {
        return Err("message is too long".to_owned());
    }
    entities.iter().try_for_each(|entity| check_entity(entity, &units))
}

fn check_entity(entity: &Value, units: &[u16]) -> Result<(), String> {
    let number = |field: &str| entity[field].as_u64().and_then(|it| usize::try_from(it).ok());
    let (Some(offset), Some(length)) = (number("offset"), number("length")) else {
        return Err("can't parse MessageEntity: no offset or length".to_owned());
    };
    if !STYLES.iter().any(|&style| entity["type"] == style) {
        return Err("can't parse MessageEntity: Unsupported type specified".to_owned());
    }
    let Some(covered) = units.get(offset..offset.saturating_add(length)) else {
        return Err(format!(
            "entity beginning at UTF-16 offset {offset} ends after the end of the text"
        ));
    };
    if String::from_utf16(covered).is_err() {
        return Err("entity begins or ends in a middle of a UTF-16 symbol".to_owned());
    }
    let url = entity["url"].as_str().unwrap_or_default();
    if entity["type"] == "text_link" && !is_web_address(url) {
        return Err(format!("entity URL '{url}' is invalid: Wrong HTTP URL"));
    }
    Ok(())
}

fn is_web_address(url: &str) -> bool {
    let rest = url.strip_prefix("https://").or(url.strip_prefix("http://")).unwrap_or(url);
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let (host, port) = authority.split_once(':').unwrap_or((authority, "80"));
    let in_host = |c: char| c.is_alphanumeric() || matches!(c, '.' | '-' | '_');
    host.contains('.') && host.chars().all(in_host) && port.parse::<u16>().is_ok()
}

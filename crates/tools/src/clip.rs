//! Fitting long text into an observation.

use smolpaws_agent::Secrets;

const MARK: &str = "\n<response clipped>\n";

/// `text` with its secrets masked, then cut in the middle to at most `limit` characters.
pub fn clip(mut text: String, limit: usize, secrets: &Secrets) -> String {
    secrets.mask(&mut text);
    if text.chars().nth(limit).is_some() {
        let half = (limit - MARK.len()) / 2;
        let head = text.char_indices().nth(half).map_or(0, |(at, _)| at);
        let tail = text.char_indices().nth_back(half - 1).map_or(head, |(at, _)| at);
        text.replace_range(head..tail, MARK);
        text.shrink_to_fit();
    }
    text
}

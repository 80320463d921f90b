//! The editor's work on text, without any I/O.

use std::ops::Range;

use smolpaws_agent::Secrets;

/// Lines shown on each side of an edit.
const CONTEXT: usize = 4;

/// A text after an edit.
pub(super) struct Edited {
    pub text: String,
    /// The bytes that are new.
    changed: Range<usize>,
}

impl Edited {
    fn new(old: &str, replaced: Range<usize>, new: &str) -> Self {
        let text = [&old[..replaced.start], new, &old[replaced.end..]].concat();
        Self { text, changed: replaced.start..replaced.start + new.len() }
    }

    /// The numbered lines around the change.
    pub fn excerpt(&self, secrets: &Secrets) -> String {
        let first = line_at(&self.text, self.changed.start).saturating_sub(CONTEXT).max(1);
        numbered(&self.text, first, line_at(&self.text, self.changed.end) + CONTEXT, secrets)
    }
}

pub(super) fn view(text: &str, range: Option<&[i64]>, secrets: &Secrets) -> Result<String, String> {
    let count = text.lines().count();
    match *range.unwrap_or_default() {
        _ if count == 0 => Ok("The file is empty.".to_owned()),
        [] => Ok(numbered(text, 1, count, secrets)),
        [first, last] if (1..=count as i64).contains(&first) && (last == -1 || last >= first) => {
            Ok(numbered(text, first as usize, usize::try_from(last).unwrap_or(count), secrets))
        }
        _ => Err(format!("`view_range` must be a first and a last line, within 1 to {count}.")),
    }
}

pub(super) fn replace(text: &str, old: &str, new: &str) -> Result<Edited, String> {
    if old.is_empty() || old == new {
        return Err("`old_str` must not be empty, and must differ from `new_str`.".to_owned());
    }
    let old = if text.contains(old) { old.to_owned() } else { with_line_ends_of(text, old) };
    let Some(first) = text.find(&old) else {
        return Err("`old_str` is not in the file. View it, and copy the text exactly.".to_owned());
    };
    // From the other end, so that overlapping occurrences count.
    if let Some(last) = text.rfind(&old).filter(|last| *last != first) {
        let (first, last) = (line_at(text, first), line_at(text, last));
        return Err(format!(
            "`old_str` occurs more than once, first in line {first} and last in line {last}. \
             Include more of the text around it."
        ));
    }
    // A line end is replaced whole.
    let parts_line_end = uses_crlf(text) && old.starts_with('\n') && text[..first].ends_with('\r');
    let start = first - usize::from(parts_line_end);
    Ok(Edited::new(text, start..first + old.len(), &with_line_ends_of(text, new)))
}

pub(super) fn insert(text: &str, after_line: usize, new: &str) -> Result<Edited, String> {
    let count = text.lines().count();
    if after_line > count {
        return Err(format!("`insert_line` must be within 0 to {count}."));
    }
    let at = text.split_inclusive('\n').take(after_line).map(str::len).sum();
    let start = if at == 0 || text[..at].ends_with('\n') { "" } else { "\n" };
    let end = if new.ends_with('\n') { "" } else { "\n" };
    Ok(Edited::new(text, at..at, &with_line_ends_of(text, &[start, new, end].concat())))
}

/// Models write `\n`, whatever the file uses.
fn with_line_ends_of(text: &str, new: &str) -> String {
    if uses_crlf(text) { new.replace("\r\n", "\n").replace('\n', "\r\n") } else { new.to_owned() }
}

fn uses_crlf(text: &str) -> bool {
    text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r'))
}

fn line_at(text: &str, offset: usize) -> usize {
    text[..offset].matches('\n').count() + 1
}

fn numbered(text: &str, first: usize, last: usize, secrets: &Secrets) -> String {
    // A secret of several lines could not be found once it is numbered or cut.
    let mut text = text.to_owned();
    secrets.mask_by_line(&mut text);
    let lines = (1..=last).zip(text.lines()).skip(first - 1);
    lines.map(|(number, line)| format!("{number:6}\t{line}\n")).collect()
}

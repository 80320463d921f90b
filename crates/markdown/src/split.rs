//! Cutting a [`Styled`] into pieces that each fit one message.

use unicode_segmentation::UnicodeSegmentation;

use crate::{Span, Styled};

/// The first length that is tried, in bytes. Most replies are shorter, and are measured once.
const FIRST_TRY: usize = 1024;

impl Styled {
    /// Cuts the text into pieces for which `fits` holds: at a paragraph if one ends late enough,
    /// else at a line, a word or a grapheme. A span that is cut goes on in the next piece.
    ///
    /// Only blank space at the cuts is dropped, and no piece is blank. `fits` measures a piece as
    /// the platform would, marks included. It has to accept a single character.
    pub fn split(&self, fits: impl Fn(&Styled) -> bool) -> Vec<Styled> {
        let mut rest = Rest { text: &self.text, start: 0, open: Vec::new(), ahead: &self.spans };
        let mut pieces = Vec::new();
        while let Some(least) = rest.skip_blank(&fits) {
            let most = rest.furthest_end(least, &fits);
            let mut end = most;
            if most < self.text.len() {
                end = rest.natural_end(least, most);
                // Less text can measure more, as when a cut adds a closing fence.
                if !fits(&rest.piece(end)) {
                    end = most;
                }
            }
            let piece = rest.piece(end);
            if !piece.text.chars().all(is_invisible) {
                pieces.push(piece);
            }
            rest.advance(end);
        }
        pieces
    }
}

/// What is still to be cut. Offsets count from the start of the whole text.
struct Rest<'a> {
    text: &'a str,
    start: usize,
    /// Spans that began before `start` and reach past it.
    open: Vec<&'a Span>,
    /// Spans that begin at `start` or later.
    ahead: &'a [Span],
}

impl Rest<'_> {
    /// Moves to the next content, keeping its indent if that fits. Answers where its first
    /// character ends, or `None` if nothing is left.
    fn skip_blank(&mut self, fits: impl Fn(&Styled) -> bool) -> Option<usize> {
        let first = self.start + self.text[self.start..].find(|c: char| !c.is_whitespace())?;
        let least = self.text.ceil_char_boundary(first + 1);
        match self.text[self.start..first].rfind('\n') {
            Some(newline) => self.advance(self.start + newline + 1),
            None if self.start > 0 => self.advance(first),
            None => {}
        }
        if self.start < first && !fits(&self.piece(least)) {
            self.advance(first);
        }
        Some(least)
    }

    /// Doubles, then bisects, so that the cost depends on the piece and not on the rest.
    fn furthest_end(&self, least: usize, fits: impl Fn(&Styled) -> bool) -> usize {
        let (mut good, mut step) = (least, FIRST_TRY);
        let mut bad = loop {
            let end = self.text.ceil_char_boundary(good + step);
            if !fits(&self.piece(end)) {
                break end;
            }
            if end == self.text.len() {
                return end;
            }
            (good, step) = (end, step * 2);
        };
        loop {
            let half = self.text.floor_char_boundary(good.midpoint(bad));
            let end = half.max(self.text.ceil_char_boundary(good + 1));
            if end >= bad {
                return good;
            }
            if fits(&self.piece(end)) { good = end } else { bad = end }
        }
    }

    /// The best place to cut from `least` to `most`, which is short of the text's end.
    fn natural_end(&self, least: usize, most: usize) -> usize {
        // The character after `most` tells whether a grapheme ends there.
        let window = &self.text[self.start..self.text.ceil_char_boundary(most + 1)];
        let usable = |at: usize| Some(self.start + at).filter(|&end| end >= least);
        let paragraph = window.rfind("\n\n").filter(|&at| at >= window.len() / 2);
        paragraph
            .and_then(usable)
            .or_else(|| usable(window.rfind('\n')?))
            .or_else(|| usable(window.rfind([' ', '\t'])?))
            .or_else(|| usable(window.grapheme_indices(true).next_back()?.0))
            .unwrap_or(most)
    }

    fn piece(&self, end: usize) -> Styled {
        let text = self.text[self.start..end].trim_end();
        let end = self.start + text.len();
        let begun = self.ahead.iter().take_while(|span| span.range.start < end);
        let spans = self.open.iter().copied().chain(begun).map(|span| Span {
            range: span.range.start.saturating_sub(self.start)
                ..span.range.end.min(end) - self.start,
            style: span.style.clone(),
        });
        Styled { text: text.to_owned(), spans: spans.collect() }
    }

    fn advance(&mut self, to: usize) {
        let (begun, ahead) =
            self.ahead.split_at(self.ahead.partition_point(|span| span.range.start < to));
        self.open.extend(begun);
        self.open.retain(|span| span.range.end > to);
        (self.start, self.ahead) = (to, ahead);
    }
}

/// Platforms refuse a message of nothing but these as empty.
fn is_invisible(c: char) -> bool {
    c.is_whitespace()
        || c.is_control()
        || matches!(c, '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}' | '\u{2800}' | '\u{feff}')
}

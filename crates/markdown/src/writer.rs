//! Builds a [`Styled`]: keeps its spans well formed, and writes line breaks only between content.

use std::mem::{discriminant, take};

use crate::{Span, Style, Styled};

/// Deeper lists are indented no further, so that output stays in proportion to input.
const DEEPEST_INDENT: usize = 8;
const INDENT: &str = "   ";

#[derive(Default)]
pub(crate) struct Writer {
    styled: Styled,
    /// Indices of the spans that have not ended, outermost first.
    open: Vec<usize>,
    /// Line breaks owed before the next content.
    breaks: usize,
    /// How many list items enclose the next line.
    pub(crate) depth: usize,
}

impl Writer {
    pub(crate) fn write(&mut self, text: &str) {
        self.start_content();
        self.styled.text.push_str(text);
    }

    /// Writes the line breaks and indent that are owed.
    pub(crate) fn start_content(&mut self) {
        self.start_line(self.depth);
    }

    /// Puts the next content `count` lines down, unless more is owed already.
    pub(crate) fn break_lines(&mut self, count: usize) {
        self.breaks = self.breaks.max(count);
    }

    /// Starts a span, unless one of its kind is open. Only a started span is to be closed.
    pub(crate) fn open(&mut self, style: Style) -> bool {
        let kind = discriminant(&style);
        if self.open.iter().any(|&index| discriminant(&self.styled.spans[index].style) == kind) {
            return false;
        }
        let is_block = matches!(style, Style::CodeBlock { .. } | Style::Quote);
        self.start_line(if is_block { 0 } else { self.depth });
        self.open.push(self.styled.spans.len());
        self.styled.spans.push(Span { range: self.len()..self.len(), style });
        true
    }

    /// Ends the innermost span.
    pub(crate) fn close(&mut self) {
        if let Some(index) = self.open.pop() {
            self.styled.spans[index].range.end = self.len();
        }
    }

    pub(crate) fn write_styled(&mut self, text: &str, style: Style) {
        let opened = self.open(style);
        self.write(text);
        if opened {
            self.close();
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.styled.text.len()
    }

    /// What has been written since the text was `start` long.
    pub(crate) fn since(&self, start: usize) -> &str {
        &self.styled.text[start..]
    }

    pub(crate) fn finish(mut self) -> Styled {
        let end = self.styled.text.trim_end().len();
        self.styled.text.truncate(end);
        self.styled.spans.retain_mut(|span| {
            span.range.end = span.range.end.min(end);
            !span.range.is_empty()
        });
        self.styled
    }

    fn start_line(&mut self, depth: usize) {
        let (breaks, text) = (take(&mut self.breaks), &mut self.styled.text);
        if breaks > 0 && !text.is_empty() {
            let written = text.bytes().rev().take(breaks).take_while(|&byte| byte == b'\n').count();
            text.extend(std::iter::repeat_n('\n', breaks - written));
            text.extend(std::iter::repeat_n(INDENT, depth.min(DEEPEST_INDENT)));
        }
    }
}

#![cfg(test)]

mod parse;
mod properties;
mod split;

use smolpaws_markdown::{Span, Style, Styled};

/// A piece as a platform with marks would write it: one mark at each end of each span.
fn marked(styled: &Styled) -> String {
    fn write(text: &str, mut at: usize, end: usize, spans: &mut &[Span], out: &mut String) {
        while let Some(span) = spans.first().filter(|span| span.range.start < end) {
            *spans = &spans[1..];
            let (open, close) = match &span.style {
                Style::Bold => ("<b>".to_owned(), "</b>"),
                Style::Italic => ("<i>".to_owned(), "</i>"),
                Style::Strikethrough => ("<s>".to_owned(), "</s>"),
                Style::Code => ("<c>".to_owned(), "</c>"),
                Style::Quote => ("<q>".to_owned(), "</q>"),
                Style::Link(url) => (format!("<a {url}>"), "</a>"),
                Style::CodeBlock { language: None } => ("<pre>".to_owned(), "</pre>"),
                Style::CodeBlock { language: Some(name) } => (format!("<pre {name}>"), "</pre>"),
            };
            *out += &text[at..span.range.start];
            *out += &open;
            write(text, span.range.start, span.range.end, spans, out);
            *out += close;
            at = span.range.end;
        }
        *out += &text[at..end];
    }
    let mut out = String::new();
    write(&styled.text, 0, styled.text.len(), &mut &styled.spans[..], &mut out);
    out
}

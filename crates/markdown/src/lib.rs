//! Markdown parsed once into text with style spans, then split to a platform's limit.
//!
//! ```
//! let reply = smolpaws_markdown::parse("**One** two.\n\nThree four.");
//! let pieces = reply.split(|piece| piece.text.len() <= 12);
//! assert_eq!(pieces[0].text, "One two.");
//! assert_eq!(pieces[0].spans[0].range, 0..3);
//! assert_eq!(pieces[1].text, "Three four.");
//! ```

mod parse;
mod split;
mod table;
mod writer;

use std::ops::Range;

pub use parse::parse;

/// What a reader sees: text without markup, and the styles that lie over it.
///
/// Lists, rules and tables are already laid out in the text, and a heading is a bold line.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Styled {
    pub text: String,
    /// Ordered by start, outer first. They nest like brackets, none is empty, none lies inside
    /// another of its kind, and code holds no other. So a platform that wants marked-up text gets
    /// balanced marks by writing one at each end of each span.
    pub spans: Vec<Span>,
}

/// A style over part of a text.
#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    /// In bytes, on character boundaries.
    pub range: Range<usize>,
    pub style: Style,
}

/// The styles that chat platforms have in common.
#[derive(Clone, Debug, PartialEq)]
pub enum Style {
    Bold,
    Italic,
    Strikethrough,
    Code,
    CodeBlock {
        language: Option<String>,
    },
    Quote,
    /// A web address of at most 1,000 bytes. Any other target is written out in the text.
    Link(String),
}

//! From Markdown to [`Styled`]. Where CommonMark would swallow what someone wrote, it stays text.

use std::mem::{replace, take};
use std::ops::Range;

use pulldown_cmark::{Alignment, CodeBlockKind, CowStr, Event, Options, Parser, Tag, TagEnd};

use crate::writer::Writer;
use crate::{Style, Styled, table};

// A span's target or language is repeated in each piece, so it must leave room for text.
const LONGEST_TARGET: usize = 1000;
const LONGEST_LANGUAGE: usize = 32;

/// Parses Markdown with tables, strikethrough and task lists. Any text is valid.
pub fn parse(source: &str) -> Styled {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut reader = Reader { source, ..Reader::default() };
    for (event, range) in Parser::new_ext(source, options).into_offset_iter() {
        reader.event(event, range);
    }
    reader.keep_definitions(source.len());
    let styled = reader.out.finish();
    if styled.text.is_empty() {
        // All markup, such as a lone `#`: then the marks are the message.
        return Styled { text: source.trim().to_owned(), spans: Vec::new() };
    }
    styled
}

#[derive(Default)]
struct Reader<'a> {
    source: &'a str,
    out: Writer,
    /// What to do at the end of each open tag.
    endings: Vec<Ending<'a>>,
    /// How far the source is accounted for.
    read: usize,
    /// The length of the text after the newest list marker, whose line the next block shares.
    marker_end: Option<usize>,
    /// Where in the source the newest opening marks that stayed text end.
    marks_end: Option<usize>,
    /// The content of the open code or HTML block.
    verbatim: Option<String>,
    /// The rows of the open table, and where in the source its newest cell ends.
    rows: Vec<Vec<String>>,
    cell_end: usize,
}

enum Ending<'a> {
    Nothing,
    Span,
    Marks(&'a str),
    /// Its label starts at `label` in the text. If it is no span, its target is written out.
    Link {
        target: CowStr<'a>,
        label: usize,
        is_span: bool,
    },
    List {
        ordered: bool,
    },
    Item,
    /// Holds what follows the opening fence.
    CodeBlock(CowStr<'a>),
    HtmlBlock,
    Table(Vec<Alignment>),
    Row,
    /// Holds the real writer while a cell is written to one of its own.
    Cell(Box<Writer>),
}

impl<'a> Reader<'a> {
    fn event(&mut self, event: Event<'a>, range: Range<usize>) {
        self.keep_definitions(if matches!(event, Event::End(_)) { range.end } else { range.start });
        if !matches!(event, Event::Start(Tag::List(_) | Tag::Item | Tag::BlockQuote(_))) {
            self.read = self.read.max(range.end);
        }
        match event {
            Event::Start(tag) => {
                if is_block(tag.to_end()) {
                    self.start_block(range.start);
                }
                let ending = self.start(tag, range);
                self.endings.push(ending);
            }
            Event::End(tag) => {
                self.end(range);
                if is_block(tag) {
                    self.marker_end = None;
                    self.out.break_lines(1);
                }
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                match &mut self.verbatim {
                    Some(block) => block.push_str(&text),
                    None => self.out.write(&text),
                }
            }
            Event::Code(code) => self.out.write_styled(&code, Style::Code),
            Event::SoftBreak | Event::HardBreak => self.out.break_lines(1),
            Event::Rule => self.write_block("———", range.start),
            Event::TaskListMarker(done) => {
                self.out.write(if done { "☑ " } else { "☐ " });
                self.marker_end = Some(self.out.len());
            }
            // Their options are off.
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {}
        }
    }

    fn start(&mut self, tag: Tag<'a>, range: Range<usize>) -> Ending<'a> {
        match tag {
            Tag::Heading { .. } => self.span(Style::Bold),
            Tag::BlockQuote(_) => self.span(Style::Quote),
            Tag::Emphasis => self.emphasis(Style::Italic, 1, range),
            Tag::Strong => self.emphasis(Style::Bold, 2, range),
            Tag::Strikethrough => {
                let doubled = self.source[range.start..].starts_with("~~");
                self.emphasis(Style::Strikethrough, 1 + usize::from(doubled), range)
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => self.link(dest_url),
            Tag::List(first) => Ending::List { ordered: first.is_some() },
            Tag::Item => self.item(range),
            Tag::CodeBlock(kind) => {
                self.verbatim = Some(String::new());
                Ending::CodeBlock(match kind {
                    CodeBlockKind::Fenced(info) => info,
                    CodeBlockKind::Indented => "".into(),
                })
            }
            Tag::HtmlBlock => {
                self.verbatim = Some(String::new());
                Ending::HtmlBlock
            }
            Tag::Table(alignments) => Ending::Table(alignments),
            Tag::TableHead | Tag::TableRow => {
                self.rows.push(Vec::new());
                Ending::Row
            }
            Tag::TableCell => Ending::Cell(Box::new(take(&mut self.out))),
            _ => Ending::Nothing,
        }
    }

    fn end(&mut self, range: Range<usize>) {
        match self.endings.pop() {
            None | Some(Ending::Nothing | Ending::List { .. }) => {}
            Some(Ending::Span) => self.out.close(),
            Some(Ending::Marks(marks)) => self.out.write(marks),
            Some(Ending::Link { target, label, is_span }) => {
                if self.out.since(label).is_empty() {
                    self.out.write(&target);
                }
                if is_span {
                    self.out.close();
                } else if !target.is_empty() && self.out.since(label) != &*target {
                    self.out.write(&format!(" ({target})"));
                }
            }
            Some(Ending::Item) => self.out.depth -= 1,
            Some(Ending::CodeBlock(info)) => {
                let code = self.verbatim.take().unwrap_or_default();
                let language = language(&info).filter(|_| !code.trim().is_empty());
                if language.is_none() && !info.is_empty() {
                    // Words on the fence's line, which would otherwise vanish.
                    self.out.write(&info);
                }
                self.code_block(&code, language);
            }
            Some(Ending::HtmlBlock) => {
                self.out.write(self.verbatim.take().unwrap_or_default().trim_end());
            }
            Some(Ending::Table(alignments)) => {
                let lines = table::lay_out(&take(&mut self.rows), &alignments);
                self.code_block(&lines, None);
            }
            Some(Ending::Row) => {
                // The parser drops cells beyond the header's, which one stray `|` brings about.
                let rest = self.source.get(self.cell_end..range.end).unwrap_or_default();
                self.add_cell(rest.trim().trim_matches('|').trim().to_owned());
            }
            Some(Ending::Cell(out)) => {
                let cell = replace(&mut self.out, *out).finish();
                self.cell_end = range.end;
                self.add_cell(cell.text);
            }
        }
    }

    fn span(&mut self, style: Style) -> Ending<'a> {
        if self.out.open(style) { Ending::Span } else { Ending::Nothing }
    }

    /// Emphasis between marks that are `width` long, unless they are not meant as marks.
    fn emphasis(&mut self, style: Style, width: usize, range: Range<usize>) -> Ending<'a> {
        let (before, after) = (&self.source[..range.start], &self.source[range.end..]);
        let marks = &self.source[range.start..range.start + width];
        let inner = &self.source[range.start + width..range.end - width];
        let arithmetic = before.ends_with(|c: char| c.is_ascii_alphanumeric() || c == ')');
        let glob = inner.ends_with('/') && after.starts_with(['.', '/', '*']);
        let dunder = marks == "__"
            && !inner.starts_with('_')
            && inner.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if arithmetic || glob || dunder || marks == "~" || self.marks_end == Some(range.start) {
            self.out.write(marks);
            self.marks_end = Some(range.start + width);
            return Ending::Marks(marks);
        }
        self.span(style)
    }

    fn link(&mut self, target: CowStr<'a>) -> Ending<'a> {
        self.out.start_content();
        let in_table = !self.rows.is_empty();
        let is_span =
            !in_table && is_web_address(&target) && self.out.open(Style::Link(target.to_string()));
        Ending::Link { target, label: self.out.len(), is_span }
    }

    fn item(&mut self, range: Range<usize>) -> Ending<'a> {
        if let Some(Ending::List { ordered: true }) = self.endings.last() {
            // The number as written: counting afresh would falsify a countdown or a list of years.
            let item = self.source[range].trim_start_matches(|c: char| !c.is_ascii_digit());
            self.out.write(item.split_inclusive(['.', ')']).next().unwrap_or_default());
        } else {
            self.out.write("•");
        }
        self.out.write(" ");
        self.out.depth += 1;
        self.marker_end = Some(self.out.len());
        Ending::Item
    }

    fn code_block(&mut self, code: &str, language: Option<String>) {
        self.out.break_lines(1);
        self.out.write_styled(code.trim_end(), Style::CodeBlock { language });
    }

    fn add_cell(&mut self, cell: String) {
        if let Some(row) = self.rows.last_mut() {
            row.push(cell);
        }
    }

    /// Starts a new line, after a blank one if the source has one before `at`.
    fn start_block(&mut self, at: usize) {
        /// Bounded, or deep quotes would take quadratic time.
        const LOOK_BACK: usize = 128;
        if self.marker_end != Some(self.out.len()) {
            let before = self.source.as_bytes()[..at].iter().rev().take(LOOK_BACK);
            let gap = before.take_while(|&&byte| byte.is_ascii_whitespace() || byte == b'>');
            self.out.break_lines(gap.filter(|&&byte| byte == b'\n').count().clamp(1, 2));
        }
    }

    fn write_block(&mut self, text: &str, at: usize) {
        self.start_block(at);
        self.out.write(text);
        self.out.break_lines(1);
    }

    /// The parser passes over lines like `[error]: timeout`, taking them for link definitions.
    fn keep_definitions(&mut self, until: usize) {
        let Some(skipped) = self.source.get(self.read..until) else { return };
        if let Some(start) = skipped.find('[').filter(|_| skipped.contains("]:")) {
            self.write_block(skipped[start..].trim_end(), self.read + start);
        }
        self.read = until;
    }
}

fn is_block(tag: TagEnd) -> bool {
    use TagEnd::{BlockQuote, CodeBlock, Heading, HtmlBlock, Item, Paragraph, Table};
    matches!(tag, Paragraph | Heading(_) | BlockQuote(_) | CodeBlock | HtmlBlock | Item | Table)
}

/// The name in `rust` or `rust,ignore`.
fn language(info: &str) -> Option<String> {
    let in_name = |c: char| c.is_ascii_alphanumeric() || "+#-_,".contains(c);
    let name = info.split(',').next().filter(|name| !name.is_empty())?;
    (info.len() <= LONGEST_LANGUAGE && info.chars().all(in_name)).then(|| name.to_owned())
}

/// Platforms link neither paths nor hosts such as `localhost`.
fn is_web_address(target: &str) -> bool {
    let rest = target.strip_prefix("https://").or_else(|| target.strip_prefix("http://"));
    let host = rest.and_then(|rest| rest.split(['/', '?', '#']).next());
    target.len() <= LONGEST_TARGET && host.is_some_and(|host| host.contains('.'))
}

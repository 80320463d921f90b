use std::cell::Cell;
use std::mem::discriminant;

use smolpaws_markdown::{Span, Style, Styled, parse};

use crate::marked;

/// `Z` stands only where a reader should see it, so counting it shows whether words were lost.
const PARTS: &[&str] = &[
    "Z",
    "wordZ",
    " Z ",
    " ",
    " ",
    "\n",
    "\n",
    "\n\n",
    "\r\n",
    "\t",
    "    ",
    "*",
    "**",
    "_",
    "__",
    "~",
    "~~",
    "`",
    "\n```\n",
    "\n```rs\n",
    "\n# ",
    "\n> ",
    "\n- ",
    "\n  - ",
    "\n1. ",
    "\n- [x] ",
    "\n---\n",
    "|",
    "\n|a|b|\n|-|-|\n",
    "[",
    "]",
    "[Z](http://a.b)",
    "![Z](c)",
    "\n\n[key]: Z\n",
    "<T>",
    "\n<div>",
    "\\",
    "&amp;",
    "é",
    "e\u{301}",
    "猫",
    "😀",
    "👨‍👩‍👧",
    "🇷🇴",
];

fn random_markdown(rng: &mut fastrand::Rng) -> String {
    (0..rng.usize(..60)).map(|_| PARTS[rng.usize(..PARTS.len())]).collect()
}

fn assert_well_formed(styled: &Styled, source: &str) {
    let mut open: Vec<&Span> = Vec::new();
    let mut start = 0;
    for span in &styled.spans {
        assert!(styled.text.get(span.range.clone()).is_some_and(|it| !it.is_empty()), "{source:?}");
        assert!(start <= span.range.start, "{source:?}");
        start = span.range.start;
        open.retain(|outer| outer.range.end > start);
        for outer in &open {
            assert!(span.range.end <= outer.range.end, "{source:?}");
            assert_ne!(discriminant(&span.style), discriminant(&outer.style), "{source:?}");
            assert!(!matches!(outer.style, Style::Code | Style::CodeBlock { .. }), "{source:?}");
        }
        open.push(span);
    }
}

/// Each character that shows, with the styles over it.
fn visible(styled: &Styled) -> Vec<(char, Vec<&Style>)> {
    let shown = styled.text.char_indices().filter(|&(_, c)| !c.is_whitespace());
    let over = |at| styled.spans.iter().filter(move |span| span.range.contains(&at));
    shown.map(|(at, c)| (c, over(at).map(|span| &span.style).collect())).collect()
}

#[test]
fn parsing_gives_well_formed_spans_and_loses_no_word() {
    for seed in 0..10_000 {
        let source = random_markdown(&mut fastrand::Rng::with_seed(seed));
        let styled = parse(&source);
        assert_well_formed(&styled, &source);
        assert_eq!(marked(&styled).matches('Z').count(), source.matches('Z').count(), "{source:?}");
    }
}

#[test]
fn pieces_fit_and_together_are_the_whole() {
    for seed in 0..2000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let source = random_markdown(&mut rng);
        let (whole, limit) = (parse(&source), rng.usize(70..130));
        let fits = |piece: &Styled| match seed % 2 {
            0 => marked(piece).len() <= limit,
            _ => piece.text.encode_utf16().count() <= limit - 60,
        };
        let pieces = whole.split(fits);
        for piece in &pieces {
            assert!(fits(piece) && !piece.text.trim().is_empty(), "{source:?}");
            assert_well_formed(piece, &source);
        }
        let together: Vec<_> = pieces.iter().flat_map(visible).collect();
        assert_eq!(together, visible(&whole), "{source:?}");
    }
}

/// Counts work instead of timing it. A quadratic parse of these would not end at all.
#[test]
fn huge_and_deeply_nested_input_costs_in_proportion() {
    const SIZE: usize = 1 << 20;
    let fill = |part: &str| part.repeat(SIZE / part.len());
    let nest = |open: &str, close: &str| open.repeat(50_000) + "x" + &close.repeat(50_000);
    let sources = [
        fill("x"),
        fill("["),
        fill("*a_ "),
        fill("[a]("),
        fill("<a "),
        fill("[a]: b\n"),
        fill("Some **bold** words.\n\n"),
        format!("e{}", fill("\u{301}")),
        fill("🇷🇴"),
        format!("```\na\n{}b", fill(" ")),
        format!("|{}|b|\n|-|-|\n{}", fill("a"), "|c|d|\n".repeat(10_000)),
        format!("[{}](https://a.b/{})", fill("x "), fill("y")),
        nest(">", ""),
        nest("- ", ""),
        nest("> 1. ", ""),
        nest("*a _b ", " b_ a*"),
        nest("**", "**"),
        nest("![", "](a)"),
    ];
    for source in sources {
        let (styled, measured) = (parse(&source), Cell::new(0));
        let pieces = styled.split(|piece| {
            measured.set(measured.get() + piece.text.len());
            piece.text.len() <= 4096
        });
        let name = &source[..source.floor_char_boundary(12)];
        assert!(!pieces.is_empty() && styled.text.len() <= 2 * source.len(), "{name:?}");
        assert!(measured.get() <= 40 * source.len(), "{name:?} measured {}", measured.get());
    }
}

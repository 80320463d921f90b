use smolpaws_markdown::parse;

use crate::marked;

fn split(source: &str, limit: usize) -> Vec<String> {
    parse(source).split(|piece| piece.text.chars().count() <= limit).iter().map(marked).collect()
}

#[test]
fn cuts_at_paragraph_then_line_then_word_then_grapheme() {
    assert_eq!(split("one two\n\nab\ncd ef", 13), ["one two", "ab\ncd ef"]);
    assert_eq!(split("one two\nab cd ef", 13), ["one two", "ab cd ef"]);
    assert_eq!(split("one two three four", 13), ["one two three", "four"]);
    assert_eq!(split("abc👨‍👩‍👧🇷🇴🇫🇷e\u{301}", 5), ["abc", "👨‍👩‍👧", "🇷🇴🇫🇷", "e\u{301}"]);
}

#[test]
fn a_grapheme_longer_than_a_message_is_cut_between_characters() {
    assert_eq!(split("e\u{301}\u{301}\u{301}", 2), ["e\u{301}", "\u{301}\u{301}"]);
}

#[test]
fn a_cut_code_block_stays_code_and_keeps_its_indent() {
    assert_eq!(
        split("> ```py\n> if a:\n>     b()\n> ```", 9),
        ["<q><pre py>if a:</pre></q>", "<q><pre py>    b()</pre></q>"]
    );
}

#[test]
fn nothing_visible_gives_no_piece() {
    for blank in ["", " \n\t\n", "\u{200b}", "\u{a0}\u{feff}"] {
        assert_eq!(split(blank, 10), [""; 0], "{blank:?}");
    }
    assert_eq!(
        split(&format!("```\na\n{}b\n```", " ".repeat(50)), 10),
        ["<pre>a</pre>", "<pre>b</pre>"]
    );
}

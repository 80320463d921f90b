use smolpaws_markdown::parse;

use crate::marked;

fn check(cases: &[(&str, &str)]) {
    let seen: Vec<_> = cases.iter().map(|&(source, _)| marked(&parse(source))).collect();
    let wrong: Vec<_> = cases.iter().zip(seen).filter(|(case, seen)| case.1 != seen).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn marks_become_spans() {
    check(&[
        (
            "**Total** ~~9~~ *now* _8_ `a*b*c`",
            "<b>Total</b> <s>9</s> <i>now</i> <i>8</i> <c>a*b*c</c>",
        ),
        ("***both*** and __two words__", "<i><b>both</b></i> and <b>two words</b>"),
        ("这是**重点**内容", "这是<b>重点</b>内容"),
        ("# A **big** title\ntext", "<b>A big title</b>\ntext"),
        ("> one\n> > two\n\nthree", "<q>one\ntwo</q>\n\nthree"),
        ("Run:\n```sh\nls *.rs\n\n  pwd\n```\ndone", "Run:\n<pre sh>ls *.rs\n\n  pwd</pre>\ndone"),
        ("```rust,ignore\nunclosed", "<pre rust>unclosed</pre>"),
        ("```ls -la\npwd\n```", "ls -la\n<pre>pwd</pre>"),
        ("a\n\n---\n\nb", "a\n\n———\n\nb"),
    ]);
}

#[test]
fn what_is_not_meant_as_markup_stays_as_written() {
    let texts = [
        "a < b && b > c",
        "Vec<T> and <T> and <b>raw</b>",
        "<div>\n  *inside*\n</div>",
        "<!-- a comment -->",
        "2*3*4 and 2**3**4 and 2***3***4",
        "x**2 + y**2, (a+b)*c*(d+e)",
        "snake_case_name in __init__.py",
        "src/*.rs and lib/*.rs",
        "about ~5~ or ~/a and ~/b",
        "one\ntwo\n\nthree",
        "[error]: timeout\n[error]: again",
        "before\n\n[1]: https://example.com\n\nafter",
        "$5 and $6, \"quotes\" -- dashes...",
        "3. c\n2. b\n1. a",
        "42.",
        "#",
    ];
    check(&texts.map(|text| (text, text)));
}

#[test]
fn lists_are_laid_out() {
    check(&[
        (
            "Do:\n- a\n- b\n  more\n  1) c\n  2) d\n- e",
            "Do:\n• a\n• b\n   more\n   1) c\n   2) d\n• e",
        ),
        ("1. a\n\n   b\n\n2. c\n\nend", "1. a\n\n   b\n\n2. c\n\nend"),
        ("- [x] done\n- [ ] open", "• ☑ done\n• ☐ open"),
        ("- [x] done\n\n- [ ] open", "• ☑ done\n\n• ☐ open"),
        ("1. run\n   ```\n   ls\n   ```\n2. see", "1. run\n<pre>ls</pre>\n2. see"),
        ("- a\n-\n- [warn]: low", "• a\n• \n• [warn]: low"),
    ]);
}

#[test]
fn every_link_keeps_its_target() {
    check(&[
        ("[**the** docs](https://a.example/x)", "<a https://a.example/x><b>the</b> docs</a>"),
        ("<https://a.example>", "<a https://a.example>https://a.example</a>"),
        ("![](https://a.example/c.png)", "<a https://a.example/c.png>https://a.example/c.png</a>"),
        ("[main](src/main.rs) [a.rs](a.rs)", "main (src/main.rs) a.rs"),
        ("[app](http://localhost:3000/a.html)", "app (http://localhost:3000/a.html)"),
        ("[Ann](tg://user?id=1) <ann@a.example>", "Ann (tg://user?id=1) ann@a.example"),
    ]);
}

#[test]
fn tables_become_aligned_code() {
    check(&[
        (
            "Sums:\n\n| Name | N |\n|---|--:|\n| **猫** | 1 |\n| Rex | 200 |\n\nend",
            "Sums:\n\n<pre>Name |   N\n-----+----\n猫   |   1\nRex  | 200</pre>\n\nend",
        ),
        ("|a|\n|-|\n|[b](https://c.d)|", "<pre>a\n---------------\nb (https://c.d)</pre>"),
        ("|a|b|\n|-|-|\n|c|d|e|\n|f|", "<pre>a | b\n--+--\nc | d | e\nf</pre>"),
    ]);
}

//! From HTML to Markdown.

use std::time::{Duration, Instant};

use dom_query::Document;
use dom_smoothie::Readability;
use html5ever::tendril::TendrilSink;
use url::Url;

use crate::Error;

/// The parser's time grows with the square of the nesting, and it cannot be interrupted.
const PARSING_TIME: Duration = Duration::from_secs(10);
/// Conversion recurses, so a deeper page is given as plain text.
const DEPTH: usize = 100;
/// The search for the article takes too long in a page with more.
const ELEMENTS: usize = 30_000;
const UNSEEN: &str = "script, style, template, svg, iframe, img[src^='data:']";

/// The page's title and its article, or all of it if there is none or `full` is set.
pub fn markdown(html: &str, url: &Url, full: bool) -> Result<String, Error> {
    let page = parse(html)?;
    let title = one_line(&page.select_single("title").text());
    page.select(UNSEEN).remove();
    let (depth, elements) = measure(&page);
    let text = if depth > DEPTH {
        page.select("body").text()
    } else {
        resolve_links(&page, url);
        let article = (!full && elements <= ELEMENTS).then(|| article(&page)).flatten();
        article.unwrap_or(page).md(None)
    };
    Ok(if title.is_empty() {
        text.trim().to_owned()
    } else {
        format!("{title}\n\n{}", text.trim())
    })
}

/// `text` with each run of white space as one space.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn parse(mut html: &str) -> Result<Document, Error> {
    let mut options = html5ever::ParseOpts::default();
    options.tree_builder.scripting_enabled = false;
    let mut parser = html5ever::parse_document(Document::default(), options);
    let started = Instant::now();
    while !html.is_empty() {
        if started.elapsed() > PARSING_TIME {
            return Err(Error::Complex);
        }
        let (piece, rest) = html.split_at(html.floor_char_boundary(1024));
        parser.process(piece.into());
        html = rest;
    }
    Ok(parser.finish())
}

/// How deep its elements nest, and how many there are.
fn measure(page: &Document) -> (usize, usize) {
    let (mut depth, mut elements, mut level) = (0, 0, page.root().element_children());
    while !level.is_empty() {
        (depth, elements) = (depth + 1, elements + level.len());
        level = level.iter().flat_map(|element| element.element_children()).collect();
    }
    (depth, elements)
}

/// Makes each link one that can be fetched as it is.
fn resolve_links(page: &Document, url: &Url) {
    let base = page.base_uri().and_then(|base| url.join(&base).ok());
    let base = base.as_ref().unwrap_or(url);
    // It is copied into every link, so a long one would multiply the page's size.
    if base.as_str().len() > 1024 {
        return;
    }
    for (selector, name) in [("a[href]", "href"), ("img[src]", "src")] {
        for element in page.select(selector).nodes() {
            if let Some(whole) = element.attr(name).and_then(|link| base.join(&link).ok()) {
                element.set_attr(name, whole.as_str());
            }
        }
    }
}

fn article(page: &Document) -> Option<Document> {
    let mut reader = Readability::with_document(page.clone(), None, None).ok()?;
    let article = reader.is_probably_readable().then(|| reader.parse().ok())??;
    Some(Document::from(article.content))
}

//! A page's title and main text, as Markdown.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter::successors,
};

use htmd::{
    Element, HtmlToMarkdown,
    element_handler::{Context, HandlerResult, Handlers},
    node::Node,
    options::{BulletListMarker, Options},
};
use outbound::Url;
use regex::bytes::Regex;
use schemas::text::one_line;

use crate::Content;

const NEVER_TEXT: [&str; 11] =
    ["head", "script", "style", "template", "svg", "iframe", "noframes", "nav", "dialog", "select", "datalist"];
const NEVER_TEXT_ROLES: [&str; 6] = ["navigation", "banner", "contentinfo", "search", "dialog", "alertdialog"];
const MAX_SPAN: usize = 200;

/// For a model, which is told if there is no text.
pub(crate) fn markdown(content: Content) -> anyhow::Result<String> {
    let content = as_declared(content);
    convert(&content.decoded().0, &content.url, "[The page has no text without its scripts.]")
}

/// In the encoding that the page names, unless its server named one.
pub(crate) fn as_declared(mut content: Content) -> Content {
    content.charset = content.charset.or_else(|| declared_charset(&content.bytes));
    content
}

pub(crate) fn convert(html: &str, url: &str, if_empty: &str) -> anyhow::Result<String> {
    // No script runs here, so what a page offers in `<noscript>` counts.
    let tree = HtmlToMarkdown::builder().scripting_enabled(false).build().html_to_tree(html)?;
    let (page, url) = (tree.root(), Url::parse(url).or_else(|_| Url::parse("file:///"))?);
    let base = page.find(|node| is(node, "base")).and_then(|base| url.join(&base.attr("href")?).ok()).unwrap_or(url);
    let converter = converter(&page, base);
    let mut text = main_part(&page).map(|part| converter.convert(part)).transpose()?.unwrap_or_default();
    if text.trim().is_empty() {
        text = converter.convert(&page)?;
    }
    let text = Some(text.trim()).filter(|text| !text.is_empty()).unwrap_or(if_empty);
    let title = page.find(|node| is(node, "title") && !ancestors(node).any(|outer| is(&outer, "svg")));
    Ok(match title.and_then(|title| Some(one_line(&title.first_child()?.text()?))) {
        Some(title) if !title.is_empty() && text.lines().next() != Some(&format!("# {title}")) => {
            format!("# {title}\n\n{text}")
        }
        _ => text.into(),
    })
}

/// HTML lets a page name its own encoding, in its first kilobyte.
fn declared_charset(page: &[u8]) -> Option<String> {
    let meta = Regex::new(r#"(?i-u)<meta[^>]+charset\s*=\s*["']?([\w-]+)"#).ok()?;
    let label = String::from_utf8_lossy(&meta.captures(&page[..page.len().min(1024)])?[1]).to_lowercase();
    // A page in which these words could be read as ASCII is not in UTF-16.
    (!label.starts_with("utf-16")).then_some(label)
}

/// The part that the page marks as its main one, or else its only article.
fn main_part<'a>(page: &Node<'a>) -> Option<Node<'a>> {
    let is_shown = |node: &Node| !is_clutter(node) && !ancestors(node).any(|outer| is_clutter(&outer));
    page.find(|node| is_main(node) && is_shown(node)).or_else(|| {
        let is_article = |node: &Node| is(node, "article") && is_shown(node);
        let first = page.find(is_article)?;
        let another =
            page.find(|node| is_article(node) && *node != first && !ancestors(node).any(|outer| outer == first));
        // An article that leaves out the page's heading is a teaser beside the real text.
        let heading = |part: &Node| part.find(|node| is(node, "h1") && is_shown(node)).is_some();
        (another.is_none() && heading(&first)).then_some(first)
    })
}

fn is_main(node: &Node) -> bool {
    is(node, "main") || node.attr("role").is_some_and(|role| role == "main")
}

/// What surrounds the text, or is hidden from a person who reads it.
fn is_clutter(node: &Node) -> bool {
    let Some(tag) = node.tag_name() else { return false };
    let is_in_text = || ancestors(node).any(|outer| is_main(&outer) || is(&outer, "article") || is(&outer, "section"));
    let is_headline = || tag == "header" && node.find(|inner| is(inner, "h1")).is_some();
    // A page may hide its whole body until a script has run.
    let is_hidden = !matches!(tag, "html" | "body")
        && (node.attr("hidden").is_some_and(|hidden| hidden != "until-found")
            || node.attr("aria-hidden").is_some_and(|hidden| hidden == "true")
            || node.attr("style").is_some_and(|style| style.to_lowercase().replace(' ', "").contains("display:none")));
    is_hidden
        || NEVER_TEXT.contains(&tag)
        || node.attr("role").is_some_and(|role| NEVER_TEXT_ROLES.contains(&&*role))
        || (matches!(tag, "header" | "footer" | "aside") && !is_in_text() && !is_headline())
}

fn converter(page: &Node, base: Url) -> HtmlToMarkdown {
    // Handlers are chosen by tag, and a page may make up its own.
    let mut cluttered = BTreeSet::from(["head".to_owned()]);
    page.find(|node| {
        cluttered.extend(node.tag_name().filter(|_| is_clutter(node)).map(String::from));
        false
    });
    let unless_clutter =
        |handlers: &dyn Handlers, element: &Element| (!is_clutter(element.node)).then(|| handlers.fallback(element))?;
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    };
    HtmlToMarkdown::builder()
        .options(options)
        .add_handler(vec!["a", "img"], move |handlers: &dyn Handlers, element: &Element| link(handlers, element, &base))
        .add_handler(vec!["table"], table)
        .add_handler(vec!["sup", "del", "s", "strike"], raised_or_struck)
        .add_handler(cluttered.iter().map(String::as_str).collect(), unless_clutter)
        .build()
}

/// A link or an image, with a whole URL that can be fetched as it stands. One that leads nowhere else leaves its words.
fn link(handlers: &dyn Handlers, element: &Element, base: &Url) -> Option<HandlerResult> {
    let node = element.node;
    let (mark, words, target) = match element.tag {
        "img" => ("!", one_line(&node.attr("alt")?), node.attr("src")),
        _ => ("", handlers.walk_children_content(node, element.context), node.attr("href")),
    };
    let target = target.filter(|target| !target.starts_with('#') && !element.context.literal);
    let url = target.and_then(|target| base.join(&target).ok());
    let Some(url) = url.filter(|url| matches!(url.scheme(), "http" | "https" | "mailto") && !words.trim().is_empty())
    else {
        return Some(words.into());
    };
    let space = |is_there| if is_there { " " } else { "" };
    let (before, after) = (space(words.starts_with(char::is_whitespace)), space(words.ends_with(char::is_whitespace)));
    Some(format!("{before}{mark}[{}]({url}){after}", one_line(&words)).into())
}

/// Without padding, which costs tokens, and with or without a header row. A table that lays a page out leaves its text.
fn table(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let parts: Vec<_> = children(element.node).collect();
    let rows = parts.iter().flat_map(children).filter(|row| is(row, "tr"));
    let rows: Vec<Vec<_>> = rows.map(|row| children(&row).collect()).collect();
    let text_of = |node: &Node| handlers.walk_children_content(node, Context::BLOCK).trim().to_owned();
    let mut blocks: Vec<_> = parts.iter().filter(|part| is(part, "caption")).map(text_of).collect();
    let holds_blocks =
        |node: &Node| node != element.node && matches!(node.tag_name(), Some("table" | "pre" | "h1" | "h2"));
    if rows.iter().all(|row| row.len() < 2) || element.node.find(holds_blocks).is_some() {
        blocks.extend(rows.iter().flatten().map(text_of).filter(|text| !text.is_empty()));
    } else {
        let grid = grid(&rows, |cell| one_line(&text_of(cell)).replace('|', "\\|"));
        let width = grid.iter().filter_map(|row| Some(row.iter().rfind(|(_, text)| text.is_some())?.0 + 1)).max();
        let columns = 0..width.unwrap_or(1);
        let line = |row: &Row| {
            let cell = |column| Some(format!(" {} |", row.get(&column)?.as_ref()?));
            format!("|{}", columns.clone().map(|column| cell(column).unwrap_or("|".into())).collect::<String>())
        };
        let mut lines: Vec<_> = grid.iter().map(line).collect();
        lines.insert(1, format!("|{}", "---|".repeat(columns.len())));
        blocks.push(lines.join("\n"));
    }
    Some(format!("\n\n{}\n\n", blocks.join("\n\n")).into())
}

/// By column. A place that the cell on its left covers has no text.
type Row = BTreeMap<usize, Option<String>>;

/// Puts each cell in the column where a browser shows it. One that spans rows is repeated in each.
fn grid(rows: &[Vec<Node>], text_of: impl Fn(&Node) -> String) -> Vec<Row> {
    let span = |cell: &Node, name| cell.attr(name).and_then(|span| span.parse().ok()).unwrap_or(1).clamp(1, MAX_SPAN);
    let mut grid = vec![Row::new(); rows.len()];
    for (top, cells) in rows.iter().enumerate() {
        let mut left = 0;
        for cell in cells {
            while grid[top].contains_key(&left) {
                left += 1;
            }
            let (text, columns) = (text_of(cell), left..left + span(cell, "colspan"));
            for row in grid[top..].iter_mut().take(span(cell, "rowspan")) {
                row.extend(columns.clone().map(|column| (column, (column == left).then(|| text.clone()))));
            }
        }
    }
    grid
}

/// Unmarked, 10<sup>3</sup> would read as 103, and an old price as a current one.
fn raised_or_struck(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let words = handlers.walk_children_content(element.node, element.context);
    let marked = match (element.tag, words.trim()) {
        (_, text) if text.is_empty() || element.context.literal => return Some(words.into()),
        ("sup", text) => format!("^{text}^"),
        (_, text) => format!("~~{text}~~"),
    };
    Some(words.replacen(words.trim(), &marked, 1).into())
}

fn is(node: &Node, tag: &str) -> bool {
    node.tag_name() == Some(tag)
}

/// The elements directly inside, without the clutter.
fn children<'a>(node: &Node<'a>) -> impl Iterator<Item = Node<'a>> + use<'a> {
    successors(node.first_child(), Node::next_sibling).filter(|child| child.tag_name().is_some() && !is_clutter(child))
}

fn ancestors<'a>(node: &Node<'a>) -> impl Iterator<Item = Node<'a>> + use<'a> {
    successors(node.parent(), Node::parent)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(page: impl Into<Vec<u8>>) -> String {
        let mut content: Content = serde_json::from_value(json!({"url": "http://127.0.0.1:1/docs/page"})).unwrap();
        content.bytes = page.into();
        markdown(content).unwrap().replace("http://127.0.0.1:1", "~")
    }

    #[test]
    fn the_main_text_is_kept_and_the_rest_is_not() {
        for (page, text) in [
            ("<title> A\n&amp; B </title><p>Menu</p><main><p>Text</p></main><p>Legal</p>", "# A & B\n\nText"),
            ("<title>T</title><h1>T</h1>Text", "# T\n\nText"),
            ("<p>Menu</p><article><header><h1>H</h1></header>Text</article>", "# H\n\nText"),
            ("<article><h1>A</h1></article><article>B</article>", "# A\n\nB"),
            ("<h1>H</h1><article>Teaser</article>", "# H\n\nTeaser"),
            ("<header><h1>H</h1></header><section><aside>Warning</aside></section>", "# H\n\nWarning"),
            ("<main></main><form><p>Text</p></form>", "Text"),
            ("<main hidden>Old</main><div role=main>New</div>", "New"),
            ("<header>A</header><nav>B</nav><p>Text</p><script>C</script><footer>D</footer>", "Text"),
            ("<p>Text<span style='DISPLAY: none'>A</span><x-y hidden>B</x-y><!-- C --></p>", "Text"),
            ("<svg><title>Icon</title></svg><script>app()</script>", "[The page has no text without its scripts.]"),
        ] {
            assert_eq!(read(page), text, "{page}");
        }
    }

    #[test]
    fn links_lists_code_and_tables_become_markdown() {
        for (page, text) in [
            ("<a href='../a b'>A </a>b <a href='#c'>C</a> <a href='javascript:d()'>D</a>", "[A](~/a%20b) b C D"),
            ("<base href=/x/><img src=a.png alt=A><img src=b.png>", "![A](~/x/a.png)"),
            ("<img src='data:image/png;base64,AAAA' alt=Chart>", "Chart"),
            ("<ul><li>A<li><b>B</b></ul>", "- A\n- **B**"),
            ("<pre><code>if a &lt; <a href=b>b</a>:\n  c_d</code></pre>", "```\nif a < b:\n  c_d\n```"),
            ("<table><tr><td>A<td>B|C<tr><th>1<td>2<tr><td colspan=2>3", "| A | B\\|C |\n|---|---|\n| 1 | 2 |\n| 3 ||"),
            ("<table><tr><td>A<td>B<tr><td rowspan=2>N<td>1<tr><td>2", "| A | B |\n|---|---|\n| N | 1 |\n| N | 2 |"),
            (
                "<table><tr><td>A<td colspan=2>B<td>C<tr><td colspan=3>D<td>9<tr><td colspan=99>E",
                "| A | B || C |\n|---|---|---|---|\n| D ||| 9 |\n| E ||||",
            ),
            ("10<sup>3</sup> mg at <del>20 </del>15", "10^3^ mg at ~~20~~ 15"),
            ("<table><tr><td>Side<td><h2>H</h2>Text</table>", "Side\n\n## H\n\nText"),
        ] {
            assert_eq!(read(page), text, "{page}");
        }
    }

    #[test]
    fn a_page_is_read_in_the_encoding_that_it_declares() {
        let utf16: Vec<_> = "\u{feff}café".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let latin = b"<meta http-equiv=Content-Type content='text/html; charset=ISO-8859-1'>caf\xe9";
        for page in ["café".as_bytes(), "\u{feff}café".as_bytes(), &utf16, latin] {
            assert_eq!(read(page), "café");
        }
        assert_eq!(read(*b"<meta charset=\"Shift_JIS\">\x93\xfa\x96\x7b"), "日本");
    }
}

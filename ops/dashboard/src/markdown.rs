//! Someone else's Markdown as HTML that runs nothing, loads nothing and links only away from here.

use std::{collections::HashSet, fmt, sync::LazyLock};

use ammonia::UrlRelative;
use askama::filters::HtmlSafe;
use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd, html};
use schemas::{
    knowledge::Citation,
    text::{escape_controls, prefix},
};
use url::Url;

const OPTIONS: Options = Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH).union(Options::ENABLE_TASKLISTS);
const SCHEMES: [&str; 3] = ["http", "https", "mailto"];
const TAGS: &str = "a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre strong table tbody td th thead tr ul";
/// A text past any of these limits is shown as it was written.
const MAX_BYTES: usize = 512 << 10;
const MAX_DEPTH: usize = 48;
const MAX_EVENTS: usize = 60_000;
const MAX_LINK_BYTES: usize = 8 << 10;
const RUN_BYTES: usize = 512;

/// A second line of defence: [`tame`] lets nothing through that this would remove.
static SANITISER: LazyLock<ammonia::Builder<'static>> = LazyLock::new(|| {
    let mut sanitiser = ammonia::Builder::empty();
    let attributes = [("a", "href"), ("ol", "start"), ("td", "align"), ("th", "align")];
    sanitiser
        .tags(TAGS.split(' ').collect())
        .generic_attributes(HashSet::new())
        .tag_attributes(attributes.map(|(tag, attribute)| (tag, HashSet::from([attribute]))).into())
        .url_schemes(SCHEMES.into())
        .url_relative(UrlRelative::Deny)
        .link_rel(Some("noopener noreferrer nofollow"))
        .set_tag_attribute_value("a", "target", "_blank");
    sanitiser
});

/// Shows inside a `<div class="prose">` of its own.
pub(crate) struct Markdown(String);

impl HtmlSafe for Markdown {}

impl fmt::Display for Markdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, r#"<div class="prose" dir="auto">{}</div>"#, self.0)
    }
}

impl Markdown {
    /// Links each `[title]` of these citations to its passage. A link's address has no bracket, so none is matched.
    pub(crate) fn citing<'a>(mut self, citations: impl IntoIterator<Item = &'a Citation>) -> Self {
        for Citation { passage_id, title } in citations {
            let title = title.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            self.0 =
                self.0.replace(&format!("[{title}]"), &format!(r#"[<a href="passages/{passage_id}">{title}</a>]"#));
        }
        self
    }
}

pub(crate) fn render(text: &str) -> Markdown {
    let mut markup = String::new();
    let Some(events) = tame(text) else {
        let events = [Event::Start(VERBATIM), Event::Text(text.into()), Event::End(TagEnd::CodeBlock)];
        html::push_html(&mut markup, events.into_iter());
        return Markdown(markup);
    };
    html::push_html(&mut markup, in_short_runs(events).into_iter());
    // The content policy forbids `style`.
    for cell in ["<th", "<td"] {
        markup = markup.replace(&format!(r#"{cell} style="text-align: "#), &format!(r#"{cell} align=""#));
    }
    Markdown(SANITISER.clean(&markup).to_string())
}

/// How many bytes of a growing text are whole blocks, which what follows will not change.
pub(crate) fn settled(text: &str) -> usize {
    let start_of_line = |at: usize| text.split_at(at).0.rfind('\n').map_or(0, |newline| newline + 1);
    // Half a line can look like the start of a block and turn out not to be one.
    let whole_lines = text.split_at(start_of_line(text.floor_char_boundary(MAX_BYTES))).0;
    let (mut depth, mut last_block) = (0_usize, 0);
    for (event, range) in Parser::new_ext(whole_lines, OPTIONS).into_offset_iter() {
        if depth == 0 {
            last_block = range.start;
        }
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
    }
    start_of_line(last_block)
}

const VERBATIM: Tag<'static> = Tag::CodeBlock(CodeBlockKind::Indented);

/// The text's events, with HTML turned into text and images into links. `None` past a limit.
fn tame(text: &str) -> Option<Vec<Event<'_>>> {
    let parser = (text.len() <= MAX_BYTES).then(|| Parser::new_ext(text, OPTIONS))?;
    let mut events = Vec::new();
    // How each open tag closes, or `None` for one that was left out.
    let mut open: Vec<Option<TagEnd>> = Vec::new();
    for event in parser {
        match event {
            Event::Start(tag) => {
                let is_image = matches!(tag, Tag::Image { .. });
                let tag =
                    tame_tag(tag).filter(|tag| tag.to_end() != TagEnd::Link || !open.contains(&Some(TagEnd::Link)));
                open.push(tag.as_ref().map(Tag::to_end));
                events.extend(tag.map(Event::Start));
                events.extend(is_image.then(|| Event::Text("[image] ".into())));
            }
            Event::End(_) => events.extend(open.pop().flatten().map(Event::End)),
            // People copy code, so nothing may hide in it.
            Event::Code(code) => {
                let [opening, closing] = ["<code>", "</code>"].map(|tag| Event::InlineHtml(tag.into()));
                events.extend([opening, Event::Text(escape_controls(&code).into()), closing]);
            }
            Event::Text(code) | Event::Html(code) if open.last() == Some(&Some(TagEnd::CodeBlock)) => {
                events.push(Event::Text(escape_controls(&code).into()));
            }
            Event::Html(markup) | Event::InlineHtml(markup) => events.push(Event::Text(markup)),
            Event::SoftBreak => events.push(Event::HardBreak),
            Event::TaskListMarker(is_done) => events.push(Event::Text(if is_done { "☑ " } else { "☐ " }.into())),
            other => events.push(other),
        }
        if open.len() > MAX_DEPTH || events.len() > MAX_EVENTS {
            return None;
        }
    }
    Some(events)
}

/// The sanitiser's time grows with the square of a run of text. Comments part the runs, and it leaves no trace of them.
fn in_short_runs(events: Vec<Event<'_>>) -> Vec<Event<'_>> {
    let (mut parted, mut run) = (Vec::with_capacity(events.len()), 0);
    for event in events {
        let Event::Text(text) = event else {
            parted.push(event);
            continue;
        };
        let mut rest = &*text;
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(prefix(rest, RUN_BYTES).len());
            parted.push(Event::Text(piece.to_owned().into()));
            (rest, run) = (after, run + piece.len());
            if run >= RUN_BYTES {
                parted.push(Event::InlineHtml("<!---->".into()));
                run = 0;
            }
        }
    }
    parted
}

fn tame_tag(tag: Tag<'_>) -> Option<Tag<'_>> {
    match tag {
        Tag::HtmlBlock | Tag::CodeBlock(_) => Some(VERBATIM),
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } if dest_url.len() > MAX_LINK_BYTES => None,
        Tag::Link { link_type: LinkType::Email, .. } => Some(tag),
        Tag::Link { link_type, dest_url, id, .. } | Tag::Image { link_type, dest_url, id, .. } => {
            // Written out in full, since a browser reads `http:tasks` as relative.
            let url = Url::parse(&dest_url).ok().filter(|url| SCHEMES.contains(&url.scheme()))?;
            Some(Tag::Link { link_type, dest_url: String::from(url).into(), title: "".into(), id })
        }
        other => Some(other),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    const AWAY: &str = r#" target="_blank" rel="noopener noreferrer nofollow""#;

    #[test]
    fn markup_is_text_and_only_outward_links_are_links() {
        for (text, expected) in [
            ("a <b onclick=x>c</b>", "<p>a &lt;b onclick=x&gt;c&lt;/b&gt;</p>"),
            ("<script>x</script>", "<pre><code>&lt;script&gt;x&lt;/script&gt;</code></pre>"),
            ("[a](javascript:x) [b](sign-out) [c](//example.com) [d](data:text/html,x)", "<p>a b c d</p>"),
            ("[a](http:tasks)", r#"<p><a href="http://tasks/">a</a></p>"#),
            ("![cat](https://example.com/c.png)", r#"<p><a href="https://example.com/c.png">[image] cat</a></p>"#),
            ("[![b](http://b.test)](http://a.test)", r#"<p><a href="http://a.test/">[image] b</a></p>"#),
            ("`a\u{202e}b`", r"<p><code>a\u{202e}b</code></p>"),
            ("- [x] done", "<ul><li>☑ done</li></ul>"),
            ("|a|\n|-:|", r#"<table><thead><tr><th align="right">a</th></tr></thead><tbody></tbody></table>"#),
        ] {
            assert_eq!(render(text).0.replace(AWAY, "").replace('\n', ""), expected);
        }
    }

    #[test]
    fn text_past_a_limit_is_shown_as_written() {
        let wide_table = format!("{}\n{}\n{}", "|a".repeat(2000), "|-".repeat(2000), "|b\n".repeat(2000));
        for text in ["- ".repeat(50_000) + "a", wide_table, "*a* ".repeat(MAX_BYTES)] {
            assert!(render(&text).0 == format!("<pre><code>{text}</code></pre>\n"));
        }
    }

    #[test]
    fn a_long_run_of_text_comes_out_whole() {
        let (text, shown) = ("§&".repeat(20_000), "§&amp;".repeat(20_000));
        assert!(render(&format!("`{text}`")).0 == format!("<p><code>{shown}</code></p>\n"));
    }

    fn text_of(pieces: &'static str) -> impl Strategy<Value = String> {
        prop::collection::vec(select(pieces.split('¦').collect::<Vec<_>>()), 0..40).prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn no_text_yields_a_tag_that_runs_loads_or_links_inward(text in text_of(
            "<¦>¦\"¦[¦](¦)¦![¦[a](¦[a]: ¦\n¦\n\n¦```¦`¦|¦-:¦*¦ ¦€¦&#106;¦<script>¦<img src=x onerror=y>¦<!--¦\
             <td style=\"text-align: ¦javascript:x¦http://a.test/¦/sign-out¦http:¦\\"
        )) {
            for tag in render(&text).0.split('<').skip(1) {
                let tag = tag.split_once('>').unwrap().0.trim_start_matches('/').replace(AWAY, "");
                let (name, attribute) = tag.split_once(' ').unwrap_or((&tag, ""));
                let starts = ["href=\"http://", "href=\"mailto:", "align=\"", "start=\""];
                let is_known = starts.iter().any(|start| attribute.starts_with(start));
                prop_assert!(TAGS.split(' ').any(|known| known == name), "{tag}");
                prop_assert!(attribute.is_empty() || (is_known && attribute.matches('"').count() == 2), "{tag}");
            }
        }

        #[test]
        fn settled_blocks_read_the_same_whatever_follows(
            text in text_of("a€¦\n¦\n\n¦\n- b¦\n1. c¦\n```\n¦\n# d¦\n> e¦\n---¦\n    f¦**"),
            cut in 0..200_usize,
        ) {
            let (done, rest) = text.split_at(settled(schemas::text::prefix(&text, cut)));
            prop_assert_eq!(render(done).0 + &render(rest).0, render(&text).0);
        }
    }
}

//! Markdown's headings and blocks. A block keeps the markup that it was written with.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::cutter::Cutter;

pub(crate) fn cut(source: &str, cutter: &mut Cutter) {
    // Without the second, the line that ends front matter would make a heading of it.
    let options = Options::ENABLE_TABLES | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
    let (mut depth, mut title) = (0_usize, String::new());
    for (event, range) in Parser::new_ext(source, options).into_offset_iter() {
        match event {
            Event::Start(tag) => {
                if matches!(tag, Tag::Heading { .. }) {
                    title.clear();
                }
                depth += 1;
            }
            Event::End(tag) => {
                depth -= 1;
                match tag {
                    _ if depth > 0 => {}
                    TagEnd::Heading(level) => cutter.heading(level as usize, &title),
                    _ => cutter.paragraph(source.get(range).unwrap_or_default()),
                }
            }
            Event::Text(words) | Event::Code(words) => title.push_str(&words),
            Event::SoftBreak | Event::HardBreak => title.push(' '),
            _ => {}
        }
    }
}

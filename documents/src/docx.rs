//! A Word document's headings, paragraphs, tables and notes, as they stand with all tracked changes accepted.
//!
//! Names are matched without their namespace, which differs between the format's strict and transitional forms.

use std::{
    collections::HashMap,
    io::{Cursor, Read},
    iter::successors,
};

use anyhow::{Context as _, ensure};
use roxmltree::{Document, Node};
use schemas::text::one_line;
use zip::{ZipArchive, result::ZipError};

use crate::cutter::Cutter;

const MAX_PART_BYTES: u64 = 400 << 20;
const NOT_DOCX: &str = "it is an archive or an Office file, but no DOCX; save it as DOCX, PDF or CSV";
/// Deleted, moved away, or a second copy for older readers.
const UNSEEN: [&str; 4] = ["del", "moveFrom", "Fallback", "pPr"];

/// The level of each style that is a heading's, by its id.
type Levels = HashMap<String, usize>;

pub(crate) fn cut(bytes: &[u8], cutter: &mut Cutter) -> anyhow::Result<()> {
    let mut archive = ZipArchive::new(Cursor::new(bytes)).context("it is not a sound DOCX file")?;
    let mut part = |name: &str| -> anyhow::Result<Option<String>> {
        let file = match archive.by_name(name.trim_start_matches('/')) {
            Err(ZipError::FileNotFound) => return Ok(None),
            file => file?,
        };
        let mut bytes = Vec::new();
        file.take(MAX_PART_BYTES + 1).read_to_end(&mut bytes).context("it is not a sound DOCX file")?;
        ensure!(bytes.len() as u64 <= MAX_PART_BYTES, "it unpacks to more than {} MiB", MAX_PART_BYTES >> 20);
        Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned()))
    };
    let relations = part("_rels/.rels")?.context(NOT_DOCX)?;
    let relations = parse(&relations)?;
    let is_main = |node: &Node| node.attribute("Type").is_some_and(|kind| kind.ends_with("/officeDocument"));
    let main = relations.descendants().find(is_main).and_then(|node| node.attribute("Target")).context(NOT_DOCX)?;
    let levels =
        part("word/styles.xml")?.map(|styles| anyhow::Ok(levels(&parse(&styles)?))).transpose()?.unwrap_or_default();

    let text = part(main)?.context(NOT_DOCX)?;
    blocks(child(parse(&text)?.root_element(), "body").context(NOT_DOCX)?, &levels, cutter);
    for (name, title) in [("word/footnotes.xml", "Footnotes"), ("word/endnotes.xml", "Endnotes")] {
        let Some(notes) = part(name)? else { continue };
        let notes = parse(&notes)?;
        if !words(notes.root_element()).trim().is_empty() {
            cutter.heading(1, title);
            blocks(notes.root_element(), &levels, cutter);
        }
    }
    Ok(())
}

fn parse(xml: &str) -> anyhow::Result<Document<'_>> {
    Document::parse(xml).context("it is not a sound DOCX file")
}

/// A style's id is translated, but its name is not.
fn levels(styles: &Document) -> Levels {
    let styles = styles.root_element().children().filter_map(|style| Some((attribute(style, "styleId")?, style)));
    let styles: HashMap<_, _> = styles.collect();
    let own = |style: Node| {
        let name = setting(style, "name").unwrap_or_default().to_lowercase();
        let numbered = || name.strip_prefix("heading ")?.parse().ok();
        if name == "title" { Some(0) } else { outline_level(style).or_else(numbered) }
    };
    let inherited = |style: Node| {
        successors(Some(style), |style| styles.get(setting(*style, "basedOn")?).copied()).take(20).find_map(own)
    };
    styles.iter().filter_map(|(id, style)| Some((id.to_string(), inherited(*style)?))).collect()
}

/// From 1. Level 10 is body text.
fn outline_level(node: Node) -> Option<usize> {
    Some(setting(child(node, "pPr")?, "outlineLvl")?.parse::<u8>().ok()? as usize + 1)
}

fn blocks(parent: Node, levels: &Levels, cutter: &mut Cutter) {
    for block in seen(parent) {
        match block.tag_name().name() {
            "p" => {
                let styled = || levels.get(setting(child(block, "pPr")?, "pStyle")?).copied();
                match outline_level(block).or_else(styled).filter(|&level| level < 10) {
                    Some(level) => cutter.heading(level, &words(block)),
                    None => cutter.paragraph(&words(block)),
                }
            }
            "tbl" => {
                let cells = |row: Node| {
                    Vec::from_iter(
                        seen(row)
                            .filter(|cell| !cell.tag_name().name().ends_with("Pr"))
                            .map(|cell| one_line(&words(cell))),
                    )
                };
                let rows = seen(block).map(cells).filter(|cells| cells.iter().any(|cell| !cell.is_empty()));
                cutter.paragraph(&rows.map(|cells| cells.join(" | ")).collect::<Vec<_>>().join("\n"));
            }
            _ => blocks(block, levels, cutter),
        }
    }
}

fn words(node: Node) -> String {
    let each = seen(node).map(|inner| match inner.tag_name().name() {
        "t" => inner.text().unwrap_or_default().into(),
        "tab" => "\t".into(),
        "br" | "cr" => "\n".into(),
        "noBreakHyphen" => "-".into(),
        "p" => format!("\n{}\n", words(inner)),
        _ => words(inner),
    });
    each.collect()
}

fn seen<'a, 'x>(node: Node<'a, 'x>) -> impl Iterator<Item = Node<'a, 'x>> {
    node.children().filter(|inner| inner.is_element() && !UNSEEN.contains(&inner.tag_name().name()))
}

fn child<'a, 'x>(node: Node<'a, 'x>, name: &str) -> Option<Node<'a, 'x>> {
    node.children().find(|inner| inner.tag_name().name() == name)
}

fn attribute<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.attributes().find(|attribute| attribute.name() == name).map(|attribute| attribute.value())
}

fn setting<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    attribute(child(node, name)?, "val")
}

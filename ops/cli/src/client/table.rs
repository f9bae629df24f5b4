//! Listings, as aligned columns or as JSON.

use std::fmt::Display;

use anyhow::Result;
use clap::builder::styling::Style;
use schemas::{Timestamp, text::preview};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::screen::{self, BOLD, DIM, PLAIN, line, paint};

const MAX_CELL_BYTES: usize = 72;

pub(crate) struct Cell {
    text: String,
    style: Style,
    is_right: bool,
}

impl Cell {
    /// Never cut, so that an id can be copied.
    pub(crate) fn new(text: impl Display) -> Self {
        Self::styled(PLAIN, text)
    }

    pub(super) fn styled(style: Style, text: impl Display) -> Self {
        Self { text: line(text), style, is_right: false }
    }

    pub(crate) fn number(figure: impl Display) -> Self {
        Self::new(figure).on_the_right()
    }

    /// Its column's heading follows it.
    pub(super) fn on_the_right(self) -> Self {
        Self { is_right: true, ..self }
    }

    /// The start of a text of any length.
    pub(super) fn prose(text: &str) -> Self {
        Self::new(preview(text, MAX_CELL_BYTES).split_whitespace().collect::<Vec<_>>().join(" "))
    }

    pub(super) fn time(at: Timestamp) -> Self {
        Self::styled(DIM, screen::relative(at, Timestamp::now()))
    }
}

/// Prints `items` as a JSON array or a table. With no rows, `none` goes to standard error.
pub(crate) fn print<T: Serialize, const N: usize>(
    items: &[T],
    json: bool,
    none: &str,
    headings: [&str; N],
    row: impl Fn(&T) -> [Cell; N],
) -> Result<()> {
    if json {
        return screen::print_json(&items);
    }
    if items.is_empty() {
        screen::note(DIM, none);
        return Ok(());
    }
    let headings = headings.map(|heading| Cell::styled(BOLD, heading));
    Ok(screen::print(&align(&std::iter::once(headings).chain(items.iter().map(row)).collect::<Vec<_>>()))?)
}

fn align<const N: usize>(rows: &[[Cell; N]]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].text.width()).max().unwrap_or(0));
    let is_right: [bool; N] = std::array::from_fn(|column| rows.iter().any(|row| row[column].is_right));
    let render = |row: &[Cell; N]| {
        let padded = row.iter().zip(widths).zip(is_right).map(|((cell, width), is_right)| {
            let (text, gap) = (paint(cell.style, &cell.text), " ".repeat(width - cell.text.width()));
            if is_right { format!("{gap}{text}  ") } else { format!("{text}{gap}  ") }
        });
        format!("{}\n", padded.collect::<String>().trim_end())
    };
    rows.iter().map(render).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_a_cell_stays_in_its_row() {
        let rows = [[Cell::new("日本"), Cell::prose("a\nb\x1b")], [Cell::new("x"), Cell::new("y\nz")]];
        assert_eq!(align(&rows), "日本  a b\\u{1b}\nx     y\\nz\n");
    }
}

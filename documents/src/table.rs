//! A CSV file's rows. Each cell is given with its column's name, so that a row can be read alone.

use std::collections::BTreeMap;

use schemas::text::one_line;

use crate::cutter::Cutter;

/// The likeliest comes last, since it wins a tie.
const SEPARATORS: [u8; 4] = [b'|', b',', b';', b'\t'];
/// How many rows decide the separator and the header.
const SAMPLE: usize = 200;

pub(crate) fn cut(text: &str, cutter: &mut Cutter) -> anyhow::Result<()> {
    let (separator, text) = stated_separator(text).unwrap_or_else(|| (likeliest_separator(text), text));
    let sample: Vec<_> = rows(text, separator).take(SAMPLE).collect::<Result<_, _>>()?;
    let (_, width) = commonest(sample.iter().map(|row| extent(row)));
    let filled = |row: &Vec<String>| row.iter().filter(|cell| !cell.is_empty()).count();
    let (_, usual) = commonest(sample.iter().map(filled));
    // A header may leave one column unnamed. A row above it that names groups of columns leaves more.
    let is_whole = |row: &Vec<String>| extent(row) >= width && 2 * filled(row) >= width && filled(row) + 1 >= usual;
    let header_at = sample.iter().position(is_whole).unwrap_or(0);
    let Some(header) = sample.get(header_at) else { return Ok(()) };
    cutter.heading(1, &sample[..header_at].concat().join(" "));
    let mut count = 0;
    for row in rows(text, separator).skip(header_at + 1) {
        let named = row?.into_iter().enumerate().filter(|(_, cell)| !cell.is_empty()).map(|(column, cell)| {
            header.get(column).filter(|name| !name.is_empty()).map(|name| format!("{name}: {cell}")).unwrap_or(cell)
        });
        count += 1;
        cutter.row(count, &named.collect::<Vec<_>>().join("; "));
    }
    if count == 0 {
        cutter.paragraph(&header.join("; "));
    }
    Ok(())
}

/// Excel reads and writes a first line such as `sep=;`.
fn stated_separator(text: &str) -> Option<(u8, &str)> {
    let (first, rest) = text.split_once('\n')?;
    let &[separator] = first.trim_matches('"').to_lowercase().strip_prefix("sep=")?.as_bytes() else { return None };
    Some((separator, rest))
}

/// The one under which most rows have the same number of cells.
fn likeliest_separator(text: &str) -> u8 {
    let agreement = |separator: &u8| {
        commonest(rows(text, *separator).take(SAMPLE).flatten().map(|row| row.len()).filter(|&cells| cells > 1))
    };
    SEPARATORS.into_iter().max_by_key(agreement).unwrap_or(b',')
}

/// Without those that are empty.
fn rows(text: &str, separator: u8) -> impl Iterator<Item = csv::Result<Vec<String>>> {
    let reader =
        csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let rows = reader.into_records().map(|row| Ok(Vec::from_iter(row?.iter().map(one_line))));
    rows.filter(|row| !row.as_ref().is_ok_and(|row| extent(row) == 0))
}

/// Up to its last cell that is not empty.
fn extent(row: &[String]) -> usize {
    row.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
}

/// How often the commonest number comes, and that number. The greater wins a tie.
fn commonest(numbers: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    numbers.for_each(|number| *counts.entry(number).or_insert(0) += 1);
    counts.into_iter().map(|(number, count)| (count, number)).max().unwrap_or_default()
}

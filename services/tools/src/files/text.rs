//! Files as text. The model sees neither a byte-order mark nor the CR of a CRLF.

use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Context as _, ensure};

use super::MAX_FILE_BYTES;

pub(crate) const BOM: &str = "\u{feff}";
pub(crate) const NOT_TEXT: &str = "not UTF-8 text: the file is binary, or was saved in an encoding such as UTF-16";

pub(crate) fn decode(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}

/// Like [`decode`], for bytes that were cut off and so may end inside a character.
pub(crate) fn decode_start(bytes: &[u8]) -> Option<&str> {
    let cut_character = str::from_utf8(bytes).err().filter(|error| error.error_len().is_none());
    decode(&bytes[..cut_character.map_or(bytes.len(), |error| error.valid_up_to())])
}

/// A whole file, exactly as it was saved.
pub(crate) fn read_whole(file: impl Read) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_FILE_BYTES, "it is larger than {} MiB", MAX_FILE_BYTES >> 20);
    decode(&bytes).map(Into::into).with_context(|| format!("it is {NOT_TEXT}"))
}

pub(crate) fn clean(text: &str) -> String {
    text.strip_prefix(BOM).unwrap_or(text).replace("\r\n", "\n")
}

/// Reads line by line in bounded memory, however long a line is.
pub(crate) struct Lines<R> {
    reader: BufReader<R>,
    line: Vec<u8>,
}

pub(crate) struct Line<'a> {
    /// With its `\n`, if it was reached. Nothing, if the line is not text.
    pub(crate) text: Option<&'a str>,
    /// The line goes on.
    pub(crate) is_cut: bool,
}

impl<R: Read> Lines<R> {
    pub(crate) fn new(file: R) -> io::Result<Self> {
        let mut reader = BufReader::with_capacity(32 << 10, file);
        if reader.fill_buf()?.starts_with(BOM.as_bytes()) {
            reader.consume(BOM.len());
        }
        Ok(Self { reader, line: Vec::new() })
    }

    pub(crate) fn at_end(&mut self) -> io::Result<bool> {
        Ok(self.reader.fill_buf()?.is_empty())
    }

    /// Passes the rest of the current line.
    pub(crate) fn skip_line(&mut self) -> io::Result<()> {
        self.reader.skip_until(b'\n').map(drop)
    }

    /// Passes `count` bytes of the current line, and returns whether the line goes on after them.
    pub(crate) fn skip_bytes(&mut self, count: u64) -> io::Result<bool> {
        let mut start = self.reader.by_ref().take(count);
        let mut ended = false;
        while !ended && let chunk @ [_, ..] = start.fill_buf()? {
            let length = chunk.len();
            ended = chunk.contains(&b'\n');
            start.consume(length);
        }
        Ok(!ended && !self.at_end()?)
    }

    pub(crate) fn next(&mut self, max_bytes: usize) -> io::Result<Line<'_>> {
        self.line.clear();
        self.reader.by_ref().take(max_bytes as u64).read_until(b'\n', &mut self.line)?;
        let is_cut = !self.line.ends_with(b"\n") && !self.at_end()?;
        if self.line.ends_with(b"\r\n") {
            self.line.remove(self.line.len() - 2);
        } else if is_cut && self.line.ends_with(b"\r") {
            self.line.pop();
        }
        Ok(Line { text: if is_cut { decode_start(&self.line) } else { decode(&self.line) }, is_cut })
    }
}

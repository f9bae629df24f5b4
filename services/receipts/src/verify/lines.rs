//! Reading a file a line at a time, within a limit.

use std::io::{BufRead, Read};

use super::{Fault, Trust, line::Line};

const MAX_RECEIPT_MEBIBYTES: usize = 1;

pub(super) struct Lines<R> {
    input: R,
    read: u64,
    /// The number of the latest line that is not blank.
    pub(super) last: u64,
}

impl<R: BufRead> Lines<R> {
    pub(super) fn new(input: R) -> Self {
        Self { input, read: 0, last: 0 }
    }

    /// The next that is not blank.
    pub(super) fn next_text(&mut self, max_mebibytes: usize) -> Result<Option<String>, Fault> {
        loop {
            let (mut bytes, limit) = (Vec::new(), max_mebibytes << 20);
            let read = self.input.by_ref().take(limit as u64 + 1).read_until(b'\n', &mut bytes);
            if read.map_err(|error| Fault::unusable(format!("it cannot be read: {error}")))? == 0 {
                return Ok(None);
            }
            self.read += 1;
            let fault = |detail: String| Fault::invalid(detail).on_line(self.read);
            if bytes.len() > limit {
                return Err(fault(format!("it is longer than {max_mebibytes} MiB, which no such line is")));
            }
            let text = str::from_utf8(&bytes).map_err(|_| fault("it is not UTF-8: save the file as UTF-8".into()))?;
            let text = text.trim_start_matches('\u{feff}').trim_ascii_end();
            if !text.is_empty() {
                self.last = self.read;
                return Ok(Some(text.into()));
            }
        }
    }

    /// The same, with its hash and any signature checked.
    pub(super) fn next_checked(&mut self, trust: &Trust) -> Result<Option<Line>, Fault> {
        let text = self.next_text(MAX_RECEIPT_MEBIBYTES)?;
        text.map(|text| Line::read(&text, trust).map_err(|fault| fault.on_line(self.last))).transpose()
    }

    pub(super) fn for_each(
        &mut self,
        trust: &Trust,
        mut take: impl FnMut(u64, Line) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        while let Some(line) = self.next_checked(trust)? {
            take(self.last, line).map_err(|fault| fault.on_line(self.last))?;
        }
        Ok(())
    }
}

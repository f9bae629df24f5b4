//! Reading a file a line at a time, within a limit.

use std::io::{BufRead, Read};

use rayon::iter::{IntoParallelIterator, ParallelIterator};

use super::{Fault, Trust, line::Line};

const MAX_RECEIPT_MEBIBYTES: usize = 1;
/// Enough lines to keep every core busy.
const BATCH_BYTES: usize = 4 << 20;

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

    /// Lines are checked on every core and taken in order, so the fault that is returned is the first.
    pub(super) fn for_each(
        &mut self,
        trust: &Trust,
        mut take: impl FnMut(u64, Line) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        loop {
            let mut batch = Vec::new();
            let has_more = self.fill(&mut batch);
            let checked: Vec<_> =
                batch.into_par_iter().map(|(number, text)| (number, Line::read(&text, trust))).collect();
            for (number, line) in checked {
                line.and_then(|line| take(number, line)).map_err(|fault| fault.on_line(number))?;
            }
            if !has_more? {
                return Ok(());
            }
        }
    }

    fn fill(&mut self, batch: &mut Vec<(u64, String)>) -> Result<bool, Fault> {
        let mut bytes = 0;
        while bytes < BATCH_BYTES {
            let Some(text) = self.next_text(MAX_RECEIPT_MEBIBYTES)? else { return Ok(false) };
            // No receipt is shorter, and a flood of short lines must not make a batch of millions.
            bytes += text.len().max(256);
            batch.push((self.last, text));
        }
        Ok(true)
    }
}

//! A call's arguments as they stream in. They are read strictly and never repaired.

use serde_json::{Map, Value};

const MAX_DEPTH: usize = 32;

/// Follows brackets as text arrives, so that asking whether the object has closed costs nothing.
#[derive(Debug, Default)]
pub(super) struct Arguments {
    text: String,
    begun: bool,
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Arguments {
    pub(super) fn push(&mut self, piece: &str) {
        for byte in piece.bytes() {
            self.begun |= !byte.is_ascii_whitespace();
            match byte {
                _ if self.escaped => self.escaped = false,
                b'"' => self.in_string = !self.in_string,
                b'\\' if self.in_string => self.escaped = true,
                _ if self.in_string => {}
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
        self.text.push_str(piece);
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn is_blank(&self) -> bool {
        !self.begun
    }

    pub(super) fn is_open(&self) -> bool {
        self.depth > 0 || self.in_string
    }

    pub(super) fn is_closed(&self) -> bool {
        self.begun && !self.is_open()
    }

    /// The object, or the defect in words for the model. `cut` says that the reply hit its length limit here.
    pub(super) fn read(&self, cut: bool) -> Result<Value, String> {
        if cut && !self.is_closed() {
            return Err("the reply reached its length limit before the arguments ended; send shorter ones".into());
        }
        if self.is_blank() {
            return Ok(Map::new().into());
        }
        match serde_json::from_str(&self.text) {
            Ok(value) if depth(&value) > MAX_DEPTH => Err(format!("the arguments nest over {MAX_DEPTH} levels deep")),
            Ok(value @ Value::Object(_)) => Ok(value),
            Ok(_) => Err("the arguments must be a JSON object".into()),
            Err(error) => Err(format!("the arguments are not valid JSON: {error}")),
        }
    }
}

/// The parser's own limit bounds this recursion.
fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

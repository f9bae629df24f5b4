//! W3C Trace Context, as a client sends it.

use axum::http::HeaderMap;

/// The request's `traceparent`. The standard has a receiver ignore one that is malformed or repeated, and pass on a
/// later version's known fields as version 00.
pub(crate) fn parent(headers: &HeaderMap) -> Option<String> {
    let mut values = headers.get_all("traceparent").iter();
    let (Some(value), None) = (values.next(), values.next()) else { return None };
    let mut fields = value.to_str().ok()?.split('-');
    let mut hex = |digits: usize| {
        let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        fields.next().filter(|field| field.len() == digits && field.bytes().all(is_digit))
    };
    let (version, trace, span, flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
    let is_readable = version != "ff" && (version != "00" || fields.next().is_none());
    let is_named = [trace, span].iter().all(|id| id.bytes().any(|digit| digit != b'0'));
    (is_readable && is_named).then(|| format!("00-{trace}-{span}-{flags}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALID: &str = "00-0123456789abcdef0123456789abcdef-00000000000000a7-01";

    fn read(values: &[&str]) -> Option<String> {
        parent(&values.iter().map(|value| ("traceparent".parse().unwrap(), value.parse().unwrap())).collect())
    }

    #[test]
    fn only_one_well_formed_parent_is_passed_on() {
        assert_eq!(read(&[VALID]).as_deref(), Some(VALID));
        assert_eq!(read(&[&(VALID.replacen("00", "01", 1) + "-more")]).as_deref(), Some(VALID));
        for bad in [
            String::new(),
            VALID.to_uppercase(),
            VALID.replacen("00", "ff", 1),
            VALID.replace("a7", "00"),
            VALID.replace("a7", "7"),
            format!("{VALID}-more"),
        ] {
            assert_eq!(read(&[&bad]), None, "{bad}");
        }
        assert_eq!((read(&[]), read(&[VALID, VALID])), (None, None));
    }
}

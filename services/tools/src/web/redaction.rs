//! Hiding a secret that a server sends back.

use anyhow::anyhow;
use base64::{
    Engine as _,
    engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD},
};
use regex::Regex;

/// A shorter piece of base64 would turn up by chance.
const MIN_ENCODED_BYTES: usize = 6;

/// Matches the whole secret only. If pieces were hidden too, a model could have its guesses echoed, see which of them
/// vanish, and so spell the secret out.
#[derive(Clone, Default)]
pub(super) struct Redactor(Option<Regex>);

impl Redactor {
    /// `as_sent` is the form that the secret takes in a request.
    pub(super) fn new(secret: &str, as_sent: &str) -> anyhow::Result<Self> {
        // Inside a longer text, a secret has one of three forms in base64, depending on where it starts.
        let aligned = (0..3).filter_map(|skipped| {
            let rest = secret.as_bytes().get(skipped..)?;
            rest.get(..rest.len() / 3 * 3).filter(|groups| groups.len() >= MIN_ENCODED_BYTES)
        });
        let encoded = aligned.flat_map(|groups| [STANDARD_NO_PAD.encode(groups), URL_SAFE_NO_PAD.encode(groups)]);
        let forms = [as_sent.to_owned(), secret.to_owned()].into_iter().chain(encoded);
        let patterns: Vec<String> = forms.map(|form| form.bytes().map(however_escaped).collect()).collect();
        // The error would quote the pattern.
        Regex::new(&patterns.join("|")).map(|any| Self(Some(any))).map_err(|_| anyhow!("the key is too long"))
    }

    pub(super) fn hide(&self, text: String) -> String {
        match &self.0 {
            Some(secret) => secret.replace_all(&text, "[secret]").into_owned(),
            None => text,
        }
    }
}

/// Matches one byte as it is, or as JSON, a URL or HTML would write it.
fn however_escaped(byte: u8) -> String {
    if byte.is_ascii_alphanumeric() {
        return char::from(byte).into();
    }
    format!(r"(?:(?:%(?:25)?|\\+u00)(?i:{byte:02x})|&#?[[:alnum:]]{{2,6}};|\\*\x{byte:02x})")
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn escaped_copies_are_hidden_and_guesses_are_not() {
        let redactor = Redactor::new("sk_live/a+b&c", "sk_live/a+b&c").unwrap();
        let echoes = r"sk_live\/a\u002Bb\u0026c sk_live%2fa%2Bb%26c sk_live&#x2F;a&#43;b&amp;c";
        assert_eq!(redactor.hide(echoes.into()), "[secret] [secret] [secret]");
        assert_eq!(redactor.hide("sk_live/a+b&".into()), "sk_live/a+b&");
    }

    #[test]
    fn a_token_as_long_as_a_header_can_be_is_hidden() {
        let token = "aB3-x_9.Qr7zLm2Pk5Tw".repeat(400);
        assert_eq!(Redactor::new(&token, &token).unwrap().hide(format!("<{token}>")), "<[secret]>");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 32, ..ProptestConfig::default() })]

        #[test]
        fn no_common_encoding_lets_a_secret_through(secret in "[!-~]{12,40}", lead in "[a-z]{0,5}") {
            let (redactor, echo) = (Redactor::new(&secret, &secret).unwrap(), format!("{lead} {secret} end"));
            let json = serde_json::to_string(&echo).unwrap();
            let escaped = utf8_percent_encode(&echo, NON_ALPHANUMERIC).to_string();
            for encoded in [STANDARD_NO_PAD.encode(&echo), serde_json::to_string(&json).unwrap(), json, escaped, echo] {
                let shown = redactor.hide(encoded);
                prop_assert!(shown.contains("[secret]") && shown.len() < 32, "{shown}");
            }
        }
    }
}

//! What a model call costs.

mod list;

use std::time::Duration;

use anyhow::ensure;
use kit::config::Price;
use schemas::{Timestamp, money::Money, task::Usage};
use serde::{Deserialize, Serialize};

use crate::settings::Server;

const MILLION: u128 = 1_000_000;
const MAX_PRICE: Money = Money::from_nanos(10_000 * 1_000_000_000);
/// Request fields that buy another service than the one that the list prices.
const REPRICING_OPTIONS: [&str; 7] =
    ["audio", "inference_geo", "modalities", "service_tier", "serviceTier", "speed", "web_search_options"];

/// The parts of a call's input that a provider's cache served, and took in.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Cache {
    pub read_tokens: u64,
    pub write_tokens: u64,
}

/// The most that a million tokens of one call can cost, whatever the cache does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Peak {
    pub input: Money,
    pub output: Money,
}

/// One model's prices. The last that applies to a call prices all of it; with none, its cost is unknown.
pub(crate) struct Tariff(Vec<Rate>);

struct Rate {
    price: Price,
    /// It applies to a call with more input than this.
    above_tokens: Option<u64>,
    since: Timestamp,
}

impl Tariff {
    pub(crate) fn flat(price: Price) -> anyhow::Result<Self> {
        let dearest = dearest_input(&price).max(price.output);
        ensure!(dearest <= MAX_PRICE, "`price` is in US dollars for a million tokens, and at most {MAX_PRICE}");
        Ok(Self(vec![Rate { price, above_tokens: None, since: Timestamp::default() }]))
    }

    /// A name alone proves nothing: any server may borrow it, and a reseller sets its own prices.
    pub(crate) fn listed(server: &Server, model: &str) -> Self {
        let is_standard = !REPRICING_OPTIONS.iter().any(|option| server.options.contains_key(*option));
        let origin = server.base_url.origin().ascii_serialization();
        Self(if is_standard { list::rates(&origin, model) } else { Vec::new() })
    }

    /// Rounded up once, so that nothing with a price is free.
    pub(crate) fn cost(&self, usage: Usage, cache: Cache, at: Timestamp) -> Option<Money> {
        if usage.tokens() == 0 {
            return Some(Money::ZERO);
        }
        let applies = |rate: &&Rate| at >= rate.since && Some(usage.input_tokens) > rate.above_tokens;
        let price = self.0.iter().rfind(applies)?.price;
        let parts = [
            (usage.input_tokens.saturating_sub(cache.read_tokens + cache.write_tokens), price.input),
            (cache.read_tokens, price.cached_input.unwrap_or(price.input)),
            (cache.write_tokens, price.cache_write.unwrap_or(price.input)),
            (usage.output_tokens, price.output),
        ];
        Some(total(&parts))
    }

    /// For a call of up to this much input. It may end after a price has changed.
    pub(crate) fn peak(&self, input_tokens: u64, at: Timestamp) -> Option<Peak> {
        let latest = at + Duration::from_hours(24);
        let rates = self.0.iter().filter(|rate| latest >= rate.since && Some(input_tokens) > rate.above_tokens);
        let peaks = rates.map(|Rate { price, .. }| Peak { input: dearest_input(price), output: price.output });
        peaks.reduce(|a, b| Peak { input: a.input.max(b.input), output: a.output.max(b.output) })
    }
}

impl Peak {
    pub(crate) fn cost(self, input_tokens: u64, output_tokens: u64) -> Money {
        total(&[(input_tokens, self.input), (output_tokens, self.output)])
    }

    /// The most output that keeps a call's cost within `room`. `None` if its input alone costs more.
    pub(crate) fn output_within(self, room: Money, input_tokens: u64) -> Option<u64> {
        let left = (u128::from(room.nanos()) * MILLION).checked_sub(millionths(input_tokens, self.input))?;
        Some(left.checked_div(self.output.nanos().into()).and_then(|most| most.try_into().ok()).unwrap_or(u64::MAX))
    }
}

fn dearest_input(price: &Price) -> Money {
    price.input.max(price.cached_input.max(price.cache_write).unwrap_or_default())
}

fn millionths(tokens: u64, price: Money) -> u128 {
    u128::from(tokens) * u128::from(price.nanos())
}

fn total(parts: &[(u64, Money)]) -> Money {
    let sum: u128 = parts.iter().map(|&(tokens, price)| millionths(tokens, price)).sum();
    sum.div_ceil(MILLION).try_into().map_or(Money::MAX, Money::from_nanos)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::settings::Settings;

    const OPENAI: &str = "https://api.openai.com/v1";
    const NEW_YEAR: i64 = 1_798_761_600_000;

    fn tariff(base_url: &str, model: &str, extra: Value) -> Tariff {
        let mut table = json!({"provider": "openai", "base_url": base_url, "model": model});
        table.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        let config = serde_json::from_value(json!({"models": {"default": table}})).unwrap();
        Settings::resolve(&config, &|_| None).unwrap().tariff
    }

    fn cost_at(tariff: &Tariff, [input_tokens, read_tokens, write_tokens, output_tokens]: [u64; 4], at: i64) -> String {
        let usage = Usage { input_tokens, output_tokens, ..Usage::default() };
        let cost = tariff.cost(usage, Cache { read_tokens, write_tokens }, Timestamp::from_millis(at));
        cost.map_or("unknown".into(), |cost| cost.to_string())
    }

    fn cost(tariff: &Tariff, tokens: [u64; 4]) -> String {
        cost_at(tariff, tokens, NEW_YEAR)
    }

    #[test]
    fn each_kind_of_token_has_its_price() {
        let listed = tariff(OPENAI, "gpt-6-luna", json!({}));
        assert_eq!(cost(&listed, [10_000, 6_000, 3_000, 100]), "0.000585");
        assert_eq!(cost(&listed, [1, 1, 0, 0]), "0.00000001");
        let own = tariff(OPENAI, "gpt-6-luna", json!({"price": {"input": 0.0001, "output": 2}}));
        assert_eq!(cost(&own, [1_000_000, 500_000, 100, 1_000_000]), "2.0001");
        assert_eq!(cost(&own, [1, 0, 0, 0]), "0.000000001");
    }

    #[test]
    fn a_long_prompt_and_an_announced_change_have_their_own_prices() {
        let tiered = tariff(OPENAI, "gpt-5.5", json!({}));
        assert_eq!([272_000, 272_001].map(|input| cost(&tiered, [input, 0, 0, 1_000])), ["1.39", "2.76501"]);
        let changing = tariff("https://generativelanguage.googleapis.com/v1beta/openai", "gemini-3.8-flash", json!({}));
        assert_eq!([NEW_YEAR - 1, NEW_YEAR].map(|at| cost_at(&changing, [1_000_000, 0, 0, 0], at)), ["0.75", "1.50"]);
    }

    #[test]
    fn the_peak_covers_a_cache_write_a_long_prompt_and_a_change_at_midnight() {
        let peak = |tariff: &Tariff, input, at| {
            tariff.peak(input, Timestamp::from_millis(at)).map(|peak| format!("{} {}", peak.input, peak.output))
        };
        let tiered = tariff(OPENAI, "gpt-6-sol", json!({}));
        assert_eq!([272_000, 272_001].map(|input| peak(&tiered, input, 0).unwrap()), ["2.50 10.00", "5.00 15.00"]);
        let changing = tariff("https://generativelanguage.googleapis.com/v1beta/openai", "gemini-3.8-flash", json!({}));
        assert_eq!([0, NEW_YEAR - 1].map(|at| peak(&changing, 1, at).unwrap()), ["0.75 3.75", "1.50 7.50"]);
        assert_eq!(peak(&tariff(OPENAI, "unheard-of", json!({})), 1, 0), None);
    }

    #[test]
    fn a_makers_own_format_and_its_embeddings_have_list_prices() {
        let google = "https://generativelanguage.googleapis.com/v1beta";
        for (base_url, model, extra, million) in [
            ("https://api.anthropic.com/v1", "claude-sonnet-4-5", json!({"provider": "anthropic"}), "3.00"),
            (google, "gemini-2.5-flash", json!({"provider": "gemini"}), "0.30"),
            (google, "gemini-embedding-001", json!({"provider": "gemini"}), "0.15"),
            (OPENAI, "gpt-5-mini", json!({"provider": "openai-responses"}), "0.25"),
            (OPENAI, "text-embedding-3-small", json!({}), "0.02"),
        ] {
            assert_eq!(cost(&tariff(base_url, model, extra), [1_000_000, 0, 0, 0]), million, "{model}");
        }
    }

    #[test]
    fn a_listed_price_holds_only_for_its_makers_standard_service() {
        for (base_url, model, extra) in [
            ("http://127.0.0.1:11434/v1", "gpt-5.5", json!({})),
            ("https://api.openai.com.example/v1", "gpt-5.5", json!({})),
            ("https://api.anthropic.com/v1", "gpt-5.5", json!({})),
            (OPENAI, "gpt-5.5-pro", json!({})),
            (OPENAI, "gpt-5.5", json!({"options": {"service_tier": "priority"}})),
        ] {
            let tariff = tariff(base_url, model, extra);
            assert_eq!([[5, 0, 0, 5], [0; 4]].map(|tokens| cost(&tariff, tokens)), ["unknown", "0.00"], "{base_url}");
        }
    }
}

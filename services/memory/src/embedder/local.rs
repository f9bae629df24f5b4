//! A BERT sentence encoder on the processor, with its tokens' states averaged.

use std::{fs, os::unix::fs::FileExt, path::Path};

use anyhow::{Context as _, Error};
use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::BertModel;
use schemas::Digest;
use tokenizers::{Tokenizer, TruncationParams};

pub(super) const CONFIG: &str = "config.json";
pub(super) const TOKENIZER: &str = "tokenizer.json";
pub(super) const WEIGHTS: &str = "model.safetensors";
/// As sentence-transformers has it for this model.
const MAX_TOKENS: usize = 256;

pub(crate) struct Local {
    tokenizer: Tokenizer,
    model: BertModel,
}

/// Tells one model from another by a sample of its weights, wherever it is kept. Fails unless all its files are there.
pub(super) fn name_of(folder: &Path) -> std::io::Result<String> {
    [CONFIG, TOKENIZER].iter().try_for_each(|file| fs::metadata(folder.join(file)).map(drop))?;
    let (weights, mut sample) = (fs::File::open(folder.join(WEIGHTS))?, vec![0; 64 << 10]);
    let end = weights.metadata()?.len().saturating_sub(sample.len() as u64);
    weights.read_exact_at(&mut sample, end)?;
    Ok(format!("local:{:.12}", Digest::of(sample)))
}

impl Local {
    pub(super) fn load(folder: &Path) -> anyhow::Result<Self> {
        let read =
            |name| fs::read(folder.join(name)).with_context(|| format!("cannot read {}", folder.join(name).display()));
        let mut tokenizer = Tokenizer::from_bytes(read(TOKENIZER)?).map_err(Error::msg)?;
        let truncation = TruncationParams { max_length: MAX_TOKENS, ..TruncationParams::default() };
        tokenizer.with_padding(None).with_truncation(Some(truncation)).map_err(Error::msg)?;
        let weights = VarBuilder::from_buffered_safetensors(read(WEIGHTS)?, DType::F32, &Device::Cpu)?;
        Ok(Self { tokenizer, model: BertModel::load(weights, &serde_json::from_slice(&read(CONFIG)?)?)? })
    }

    /// One text at a time, since a batch would be padded to its longest.
    pub(super) fn embed(&self, text: &str) -> anyhow::Result<Vec<f32>> {
        let encoded = self.tokenizer.encode(text, true).map_err(Error::msg)?;
        let tokens = Tensor::new(encoded.get_ids(), &Device::Cpu)?.unsqueeze(0)?;
        Ok(self.model.forward(&tokens, &tokens.zeros_like()?, None)?.mean(1)?.squeeze(0)?.to_vec1()?)
    }
}

//! The start of the commands that we suggest, so that pasting one reaches the same installation.

use std::{env, path::PathBuf};

use super::screen::line;
use crate::{Target, default_data_dir};

/// Repeats only what the environment does not already say, and never the key.
pub(crate) fn program(target: &Target) -> String {
    let usual_data = env::var_os("CHANCERY_DATA").map_or_else(default_data_dir, PathBuf::from);
    let program = match &target.url {
        Some(url) if env::var("CHANCERY_URL").ok().as_ref() != Some(url) => format!("chancery --url {}", quoted(url)),
        None if target.data != usual_data => format!("chancery --data {}", quoted(&target.data.to_string_lossy())),
        _ => "chancery".into(),
    };
    let usual_authority = env::var_os("CHANCERY_CA_FILE").map(PathBuf::from);
    match target.ca_file.as_ref().filter(|_| target.ca_file != usual_authority) {
        Some(file) => format!("{program} --ca-file {}", quoted(&file.to_string_lossy())),
        None => program,
    }
}

pub(crate) fn quoted(word: &str) -> String {
    let plain = word.chars().all(|character| character.is_alphanumeric() || "/:._-".contains(character));
    line(if plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_one_word_in_a_shell() {
        assert_eq!(quoted("/srv/chancery-1"), "/srv/chancery-1");
        assert_eq!(quoted("Ann's $data; x"), r"'Ann'\''s $data; x'");
    }
}

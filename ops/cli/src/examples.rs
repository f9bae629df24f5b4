//! The examples at the end of each command's help.

use clap::Command;

/// One to a line, without the program's name.
const EXAMPLES: &str = include_str!("examples.txt");
/// Of a command that has others beneath it.
const MOST_SHOWN: usize = 4;

/// It visits every command, so it is only for when help is wanted.
pub(crate) fn added_to(command: Command) -> Command {
    beneath("", command)
}

fn beneath(path: &str, command: Command) -> Command {
    let shown = of(path).take(MOST_SHOWN).map(|example| format!("\n  chancery {example}")).collect::<String>();
    let earlier = command.get_after_help().map(|text| format!("{text}\n\n")).unwrap_or_default();
    command
        .after_help(format!("{earlier}Examples:{shown}"))
        .mut_subcommands(|inner| beneath(&format!("{path}{} ", inner.get_name()), inner))
}

/// `path` is empty, or ends with a space.
fn of(path: &str) -> impl Iterator<Item = &'static str> {
    EXAMPLES.lines().filter(move |example| example.starts_with(path) || *example == path.trim_end())
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::*;
    use crate::Cli;

    fn without_examples(path: &str, command: &Command) -> Vec<String> {
        let inner = command
            .get_subcommands()
            .flat_map(|inner| without_examples(&format!("{path}{} ", inner.get_name()), inner));
        inner.chain(of(path).next().is_none().then(|| path.into())).collect()
    }

    #[test]
    fn every_command_has_an_example_and_every_example_parses() {
        assert_eq!(without_examples("", &Cli::command()), [""; 0]);
        let refusal = |example: &str| {
            let words = shlex::split(&format!("chancery {example}").replace("DIGEST", &"0".repeat(64))).unwrap();
            let error =
                Cli::try_parse_from(words.into_iter().take_while(|word| !word.starts_with(['<', '>']))).err()?;
            Some(format!("{example}: {error}"))
        };
        assert_eq!(Vec::from_iter(EXAMPLES.lines().filter_map(refusal)), [""; 0]);
    }
}

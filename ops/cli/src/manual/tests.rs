//! The manual, held to the commands and the configuration that there are.

use std::{collections::BTreeSet, fs, path::Path};

use clap::{Command, CommandFactory as _, Parser as _, error::ErrorKind};
use kit::config::Config;
use serde_json::{Value, json};

use crate::Cli;

const DOCS: &str = "../../docs";
const NONE: [&str; 0] = [];

fn page(name: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(DOCS).join(name)).unwrap()
}

#[test]
fn the_manual_pages_do_not_name_the_home_of_whoever_wrote_them() {
    let folder = tempfile::tempdir().unwrap();
    super::write_pages(Some(folder.path()), Cli::command()).unwrap();
    for name in ["chancery.1", "chancery-tasks-show.1"] {
        let text = fs::read_to_string(folder.path().join(name)).unwrap();
        assert!(text.contains("[default: ~/.local/share/chancery]"), "{text}");
    }
}

/// The words that stand between backticks.
fn names(text: &str) -> BTreeSet<&str> {
    let is_gap = |letter: char| !letter.is_ascii_alphanumeric() && !"-_".contains(letter);
    text.lines().flat_map(|line| line.split('`').skip(1).step_by(2)).flat_map(|span| span.split(is_gap)).collect()
}

/// Without `list`, for which a bare noun stands.
fn commands(path: &[&str], command: &Command) -> Vec<String> {
    let inner = command.get_subcommands().filter(|inner| inner.get_name() != "list");
    let beneath = inner.flat_map(|inner| commands(&[path, &[inner.get_name()]].concat(), inner));
    beneath.chain((!path.is_empty()).then(|| path.join(" "))).collect()
}

#[test]
fn the_page_on_the_command_line_has_every_command() {
    let page = page("cli.md");
    let lines = Vec::from_iter(page.lines().map(names));
    let mut missing = commands(&[], &Cli::command());
    missing.retain(|command| !lines.iter().any(|line| command.split(' ').all(|word| line.contains(word))));
    assert_eq!(missing, NONE);
}

/// The words of each line of a shell's block that runs `chancery`, up to any redirection.
fn typed(page: &str) -> Vec<Vec<String>> {
    let page = page.replace("\\\n", "");
    let blocks = page.split("```").filter(|block| block.starts_with("sh\n") || block.starts_with("console\n"));
    let lines = blocks.flat_map(str::lines).filter_map(shlex::split).map(|words| {
        let words = words.into_iter().skip_while(|word| word == "$" || word == "sudo" || word.contains('='));
        Vec::from_iter(words.take_while(|word| !["<", ">", ">>", "2>", "|"].contains(&word.as_str())))
    });
    lines.filter(|words| words.first().is_some_and(|program| program == "chancery")).collect()
}

#[test]
fn what_the_pages_say_to_type_has_no_unknown_command_or_option() {
    let files = fs::read_dir(DOCS).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
    let pages = files.map(|path| page(path.file_name().unwrap()));
    let typed = Vec::from_iter(pages.chain([page("../README.md")]).flat_map(|page| typed(&page)));
    assert!(typed.len() > 100, "{typed:?}");
    // A value may be refused, since many only stand for one.
    let is_unknown =
        |error: clap::Error| matches!(error.kind(), ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand);
    let refused = typed.iter().filter(|words| Cli::try_parse_from(words.iter()).is_err_and(is_unknown));
    assert_eq!(Vec::from_iter(refused.map(|words| words.join(" "))), NONE);
}

/// The path of each key beneath the place where `nest` puts a value. A table lists its keys when it refuses another.
fn keys(nest: &dyn Fn(Value) -> Value) -> Vec<String> {
    let shapes: [fn(Value) -> Value; 3] = [|table| table, |table| json!([table]), |table| json!({ "name": table })];
    let of_shape = |shape: fn(Value) -> Value| {
        let refusal = serde_json::from_value::<Config>(nest(shape(json!({ "?": 0 })))).err()?.to_string();
        let known = refusal.strip_prefix("unknown field `?`")?.split('`').skip(1).step_by(2);
        let paths = known.flat_map(|key| {
            let beneath = keys(&|value| nest(shape(json!({ key: value }))));
            beneath.into_iter().map(move |inner| format!("{key}.{inner}")).chain([key.to_owned()])
        });
        Some(paths.collect::<Vec<_>>())
    };
    shapes.into_iter().find_map(of_shape).unwrap_or_default()
}

#[test]
fn each_key_of_the_configuration_is_in_its_section_or_on_a_page_that_it_links_to() {
    let (reference, mut missing) = (page("configuration.md"), keys(&|table| table));
    for nested in ["models.price.input", "rules.up_to", "gateways.chats.trust_cap"] {
        assert!(missing.iter().any(|key| key == nested), "{nested} is not among {missing:?}");
    }
    for section in reference.split("\n## ") {
        let tables = names(section.lines().next().unwrap());
        let linked = section.split("](").skip(1).filter_map(|link| link.split(['#', ')']).next());
        let text = section.to_owned() + &linked.filter(|name| name.ends_with(".md")).map(page).collect::<String>();
        let described = names(&text);
        missing.retain(|path| {
            let mut steps = path.split('.');
            !(steps.next().is_some_and(|table| tables.contains(table)) && steps.all(|key| described.contains(key)))
        });
    }
    assert_eq!(missing, NONE);
}

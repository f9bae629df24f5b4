use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

const CLEAN: &str = "---\nhandle: \"@tea\"\ndescription: \"Brew tea. Trigger: someone is thirsty\"\ntools: [fs_read, web_*]\n\
                     limits:\n  model_calls: 3\n---\nYou brew tea.\n\n---\nNever coffee.\n";

#[test]
fn a_file_as_people_save_or_type_it_reads_as_a_clean_one() {
    let clean = AgentFile::read(CLEAN).unwrap();
    assert_eq!(clean.definition.persona, "You brew tea.\n\n---\nNever coffee.");
    for saved in [format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")), CLEAN.replace('\n', "\r")] {
        assert_eq!(AgentFile::read(&saved).unwrap(), clean);
    }
    for typed in [
        CLEAN.replace('"', ""),
        CLEAN.replace("handle: \"@tea\"", "Handle :  @Tea  # the name"),
        CLEAN.replace("[fs_read, web_*]", "fs_read, web_*"),
        CLEAN.replace("[fs_read, web_*]", "\n  - fs_read\n\n  - web_*"),
        format!("\n\n{}", CLEAN.replacen("---\n", "--- \n", 2)),
        CLEAN.replace("limits:", "skills:\nmodel:\nlimits:"),
    ] {
        assert_eq!(AgentFile::read(&typed).map(|file| file.definition), Ok(clean.definition.clone()), "{typed}");
    }
}

#[test]
fn a_fault_gives_its_line_and_its_fix() {
    for (old, new, line, fix) in [
        ("tools:", "tool:", 4, "write `tools`"),
        ("handle:", "name:", 2, "write `handle`"),
        ("model_calls", "model_call", 6, "write `model_calls`"),
        (": 3", ": 0", 6, "a whole number above 0"),
        (": 3", ": lots", 6, "a whole number above 0"),
        ("  model_calls", "\tmodel_calls", 6, "spaces, not tabs"),
        ("@tea", "@green tea", 2, "letters, digits"),
        ("@tea", "default", 2, "another handle"),
        ("[fs_read, web_*]", "\n  - fs_read\n  - web_[", 4, "write names as in"),
        ("[fs_read, web_*]", "{fs_read: yes}", 4, "write a list"),
        ("limits:", "tools: []\nlimits:", 5, "each key once"),
        ("You brew tea.\n\n---\nNever coffee.", "", 7, "below the second"),
        ("---\nhandle", "# Tea\n---\nhandle", 1, "start it with"),
    ] {
        let faults = AgentFile::read(&CLEAN.replacen(old, new, 1)).unwrap_err();
        assert!(faults[0].line == line && faults[0].fix.contains(fix), "{new:?}: {faults:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_file_loads_or_names_a_line_of_its_own(at in 0..CLEAN.len(), noise in r#"[\[\]{}&*!|>'"%@`#:,\-\n\t €a]{0,6}"#) {
        let (start, end) = CLEAN.split_at(at);
        let text = [start, &noise, end].concat();
        if let Err(faults) = AgentFile::read(&text) {
            prop_assert!(!faults.is_empty() && faults.iter().all(|fault| (1..=text.lines().count()).contains(&fault.line)));
        }
    }
}

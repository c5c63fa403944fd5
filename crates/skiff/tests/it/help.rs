//! The examples in `--help`, and shell completions.

use std::process::Command;

fn printed(arguments: &[&str]) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_skiff"))
        .args(arguments)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{arguments:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// The indented lines below a heading.
fn section<'h>(help: &'h str, heading: &str) -> impl Iterator<Item = &'h str> {
    help.lines()
        .skip_while(move |line| !line.starts_with(heading))
        .skip(1)
        .map_while(|line| line.strip_prefix("  "))
}

#[test]
fn every_command_has_an_example_that_parses() {
    let mut pending = vec!["skiff".to_owned()];
    let mut seen = Vec::new();
    while let Some(command) = pending.pop() {
        let help = printed(
            &command
                .split(' ')
                .skip(1)
                .chain(["--help"])
                .collect::<Vec<_>>(),
        );
        assert!(
            section(&help, "Example").any(|example| example.starts_with(&command)),
            "{command} has no example"
        );
        for example in section(&help, "Example") {
            // A flag that does not exist is refused before --help is reached.
            let own = example
                .split(' ')
                .skip(1)
                .take_while(|word| !["--", ">", "|"].contains(word));
            printed(&own.chain(["--help"]).collect::<Vec<_>>());
        }
        let names = section(&help, "Commands:").filter_map(|line| line.split(' ').next());
        pending.extend(
            names
                .filter(|name| !["", "help"].contains(name))
                .map(|name| format!("{command} {name}")),
        );
        seen.push(command);
    }
    assert!(
        seen.iter().any(|command| command == "skiff fault add"),
        "{seen:?}"
    );
}

#[test]
fn bash_completes_a_flag_and_other_shells_get_a_script() {
    let script = r#"source <("$0" completions bash); COMP_WORDS=(skiff fault add --lose); COMP_CWORD=3
        _skiff skiff --lose add; echo "${COMPREPLY[@]}""#;
    let output = Command::new("bash")
        .args(["-c", script, env!("CARGO_BIN_EXE_skiff")])
        .output()
        .unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap(), "--lose-reply\n");
    for shell in ["zsh", "fish"] {
        assert!(
            printed(&["completions", shell]).contains("enable-faults"),
            "{shell}"
        );
    }
}

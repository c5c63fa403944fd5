//! What can be told of a container's command without running it.
//!
//! Only `true`, `false`, `sleep` and plain `sh -c` lists are read. A script with a condition, a pipe, a subshell
//! or a loop that can end says nothing.

use std::time::Duration;

const SHELLS: [&str; 5] = ["sh", "ash", "bash", "dash", "zsh"];
/// After one of these, the order of the commands or the meaning of `exit` is no longer plain.
const OPAQUE_WORDS: &str =
    "if for while until case select function { ! trap eval . source return kill alias";

/// All that is kept of a container's command and arguments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub(crate) struct Command {
    /// There is one, and it has none of the words with which people keep a container alive.
    pub(super) is_brief: bool,
    pub(crate) exit: Option<EvidentExit>,
    /// It evidently gets to `sleep infinity`, `tail -f` or a `while true` that nothing leaves.
    pub(crate) never_ends: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub(crate) struct EvidentExit {
    pub(crate) code: u8,
    /// What it sleeps first.
    pub(crate) after: Duration,
    /// It first runs other programs, so it exits only if those do.
    pub(crate) runs_others: bool,
}

impl Command {
    /// `words` are the command and then the arguments.
    pub(crate) fn read(words: &[String]) -> Self {
        let mut parts = words
            .iter()
            .flat_map(|word| word.split(|c: char| !c.is_ascii_alphanumeric()));
        let idles = parts.any(|part| matches!(part, "sleep" | "tail" | "pause" | "while"));

        let mut shell = Shell::default();
        Self {
            is_brief: !words.is_empty() && !idles,
            exit: evident_exit(&mut shell, words),
            never_ends: shell.never_ends,
        }
    }
}

fn evident_exit(shell: &mut Shell, words: &[String]) -> Option<EvidentExit> {
    let (program, arguments) = words.split_first()?;

    match base_name(program) {
        "true" => Some(shell.exit(0)),
        "false" => Some(shell.exit(1)),
        name if SHELLS.contains(&name) => {
            let (options, rest) = split_options(arguments);
            shell.set(options);
            has_option(options, '-', 'c').then_some(())?;

            // Success says nothing if an unknown program had a part in it.
            let exit = shell.run(&parse(rest.first()?)?)?;
            Some(exit).filter(|exit| exit.code != 0 || !exit.runs_others)
        }
        "sleep" => shell.status_of(words).map(|code| shell.exit(code)),
        _ => {
            shell.never_ends = waits_for_ever(words);
            None
        }
    }
}

fn waits_for_ever(words: &[String]) -> bool {
    match words {
        [program, time] if base_name(program) == "sleep" => matches!(&**time, "inf" | "infinity"),
        [program, option, file] => {
            base_name(program) == "tail" && option == "-f" && file == "/dev/null"
        }
        _ => false,
    }
}

fn is_endless_loop(commands: &[Simple]) -> bool {
    let mut words = commands.iter().flat_map(|command| &command.words);
    let is_loop = matches!(&commands[0].words[..], [word, test] if word == "while" && (test == "true" || test == ":"));
    is_loop
        && !words.any(|word| {
            matches!(
                &**word,
                "break" | "exit" | "exec" | "kill" | "eval" | "." | "source"
            )
        })
}

fn base_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

/// A shell's leading options, in which `-o` takes a value, and what follows them.
fn split_options(arguments: &[String]) -> (&[String], &[String]) {
    let mut count = 0;
    while let Some(option) = arguments.get(count).filter(|it| it.starts_with('-')) {
        count += if option.ends_with('o') { 2 } else { 1 };
    }
    arguments.split_at(count.min(arguments.len()))
}

fn has_option(options: &[String], sign: char, letter: char) -> bool {
    let mut short = options.iter().filter_map(|it| it.strip_prefix(sign));
    short.any(|letters| !letters.starts_with('-') && letters.contains(letter))
}

/// When a command runs, given the status of the one before it.
#[derive(Clone, Copy, PartialEq)]
enum Link {
    Always,
    OnSuccess,
    OnFailure,
}

struct Simple {
    link: Link,
    words: Vec<String>,
}

/// `None` if the script is more than a list of simple commands.
fn parse(script: &str) -> Option<Vec<Simple>> {
    let mut commands = Vec::new();
    let mut link = Link::Always;
    let mut words = Vec::new();
    let mut word: Option<String> = None;

    let mut input = script.chars().chain(['\n']).peekable();
    while let Some(character) = input.next() {
        let next_link = match character {
            ';' | '\n' => Link::Always,
            '&' if input.next_if_eq(&'&').is_some() => Link::OnSuccess,
            '|' if input.next_if_eq(&'|').is_some() => Link::OnFailure,
            ' ' | '\t' => {
                words.extend(word.take());
                continue;
            }
            '#' if word.is_none() => {
                while input.next_if(|it| *it != '\n').is_some() {}
                continue;
            }
            '\\' if input.next_if_eq(&'\n').is_some() => continue,
            _ => {
                extend_word(word.get_or_insert_default(), character, &mut input)?;
                continue;
            }
        };

        // A list goes on over a line that ends in an operator.
        words.extend(word.take());
        if !words.is_empty() {
            let words = std::mem::take(&mut words);
            commands.push(Simple { link, words });
            link = next_link;
        }
    }
    Some(commands)
}

fn extend_word(
    word: &mut String,
    character: char,
    input: &mut impl Iterator<Item = char>,
) -> Option<()> {
    match character {
        '\\' => word.push(input.next()?),
        '\'' | '"' => loop {
            match input.next()? {
                '\\' if character == '"' => word.push(input.next()?),
                inner if inner == character => break,
                inner => word.push(inner),
            }
        },
        '&' if word.ends_with('>') => word.push(character),
        '<' if word.ends_with('<') => return None,
        '&' | '|' | '(' | ')' | '`' => return None,
        _ => word.push(character),
    }
    Some(())
}

#[derive(Default)]
struct Shell {
    exits_on_error: bool,
    slept: Duration,
    has_run_others: bool,
    never_ends: bool,
}

impl Shell {
    fn exit(&self, code: u8) -> EvidentExit {
        EvidentExit {
            code,
            after: self.slept,
            runs_others: self.has_run_others,
        }
    }

    fn set(&mut self, options: &[String]) {
        let is_named = |sign| {
            options
                .windows(2)
                .any(|pair| pair[0] == sign && pair[1] == "errexit")
        };
        self.exits_on_error |= has_option(options, '-', 'e') || is_named("-o");
        self.exits_on_error &= !has_option(options, '+', 'e') && !is_named("+o");
    }

    fn run(&mut self, commands: &[Simple]) -> Option<EvidentExit> {
        // `None` after a program that is not known.
        let mut status = Some(0);

        for (index, Simple { link, words }) in commands.iter().enumerate() {
            let name = words[0].as_str();
            if OPAQUE_WORDS.split(' ').any(|word| word == name) {
                self.never_ends = *link == Link::Always && is_endless_loop(&commands[index..]);
                return None;
            }

            match (link, status) {
                (Link::Always, _) | (Link::OnSuccess, Some(0)) | (Link::OnFailure, Some(1..)) => {}
                (_, Some(_)) => continue,
                (_, None) if matches!(name, "exit" | "exec" | "set") => return None,
                (_, None) => continue,
            }

            status = match (name, &words[1..]) {
                ("exit", []) => return Some(self.exit(status?)),
                ("exit", [code, ..]) => return Some(self.exit(code.parse::<u32>().ok()? as u8)),
                ("exec", command) => return self.status_of(command).map(|code| self.exit(code)),
                _ => self.status_of(words),
            };

            if self.never_ends {
                return None;
            }

            // A failure that `&&` or `||` looks at does not end the script.
            let is_tested = commands
                .get(index + 1)
                .is_some_and(|next| next.link != Link::Always);
            if let Some(code @ 1..) = status.filter(|_| self.exits_on_error && !is_tested) {
                return Some(self.exit(code));
            }
        }
        Some(self.exit(status?))
    }

    fn status_of(&mut self, words: &[String]) -> Option<u8> {
        let (program, arguments) = words.split_first()?;
        let pause = || {
            Duration::try_from_secs_f64(arguments.first()?.trim_end_matches('s').parse().ok()?).ok()
        };

        match base_name(program) {
            "true" | ":" | "echo" | "printf" => {}
            "false" => return Some(1),
            "set" => self.set(arguments),
            "sleep" if pause().is_some() => self.slept = self.slept.saturating_add(pause()?),
            _ => {
                self.has_run_others = true;
                self.never_ends = waits_for_ever(words);
                return None;
            }
        }
        Some(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Such as `1 after 5s if others end`.
    fn reading(words: &[&str]) -> String {
        let words: Vec<_> = words.iter().map(ToString::to_string).collect();
        let command = Command::read(&words);
        let Some(exit) = command.exit else {
            return if command.never_ends {
                "never"
            } else {
                "unknown"
            }
            .into();
        };

        let after = Some(exit.after).filter(|after| !after.is_zero());
        let after = after
            .map(|after| format!(" after {after:?}"))
            .unwrap_or_default();
        let others = if exit.runs_others {
            " if others end"
        } else {
            ""
        };
        format!("{}{after}{others}", exit.code)
    }

    #[test]
    fn only_plain_commands_are_read() {
        for (words, expected) in [
            (&["false"][..], "1"),
            (&["/bin/true"], "0"),
            (&["wget", "false"], "unknown"),
            (&["sh", "exit 1"], "unknown"),
            (&["/bin/bash", "-ec", "false; echo ok"], "1"),
            (&["bash", "-e", "-o", "pipefail", "-c", "false; true"], "1"),
            (&["sh", "-c", "--", "exit 4"], "4"),
            (&["python", "-c", "exit 1"], "unknown"),
            (&["/bin/sleep", "infinity"], "never"),
            (&[], "unknown"),
        ] {
            assert_eq!(reading(words), expected, "{words:?}");
        }
    }

    #[test]
    fn what_a_script_is_said_to_exit_with_is_what_a_shell_gives() {
        for (script, expected) in [
            ("exit 3", "3"),
            ("exit 257", "1"),
            ("echo 'a; exit 2' \"&& exit 2\"", "0"),
            ("echo broken >&2 && exit 1", "1"),
            ("false; true", "0"),
            ("false; exit", "1"),
            ("false || true", "0"),
            ("false && exit 3 || exit 4", "4"),
            ("true ||\n  exit 1", "0"),
            ("set -eu\nfalse\nexit 0", "1"),
            ("set -e; false && true; exit 0", "0"),
            ("set -e; set +e; false; true", "0"),
            ("# exit 1\nexit 0 # exit 2", "0"),
            ("exec false; exit 0", "1"),
            ("sleep 0.01; exit 2", "2 after 10ms"),
            ("pwd; exit 1", "1 if others end"),
            ("pwd; exit 0", "unknown"),
            ("pwd || exit 1", "unknown"),
            ("pwd && exit 0; exit 1", "unknown"),
            ("if pwd; then exit 0; fi; exit 1", "unknown"),
            ("trap 'exit 0' EXIT; exit 1", "unknown"),
            ("f() { exit 1; }", "unknown"),
            ("false | true", "unknown"),
            ("cat <<E\nexit 1\nE", "unknown"),
            ("pwd; tail -f /dev/null; exit 1", "never"),
            ("while true; do sleep 1; done", "never"),
            ("while :; do pwd && break; done", "unknown"),
            ("pwd || sleep infinity", "unknown"),
            ("exit $CODE", "unknown"),
            ("echo 'open; exit 1", "unknown"),
        ] {
            assert_eq!(reading(&["sh", "-c", script]), expected, "{script}");

            if let Some(Ok(code)) = expected.split(' ').next().map(str::parse) {
                let real = std::process::Command::new("sh")
                    .args(["-c", script])
                    .output();
                assert_eq!(real.unwrap().status.code(), Some(code), "{script}");
            }
        }
    }
}

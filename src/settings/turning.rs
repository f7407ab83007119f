//! Puts a knob's value into the command that launches the engine.

use super::engine_flags::last_value;
use super::knob::{Knob, KnobValue};
use super::launch::{Engine, LaunchSettings};
use super::tips::nearest;
use super::values::Secret;
use crate::error::{Error, Result, require};
use std::borrow::Cow;

impl LaunchSettings {
    /// The launch command, the engine's flags and its variables' values.
    fn texts(&self) -> impl Iterator<Item = &str> {
        let variables = self.engine_env.iter().map(|(_, value)| value);
        self.launch.iter().chain(&self.engine_flags).chain(variables).map(|text| text.0.as_str())
    }

    /// Those of the launch command, and then the engine's flags.
    pub fn engine_words(&self) -> Vec<String> {
        let launch = self.launch.iter().flat_map(|command| command.0.split_whitespace());
        launch.chain(self.engine_flags.iter().map(|flag| flag.0.as_str())).map(String::from).collect()
    }

    pub fn has_mark_for(&self, knob: &Knob) -> bool {
        self.texts().any(|text| text.contains(&mark_of(&knob.name)))
    }

    /// A knob whose mark is misspelt would be appended as a flag, and change nothing.
    pub fn check_marks(&self, knobs: &[Knob]) -> Result<()> {
        let marks = self.texts().flat_map(|text| text.split('{').skip(1)).filter_map(|rest| rest.split_once('}'));
        let unfilled = marks.map(|(name, _)| name).filter(|&name| knobs.iter().all(|knob| knob.name != name));
        let unmarked = || knobs.iter().filter(|knob| !self.has_mark_for(knob)).map(|knob| knob.name.as_str());
        for name in unfilled.filter(|&name| name != "port") {
            if let Some(meant) = nearest(&name.to_lowercase(), unmarked()) {
                return Err(Error::input(format!("no --try fills {{{name}}}; did you mean {{{meant}}}?")));
            }
        }
        Ok(())
    }

    /// A flag that is written in the launch command can be given again, but not taken away.
    pub fn check_can_turn(&self, knob: &Knob, value: &KnobValue) -> Result<()> {
        let words =
            Vec::from_iter(self.launch.iter().flat_map(|command| command.0.split_whitespace()).map(String::from));
        let is_written = last_value(&words, &[&knob.plain_name()]).is_some() && !self.has_mark_for(knob);
        require!(
            !is_written || *value != KnobValue::LeftOut,
            "--launch has {}, so that cannot be left out; take it out of the command",
            knob.name
        );
        Ok(())
    }

    /// The place of the value that the knob has with no tuning. `None` where that is the engine's own, or none of its.
    pub fn untuned_place(&self, knob: &Knob) -> Option<usize> {
        if self.has_mark_for(knob) {
            return Some(0);
        }
        let is_given = |value: &KnobValue| match (last_value(&self.engine_words(), &[&knob.plain_name()]), value) {
            (None, KnobValue::LeftOut) | (Some(_), KnobValue::Switch(true)) => true,
            (Some(given), KnobValue::Text(text)) => given == *text,
            _ => false,
        };
        knob.values.iter().position(is_given)
    }

    pub(super) fn turn(&mut self, name: &str, value: &KnobValue) {
        let mark = mark_of(name);
        if self.texts().any(|text| text.contains(&mark)) {
            return self.fill(&mark, &if *value == KnobValue::LeftOut { String::new() } else { value.to_string() });
        }
        let flag = if name.starts_with('-') { name.to_owned() } else { format!("--{name}") };
        let plain = name.trim_start_matches('-');
        let opposite = plain.strip_prefix("no-").map_or(format!("--no-{plain}"), |positive| format!("--{positive}"));
        self.take_back(&flag);
        self.take_back(&opposite);
        let words = match value {
            KnobValue::Text(text) => vec![flag, text.clone()],
            KnobValue::Switch(true) => vec![flag],
            // Leaving it out would leave on what is on by default. SGLang's switches are all off, and have no opposites.
            KnobValue::Switch(false) if self.engine != Some(Engine::Sglang) => vec![opposite],
            KnobValue::Switch(false) | KnobValue::LeftOut => Vec::new(),
        };
        self.engine_flags.extend(words.into_iter().map(Secret));
    }

    fn fill(&mut self, mark: &str, value: &str) {
        if let Some(Secret(command)) = &mut self.launch {
            *command = filled_for_shell(command, mark, value);
        }
        self.engine_flags.retain(|flag| flag.0 != mark || !value.is_empty());
        for Secret(text) in self.engine_flags.iter_mut().chain(self.engine_env.iter_mut().map(|(_, text)| text)) {
            *text = text.replace(mark, value);
        }
    }

    /// With its values.
    fn take_back(&mut self, flag: &str) {
        let mut is_its = false;
        self.engine_flags.retain(|Secret(word)| {
            if word.starts_with('-') && word.parse::<f64>().is_err() {
                is_its = word.split('=').next().unwrap_or_default().replace('_', "-") == flag.replace('_', "-");
            }
            !is_its
        });
    }
}

fn mark_of(name: &str) -> String {
    format!("{{{name}}}")
}

/// The value stays one word of text, whether or not the mark stands within quotes.
fn filled_for_shell(command: &str, mark: &str, value: &str) -> String {
    let mut parts = command.split(mark);
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let in_single_quotes = value.replace('\'', r"'\''");
        let escaped: Cow<str> = match open_quote(&filled) {
            Some('\'') => in_single_quotes.into(),
            Some(_) => {
                value.chars().flat_map(|c| "\\\"$`".contains(c).then_some('\\').into_iter().chain([c])).collect()
            }
            None if value.chars().all(|c| c.is_alphanumeric() || "-_./=:,@+".contains(c)) => value.into(),
            None => format!("'{in_single_quotes}'").into(),
        };
        filled += &escaped;
        filled += part;
    }
    filled
}

fn open_quote(text: &str) -> Option<char> {
    let mut open = None;
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match (open, c) {
            (None | Some('"'), '\\') => _ = chars.next(),
            (None, '\'' | '"') => open = Some(c),
            (Some(quote), _) if quote == c => open = None,
            _ => {}
        }
    }
    open
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::RunSpec;

    #[test]
    fn a_value_reaches_the_program_as_it_was_typed_under_any_quotes() {
        for value in ["8", "a b", r#"{"k": "it's $HOME `id` \n"}"#, "; exit 3"] {
            for mark in ["{v}", "'{v}'", "\"{v}\"", "''{v}\"\""] {
                let line = filled_for_shell(&format!("printf '%s|' \\' {mark} {mark}"), "{v}", value);
                let printed = std::process::Command::new("sh").args(["-c", &line]).output().unwrap().stdout;
                assert_eq!(String::from_utf8(printed).unwrap(), format!("'|{value}|{value}|"), "{line}");
            }
        }
    }

    #[test]
    fn a_knob_takes_the_place_of_the_users_own_flag() {
        let flags = "--engine sim -- --max_seqs 2 --seed -1 --no-cache --other=3 --wait=4 --size {size}";
        let mut launch = RunSpec::from_flags(flags).unwrap().launch;
        launch.turn("max-seqs", &KnobValue::Text("8".into()));
        launch.turn("seed", &KnobValue::LeftOut);
        launch.turn("cache", &KnobValue::Switch(true));
        launch.turn("wait", &KnobValue::Switch(false));
        launch.turn("size", &KnobValue::Text("5".into()));
        assert_eq!(launch.engine_words().join(" "), "--other=3 --size 5 --max-seqs 8 --cache --no-wait");
    }
}

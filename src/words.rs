//! Figures and outside text as they stand in a sentence.

use std::borrow::Cow;

/// Words from outside as one bounded line, which is safe to print on a terminal.
pub fn printable(text: &str) -> String {
    const LONGEST_CHARS: usize = 2_000;
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    words.flat_map(|word| " ".chars().chain(word.chars())).skip(1).take(LONGEST_CHARS).collect()
}

/// With its control characters written out as in JSON, but for line ends and tabs.
pub fn escaped_for_terminal(text: &str) -> Cow<'_, str> {
    // The second kind turns the direction of what follows.
    let is_unsafe = |c: char| {
        (c.is_control() && !"\n\t".contains(c)) || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars().map(|c| if is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect()
}

/// Such as "1 commit" or "2 commits".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn percent(share: f64) -> String {
    if share.is_finite() { format!("{:+.1}%", share * 100.0) } else { "up from 0".into() }
}

/// Two decimals, and more where those would hide a small figure.
pub fn decimal(figure: f64) -> String {
    let decimals = if figure == 0.0 { 2.0 } else { (2.0 - figure.abs().log10().floor()).clamp(2.0, 6.0) };
    format!("{figure:.0$}", decimals as usize)
}

/// For reading at a glance: three digits or the whole number, in groups.
pub fn rounded(figure: f64) -> String {
    if figure.abs() < 99.95 {
        let decimals = if figure == 0.0 { 0.0 } else { (2.0 - figure.abs().log10().floor()).min(6.0) };
        return format!("{figure:.0$}", decimals as usize);
    }
    indicatif::HumanFloatCount(figure.round()).to_string()
}

/// Such as "99%" or "99.95%". It is rounded down, so that nearly all never reads as all.
pub fn share_words(share: f64) -> String {
    format!("{}%", (share * 1e4 + 1e-6).floor() / 100.0)
}

/// Such as "40 s" or "3 min".
pub fn time_words(seconds: f64) -> String {
    match seconds {
        ..90.0 => format!("{:.0} s", seconds.max(1.0)),
        ..5400.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

/// A failure's first line, less what it says of a log.
pub fn without_log(reason: &str) -> &str {
    let first = reason.lines().next().unwrap_or_default();
    first.split(". Its log, ").next().unwrap_or(first)
}

pub const SIMULATED: &str = "Simulated figures say nothing about any real model or hardware.";

/// With commas between them.
pub fn listed(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

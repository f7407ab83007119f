//! vLLM's console layout.

use crate::record::Lengths;
use std::fmt::{Display, Write};

const WIDTH: usize = 50;
pub const MISSING: &str = "n/a";

#[derive(Default)]
pub struct ConsoleTable(String);

/// A server may have chosen the text.
fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

impl ConsoleTable {
    pub fn line(&mut self, text: impl Display) {
        // Writing to a string cannot fail.
        let _ = writeln!(self.0, "{text}");
    }

    pub fn title(&mut self, title: &str) {
        self.line(format_args!("{title:=^WIDTH$}"));
    }

    pub fn section(&mut self, title: &str) {
        self.line(format_args!("{title:-^WIDTH$}"));
    }

    pub fn row(&mut self, label: &str, value: impl Display) {
        self.line(format_args!("{:<40} {:<10}", format!("{}:", one_line(label)), one_line(&value.to_string())));
    }

    pub fn optional(&mut self, label: &str, value: Option<impl Display>) {
        self.row(label, value.map_or_else(|| MISSING.to_owned(), |value| value.to_string()));
    }

    pub fn figure(&mut self, label: &str, value: Option<f64>) {
        self.optional(label, value.map(|value| format!("{value:.2}")));
    }

    pub fn lengths(&mut self, what: &str, lengths: &Lengths) {
        let spread = lengths.min.zip(lengths.max).zip(lengths.mean());
        self.optional(
            &format!("{what} length (min/mean/max)"),
            spread.map(|((min, max), mean)| format!("{min}/{mean:.1}/{max}")),
        );
    }

    pub fn into_text(self) -> String {
        self.0
    }
}

//! Writes a page part by part, so that it is never in memory whole.

use super::colours::style;
use minijinja::{Environment, value::Serde};
use serde::Serialize;
use serde_json::json;
use std::io::{self, Write};

/// Every part has the macros `draw` and `tabulate`.
const MACROS: &str = include_str!("macros.html");

pub struct Html<'a>(&'a mut dyn Write);

impl<'a> Html<'a> {
    pub fn open(out: &'a mut dyn Write, title: &str) -> io::Result<Self> {
        let mut html = Self(out);
        html.add(include_str!("head.html"), json!({"title": title, "style": style()}))?;
        Ok(html)
    }

    pub fn add(&mut self, template: &str, values: impl Serialize) -> io::Result<()> {
        self.add_each(template, [values])
    }

    pub fn add_each(&mut self, template: &str, parts: impl IntoIterator<Item = impl Serialize>) -> io::Result<()> {
        let environment = Environment::new();
        let source = [MACROS, template].concat();
        // The name's ending has all text escaped.
        let template = environment.template_from_named_str("part.html", &source).map_err(io::Error::other)?;
        let mut texts = parts.into_iter().map(|values| template.render(Serde(values)).map_err(io::Error::other));
        texts.try_for_each(|text| writeln!(self.0, "{}", text?))
    }

    pub fn add_note(&mut self, words: &str) -> io::Result<()> {
        self.add(r#"<p class="note">{{ words }}</p>"#, json!({"words": words}))
    }

    pub fn close(mut self) -> io::Result<()> {
        self.add_note(concat!("Made by tokpace ", env!("CARGO_PKG_VERSION"), "."))?;
        write!(self.0, "</body>\n</html>")
    }
}

//! TOML and JSON as one tree, in which every value knows its line.

use crate::error::{Error, Result};
use crate::words::printable;
use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use serde_json::Value;
use std::fmt;
use std::rc::Rc;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

#[derive(Debug, Clone, PartialEq)]
pub struct Place {
    pub file: Rc<str>,
    /// `None` for the command line, or a whole file.
    pub line: Option<usize>,
}

#[derive(Debug, Clone)]
pub struct Node {
    pub data: Data,
    /// Its key's, where it has one.
    pub place: Place,
}

#[derive(Debug, Clone)]
pub enum Data {
    Null,
    Bool(bool),
    Whole(i128),
    Real(f64),
    Text(String),
    List(Vec<Node>),
    Table(Vec<(String, Node)>),
}

struct Reader {
    file: Rc<str>,
    line_ends: Vec<usize>,
}

pub fn parse(file: &str, text: &str, is_json: bool) -> Result<Node> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    // DOS ends a file so.
    let text = text.trim_end_matches('\u{1a}');
    let reader = Reader { file: file.into(), line_ends: text.match_indices('\n').map(|(at, _)| at).collect() };
    if !is_json {
        return match DeTable::parse(text) {
            Ok(table) => reader.toml(&Spanned::new(0..0, DeValue::Table(table.into_inner())), 0),
            Err(error) => Err(reader.syntax_error(text, error.span().map_or(0, |span| span.start), error.message())),
        };
    }
    // Comments and trailing commas are plain in meaning. A missing comma may stand for a lost line.
    let options = jsonc_parser::ParseOptions {
        allow_missing_commas: false,
        allow_loose_object_property_names: false,
        ..Default::default()
    };
    match jsonc_parser::parse_to_ast(text, &Default::default(), &options).map(|parsed| parsed.value) {
        Ok(Some(value)) => reader.json(&value, value.start()),
        Ok(None) => Err(Error::input(format!("{file} is empty"))),
        Err(error) => Err(reader.syntax_error(text, error.range().start, &error.kind().to_string())),
    }
}

impl Reader {
    fn place(&self, offset: usize) -> Place {
        Place { file: self.file.clone(), line: Some(self.line_ends.partition_point(|&end| end < offset) + 1) }
    }

    fn syntax_error(&self, text: &str, offset: usize, message: &str) -> Error {
        let place = self.place(offset);
        let line = text.lines().nth(place.line.unwrap_or(1) - 1).unwrap_or_default();
        let typeset = line.contains(['“', '”', '‘', '’', '\u{a0}']);
        let hint = if typeset { "; the line has curly quotes or a no-break space" } else { "" };
        place.error(format_args!("{}{hint}", printable(message)))
    }

    fn toml(&self, value: &Spanned<DeValue>, offset: usize) -> Result<Node> {
        let place = self.place(offset);
        let data = match value.get_ref() {
            DeValue::String(text) => Data::Text(text.to_string()),
            DeValue::Datetime(time) => Data::Text(time.to_string()),
            DeValue::Boolean(is_on) => Data::Bool(*is_on),
            DeValue::Integer(whole) => {
                Data::Whole(i128::from_str_radix(whole.as_str(), whole.radix()).map_err(|why| place.error(why))?)
            }
            DeValue::Float(real) => number(real.as_str(), &place)?,
            DeValue::Array(items) => {
                Data::List(items.iter().map(|item| self.toml(item, item.span().start)).collect::<Result<_>>()?)
            }
            DeValue::Table(members) => {
                let members =
                    members.iter().map(|(key, value)| Ok((key.to_string(), self.toml(value, key.span().start)?)));
                Data::Table(members.collect::<Result<_>>()?)
            }
        };
        Ok(Node { data, place })
    }

    fn json(&self, value: &ast::Value, offset: usize) -> Result<Node> {
        let place = self.place(offset);
        let data = match value {
            ast::Value::NullKeyword(_) => Data::Null,
            ast::Value::BooleanLit(switch) => Data::Bool(switch.value),
            ast::Value::StringLit(text) => Data::Text(text.value.to_string()),
            ast::Value::NumberLit(literal) => number(literal.value, &place)?,
            ast::Value::Array(list) => {
                Data::List(list.elements.iter().map(|item| self.json(item, item.start())).collect::<Result<_>>()?)
            }
            ast::Value::Object(object) => {
                let members = object.properties.iter();
                let members = members.map(|m| Ok((m.name.as_str().into(), self.json(&m.value, m.start())?)));
                Data::Table(members.collect::<Result<_>>()?)
            }
        };
        Ok(Node { data, place })
    }
}

fn number(text: &str, place: &Place) -> Result<Data> {
    let real = || text.parse().map(Data::Real).map_err(|_| place.error(format_args!("{text} is not a number")));
    text.parse().map(Data::Whole).or_else(|_| real())
}

/// With hyphens, up to any dot: what follows that is a member of some JSON.
pub fn hyphenated(key: &str) -> String {
    let (name, member) = key.trim().split_at(key.trim().find('.').unwrap_or(key.trim().len()));
    name.replace('_', "-") + member
}

impl Node {
    pub fn members(&self, what: &str) -> Result<&[(String, Self)]> {
        match &self.data {
            Data::Table(members) => Ok(members),
            Data::Null => Ok(&[]),
            _ => Err(self.place.error(format_args!("{what} must be a table of keys and values"))),
        }
    }

    /// A lone value counts as a list of one.
    pub fn items(&self) -> &[Self] {
        if let Data::List(items) = &self.data { items } else { std::slice::from_ref(self) }
    }

    /// The last with this name, in either spelling. Null counts as missing.
    pub fn get(&self, name: &str) -> Option<&Self> {
        let found = self.members("").ok()?.iter().rfind(|(key, _)| hyphenated(key) == hyphenated(name));
        found.map(|(_, node)| node).filter(|node| !matches!(node.data, Data::Null))
    }

    /// As an argument. A list or table is compact JSON.
    pub fn word(&self) -> String {
        match &self.data {
            Data::Text(text) => text.clone(),
            Data::Whole(whole) => whole.to_string(),
            Data::Real(real) => real.to_string(),
            _ => self.to_json().to_string(),
        }
    }

    pub fn scalar(&self, what: &str) -> Result<String> {
        match self.data {
            Data::Text(_) | Data::Whole(_) | Data::Real(_) => Ok(self.word()),
            _ => Err(self.place.error(format_args!("{what} must be a text or a number"))),
        }
    }

    fn to_json(&self) -> Value {
        match &self.data {
            Data::Null => Value::Null,
            Data::Bool(is_on) => (*is_on).into(),
            Data::Whole(whole) => serde_json::Number::from_i128(*whole).map_or((*whole as f64).into(), Value::Number),
            Data::Real(real) => (*real).into(),
            Data::Text(text) => text.as_str().into(),
            Data::List(items) => items.iter().map(Self::to_json).collect(),
            Data::Table(members) => members.iter().map(|(key, node)| (key.clone(), node.to_json())).collect(),
        }
    }

    /// Turns a command line into the list of its words.
    fn split(&mut self) {
        let words = if let Data::Text(line) = &self.data { shlex::split(line) } else { None };
        if let Some(words) = words {
            let node = |word| Self { data: Data::Text(word), place: self.place.clone() };
            self.data = Data::List(words.into_iter().map(node).collect());
        }
    }

    /// At any depth. Returns whether there was one.
    pub fn remove(&mut self, name: &str) -> bool {
        let plain = |key: &str| hyphenated(key.trim_start_matches('-'));
        match &mut self.data {
            Data::List(items) => {
                // In a list of words, a flag's values go with it.
                let count = items.len();
                let mut is_its = false;
                items.retain(|item| {
                    if let Data::Text(word) = &item.data
                        && word.starts_with('-')
                        && word.parse::<f64>().is_err()
                    {
                        is_its = plain(word.split('=').next().unwrap_or_default()) == plain(name);
                    }
                    !is_its
                });
                let had = items.len() < count;
                items.iter_mut().fold(had, |any, item| item.remove(name) | any)
            }
            Data::Table(members) => {
                let had = members.extract_if(.., |(key, _)| plain(key) == plain(name)).count() > 0;
                members.iter_mut().filter(|(key, _)| plain(key) == "engine-flags").for_each(|(_, node)| node.split());
                members.iter_mut().fold(had, |any, (_, node)| node.remove(name) | any)
            }
            _ => false,
        }
    }
}

impl Place {
    pub fn whole(file: &str) -> Self {
        Self { file: file.into(), line: None }
    }

    pub fn error(&self, message: impl fmt::Display) -> Error {
        Error::input(format!("{self}: {}", printable(&message.to_string())))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.file, self.line.map(|line| format!(":{line}")).unwrap_or_default())
    }
}

//! A table, before any format.

use crate::words::printable;
use serde::Serialize;

pub const WEAK_NOTE: &str = "† has too few samples to trust.";

#[derive(Serialize)]
pub struct Table {
    pub title: String,
    pub note: &'static str,
    pub columns: Vec<Column>,
}

#[derive(Serialize)]
pub struct Column {
    pub heading: String,
    pub is_figure: bool,
    /// Too wide for a terminal.
    pub is_further: bool,
    pub cells: Vec<String>,
}

impl Column {
    pub fn has_weak_cells(&self) -> bool {
        self.cells.iter().any(|cell| cell.ends_with('†'))
    }
}

impl Table {
    pub fn new(title: impl Into<String>, note: &'static str) -> Self {
        Self { title: title.into(), note, columns: Vec::new() }
    }

    /// A column with nothing in it is left out.
    pub fn add(&mut self, heading: &str, is_figure: bool, cells: impl IntoIterator<Item = Option<String>>) {
        let cells: Vec<_> = cells.into_iter().collect();
        if cells.iter().any(Option::is_some) {
            let missing = if is_figure { "n/a" } else { "" };
            let cells = cells.iter().map(|cell| cell.as_deref().map_or(missing.into(), printable)).collect();
            self.columns.push(Column { heading: heading.into(), is_figure, is_further: false, cells });
        }
    }

    pub fn height(&self) -> usize {
        self.columns.first().map_or(0, |column| column.cells.len())
    }
}

//! An answer with the tables behind it.

use super::markdown::{escaped, table_as_markdown};
use super::step_summary::append_to_step_summary;
use super::table::Table;
use super::text::table_as_text;
use crate::error::Result;
use crate::words::printable;
use serde_json::{Value, json};

pub struct Page {
    pub title: &'static str,
    pub verdict: String,
    pub tables: Vec<Table>,
    pub remarks: Vec<String>,
}

impl Page {
    pub fn new(title: &'static str, verdict: String, mut tables: Vec<Table>, remarks: Vec<String>) -> Self {
        tables.retain(|table| table.height() > 0);
        Self { title, verdict, tables, remarks }
    }

    pub fn text(&self) -> String {
        let sayings = self.remarks.iter().chain([&self.verdict]).map(|words| printable(words));
        self.tables.iter().flat_map(table_as_text).chain(sayings).map(|line| line + "\n").collect()
    }

    /// For an answer that has no result file of its own. Each row is its cells' texts, by their headings.
    pub fn json(&self) -> Value {
        let rows = |table: &Table| {
            let cells =
                |row: usize| table.columns.iter().map(move |column| (column.heading.clone(), json!(column.cells[row])));
            Value::from_iter((0..table.height()).map(|row| Value::from_iter(cells(row))))
        };
        let tables = self.tables.iter().map(|table| json!({"title": table.title, "rows": rows(table)}));
        json!({"answer": self.verdict, "remarks": self.remarks, "tables": Value::from_iter(tables)})
    }

    pub fn add_to_step_summary(&self) -> Result<()> {
        let remarks = self.remarks.iter().map(|remark| format!("- {}\n", escaped(remark)));
        let opening = format!("# {}\n\n**{}**\n\n", self.title, escaped(&self.verdict));
        append_to_step_summary(
            [opening].into_iter().chain(self.tables.iter().map(table_as_markdown)).chain(remarks).collect(),
        )
    }
}

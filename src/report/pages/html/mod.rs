//! The report as one HTML file. It has no script and loads nothing, and the template escapes all text.

mod chart;
mod overlays;
mod run;

pub use chart::{Chart, Mark, Scale, Series};

use super::{Page, SIMULATED, Tone, findings, tables, title};
use crate::error::{Error, Result, printable};
use crate::report::Collection;
use minijinja::Environment;
use serde_json::{Value, json};

/// Further answers would push the failures off the first screens, and the tables have them all.
const MOST_ANSWERS: usize = 12;

pub fn html(collection: &Collection) -> Result<String> {
    let mut tables = tables::results(collection);
    tables.extend(Some(tables::hardware(collection)).filter(|table| table.height() > 0));
    let runs = collection.rows.iter().filter_map(|row| Some(run::run_part(row, row.saved.as_ref()?)));
    let answers = findings::answers(collection);
    let page = json!({
        "title": printable(title(collection)),
        "overall": findings::overall(collection),
        "simulated": SIMULATED,
        "answers": answers[..answers.len().min(MOST_ANSWERS)],
        "further_answers": answers.len().saturating_sub(MOST_ANSWERS),
        "problems": findings::problems(collection),
        "overlays": overlays::overlays(collection),
        "tables": tables,
        "runs": runs.collect::<Vec<_>>(),
    });
    render_html(include_str!("results.html"), page)
}

/// The answer of several runs, and then those of them that are worth a closer look.
pub fn study_html(page: &Page, tone: Tone, charts: &[Chart], shown: &Collection) -> Result<String> {
    let runs = shown.rows.iter().filter_map(|row| Some(run::run_part(row, row.saved.as_ref()?)));
    let mut tables: Vec<Value> = page.tables.iter().map(|table| json!(table)).collect();
    tables.extend(Some(tables::hardware(shown)).filter(|table| table.height() > 0).map(|table| json!(table)));
    let values = json!({
        "title": page.title,
        "overall": {"tone": tone, "words": printable(&page.verdict)},
        "remarks": Vec::from_iter(page.remarks.iter().map(|remark| printable(remark))),
        "charts": charts,
        "tables": tables,
        "runs": runs.collect::<Vec<_>>(),
    });
    render_html(include_str!("results.html"), values)
}

/// Puts the template in the frame that has the style, the `title`, and the macros `draw` and `tabulate`.
pub fn render_html(body: &str, mut values: Value) -> Result<String> {
    (values["version"], values["style"]) = (env!("CARGO_PKG_VERSION").into(), include_str!("page.css").into());
    let template = include_str!("frame.html").replace("{# body #}\n", body);
    let rendered = Environment::new().render_named_str("page.html", &template, minijinja::value::Serde(values));
    rendered.map_err(|error| Error::failed(format!("cannot make the HTML report: {error}")))
}

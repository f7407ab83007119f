//! The report as one HTML file. It has no script and loads nothing, and the templates escape all text.

use super::chart::Chart;
use super::frame::Html;
use super::overlays::overlays;
use super::run::run_part;
use crate::render::findings::{self, Tone, title};
use crate::render::page::Page;
use crate::render::table::Table;
use crate::render::tables;
use crate::results::{Collection, families};
use crate::words::{SIMULATED, printable};
use minijinja::context;
use minijinja::value::Serde;
use serde_json::json;
use std::io::{self, Write};

/// Further answers would push the failures off the first screens, and the tables have them all.
const MOST_ANSWERS: usize = 12;

pub fn html(collection: &Collection, out: &mut dyn Write) -> io::Result<()> {
    let answers = findings::answers(collection);
    let opening = json!({
        "overall": findings::overall(collection),
        "simulated": SIMULATED,
        "answers": answers[..answers.len().min(MOST_ANSWERS)],
        "further_answers": answers.len().saturating_sub(MOST_ANSWERS),
        "problems": findings::problems(collection),
    });
    let mut html = Html::open(out, &printable(title(collection)))?;
    html.add(include_str!("results.html"), opening)?;
    html.add_each(include_str!("overlay.html"), overlays(&families(collection)))?;
    finish(html, &tables::results(collection), collection)
}

/// The answer of several runs, and then those of them that are worth a closer look.
pub fn study_html(
    page: &Page,
    tone: Tone,
    charts: &[Chart],
    shown: &Collection,
    out: &mut dyn Write,
) -> io::Result<()> {
    let opening = json!({
        "overall": {"tone": tone, "words": printable(&page.verdict)},
        "remarks": Vec::from_iter(page.remarks.iter().map(|remark| printable(remark))),
        "charts": charts,
    });
    let mut html = Html::open(out, page.title)?;
    html.add(include_str!("results.html"), opening)?;
    finish(html, &page.tables, shown)
}

/// With the tables, the hardware, and each run.
fn finish(mut html: Html, tables: &[Table], collection: &Collection) -> io::Result<()> {
    let hardware = Some(tables::hardware(collection)).filter(|table| table.height() > 0);
    html.add_each(
        "{{ tabulate(table) }}",
        tables.iter().chain(&hardware).map(|table| context!(table => Serde(table))),
    )?;
    let mut runs = collection.rows.iter().filter_map(|row| Some(run_part(row, row.result.as_ref()?))).peekable();
    if runs.peek().is_some() {
        html.add("<section>\n<h2>Each run</h2>", context!())?;
        let parts = runs.enumerate().map(|(place, run)| context!(run => Serde(run), is_open => place == 0));
        html.add_each(include_str!("run.html"), parts)?;
        html.add("</section>", context!())?;
    }
    html.close()
}

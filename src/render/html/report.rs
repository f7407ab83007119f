//! The report as one HTML file. It has no script and loads nothing, and the templates escape all text.

use super::chart::Chart;
use super::frame::Html;
use super::overlays::overlays;
use super::run::run_part;
use crate::render::findings::{self, Tone, title};
use crate::render::outcome::{Outcome, outcome, recommendation};
use crate::render::page::Page;
use crate::render::table::Table;
use crate::render::{ranking, tables};
use crate::results::{Collection, Trust, contenders, families};
use crate::words::{SIMULATED, printable};
use minijinja::context;
use minijinja::value::Serde;
use serde::Serialize;
use serde_json::json;
use std::io::{self, Write};

/// Further answers would push the failures off the first screens, and the tables have them all.
const MOST_ANSWERS: usize = 12;
/// With more variants, their ranking takes the place of the answers.
const MOST_RANKED_ANSWERS: usize = 4;

pub fn html(collection: &Collection, out: &mut dyn Write) -> io::Result<()> {
    let families = families(collection);
    let is_ranked = contenders(&families).iter().any(|ranked| ranked.len() > MOST_RANKED_ANSWERS);
    let answers = findings::answers(collection);
    let shown = if is_ranked { 0 } else { answers.len().min(MOST_ANSWERS) };
    let opening = json!({
        "overall": findings::overall(collection),
        "outcome": outcome(collection),
        "answer": recommendation(collection),
        "simulated": SIMULATED,
        "answers": answers[..shown],
        "further_answers": if is_ranked { 0 } else { answers.len() - shown },
        "problems": findings::problems(collection),
    });
    let mut html = Html::open(out, &printable(title(collection)))?;
    html.add(include_str!("results.html"), opening)?;
    let mut tables = tables::results(collection);
    let rankings = ranking::by_cost(collection).len() + ranking::by_throughput(collection).len();
    add_tables(&mut html, tables.drain(..rankings))?;
    html.add_each(include_str!("overlay.html"), overlays(&families))?;
    finish(html, &tables, collection)
}

/// The answer of several runs, and then those of them that are worth a closer look.
pub fn study_html(
    page: &Page,
    trust: Trust,
    outcome: Option<Outcome>,
    charts: &[Chart],
    shown: &Collection,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (tone, words) = match trust {
        Trust::Valid => (Tone::Good, "The answer is valid."),
        Trust::Unchecked => (Tone::Doubtful, "The answer rests on another tool's unchecked results."),
        Trust::Suspect => (Tone::Doubtful, "The answer is suspect."),
        Trust::Invalid => (Tone::Bad, "There is no usable answer."),
    };
    let opening = json!({
        "overall": {"tone": tone, "words": words},
        "outcome": outcome,
        "answer": printable(&page.verdict),
        "remarks": Vec::from_iter(page.remarks.iter().map(|remark| printable(remark))),
        "charts": charts,
    });
    let mut html = Html::open(out, page.title)?;
    html.add(include_str!("results.html"), opening)?;
    finish(html, &page.tables, shown)
}

fn add_tables(html: &mut Html, tables: impl Iterator<Item = impl Serialize>) -> io::Result<()> {
    html.add_each("{{ tabulate(table) }}", tables.map(|table| context!(table => Serde(table))))
}

/// With the tables, the hardware, and each run.
fn finish(mut html: Html, tables: &[Table], collection: &Collection) -> io::Result<()> {
    let hardware = Some(tables::hardware(collection)).filter(|table| table.height() > 0);
    add_tables(&mut html, tables.iter().chain(&hardware))?;
    let mut runs = collection.rows.iter().filter_map(|row| Some(run_part(row, row.result.as_ref()?))).peekable();
    if runs.peek().is_some() {
        html.add("<section>\n<h2>Each run</h2>", context!())?;
        let parts = runs.enumerate().map(|(place, run)| context!(run => Serde(run), is_open => place == 0));
        html.add_each(include_str!("run.html"), parts)?;
        html.add("</section>", context!())?;
    }
    html.close()
}

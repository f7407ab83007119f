//! The report for a program.

use super::findings::{overall, title};
use super::outcome::{outcome, recommendation};
use crate::results::{Collection, ResultRow};
use serde_json::{Value, json};

pub fn json_of(collection: &Collection) -> Value {
    let of_row = |row: &ResultRow| {
        json!({
            "name": row.name(),
            "state": row.entry.state,
            "reason": row.entry.reason,
            "checks": row.entry.checks,
            "result": row.result.as_ref().map(|result| result.json()),
        })
    };
    json!({
        "title": title(collection),
        "verdict": overall(collection).words,
        "slo": outcome(collection).map(|outcome| outcome.words),
        "answer": recommendation(collection),
        "troubles": collection.troubles,
        "results": Value::from_iter(collection.rows.iter().map(of_row)),
    })
}

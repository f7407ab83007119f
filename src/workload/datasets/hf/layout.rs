//! Which of a dataset's files make up a subset and a split: as its card says, or else by their names.

use crate::hub::Listed;
use crate::workload::files::extension;
use globset::GlobBuilder;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// Where one split comes in several formats, the first of these is read.
const FORMATS: [&str; 6] = ["parquet", "jsonl", "ndjson", "json", "csv", "tsv"];
const NOT_DATA: [&str; 5] =
    ["dataset_infos.json", "dataset_info.json", "dataset_dict.json", "state.json", "config.json"];
const DEFAULT_SUBSET: &str = "default";
/// Each split with the words that stand for it.
const SPLITS: [(&str, &[&str]); 3] = [
    ("train", &["train", "training"]),
    ("test", &["test", "testing", "eval", "evaluation"]),
    ("validation", &["validation", "valid", "val", "dev"]),
];

/// By subset, and then by split.
type Layout = BTreeMap<String, BTreeMap<String, Vec<Listed>>>;
/// A subset and a split.
type Names<'a> = (Option<&'a str>, Option<&'a str>);

pub fn is_data(path: &str) -> bool {
    FORMATS.contains(&extension(path).as_str()) && !path.rsplit('/').next().is_some_and(|name| NOT_DATA.contains(&name))
}

/// `usual` is what a known dataset's users take. The error goes on from the dataset's name.
pub fn choose(mut listing: Vec<Listed>, card: Option<&str>, asked: Names, usual: Names) -> Result<Vec<Listed>, String> {
    listing.retain(|file| is_data(&file.path));
    let (mut layout, marked) =
        card.and_then(|card| from_card(card, &listing)).unwrap_or_else(|| (from_names(listing), None));
    let subsets = [usual.0, marked.as_deref(), Some(DEFAULT_SUBSET)];
    let mut splits = pick(&mut layout, asked.0, &subsets, "subset", |name| name)?;
    let usual_splits = [usual.1].into_iter().chain(SPLITS.map(|(name, _)| Some(name))).collect::<Vec<_>>();
    let mut files = pick(&mut splits, asked.1, &usual_splits, "split", |name| split_of(name).unwrap_or(name))?;
    let format = FORMATS.into_iter().find(|format| files.iter().any(|file| extension(&file.path) == *format));
    files.retain(|file| Some(extension(&file.path).as_str()) == format);
    Ok(files)
}

fn pick<T>(
    choices: &mut BTreeMap<String, T>,
    asked: Option<&str>,
    usual: &[Option<&str>],
    what: &str,
    plain: impl Fn(&str) -> &str,
) -> Result<T, String> {
    let like = |name: &str| {
        choices
            .get_key_value(name)
            .map(|found| found.0)
            .or_else(|| choices.keys().find(|key| plain(key) == plain(name)))
    };
    let only = || choices.keys().next().filter(|_| choices.len() == 1);
    let name = asked.map_or_else(|| usual.iter().flatten().find_map(|name| like(name)).or_else(only), like).cloned();
    name.and_then(|name| choices.remove(&name)).ok_or_else(|| {
        let names = choices.keys().take(50).map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", ");
        let problem = asked.map_or_else(|| format!("has several {what}s"), |name| format!("has no {what} {name:?}"));
        format!("{problem}; give --hf-{what} one of {names}")
    })
}

fn split_of(word: &str) -> Option<&'static str> {
    SPLITS.iter().find(|(_, words)| words.iter().any(|known| word.eq_ignore_ascii_case(known))).map(|(name, _)| *name)
}

/// Also the subset that the card marks as the default.
fn from_card(card: &str, listing: &[Listed]) -> Option<(Layout, Option<String>)> {
    let (header, _) = card.trim_start_matches('\u{feff}').trim_start().strip_prefix("---")?.split_once("\n---")?;
    let header: Value = serde_saphyr::from_str(header).ok()?;
    let name = |value: &Value, usual: &str| {
        if value.is_null() { usual.to_owned() } else { value.as_str().map_or_else(|| value.to_string(), Into::into) }
    };
    let mut layout = Layout::new();
    let mut marked = None;
    for config in header["configs"].as_array()? {
        let subset = name(&config["config_name"], DEFAULT_SUBSET);
        let folder = config["data_dir"].as_str().unwrap_or_default();
        marked = marked.or((config["default"] == true).then(|| subset.clone()));
        let prefix = if folder.is_empty() { String::new() } else { format!("{}/", folder.trim_end_matches('/')) };
        let within = || listing.iter().filter(|file| file.path.starts_with(&prefix));
        let splits = layout.entry(subset).or_default();
        if config["data_files"].is_null() {
            from_names(within().cloned().collect()).into_values().for_each(|found| splits.extend(found));
        }
        for entry in one_or_many(&config["data_files"]) {
            let patterns = one_or_many(entry.get("path").unwrap_or(entry)).iter().filter_map(Value::as_str);
            let globs = patterns.filter_map(|pattern| {
                GlobBuilder::new(&format!("{prefix}{}", pattern.trim_start_matches("./")))
                    .literal_separator(true)
                    .build()
                    .ok()
            });
            let globs: Vec<_> = globs.map(|glob| glob.compile_matcher()).collect();
            let files = within().filter(|file| globs.iter().any(|glob| glob.is_match(&file.path)));
            splits.entry(name(&entry["split"], "train")).or_default().extend(files.cloned());
        }
        splits.retain(|_, files| !files.is_empty());
    }
    // A copy in a folder may hold only some of the files.
    layout.retain(|_, splits| !splits.is_empty());
    (!layout.is_empty()).then_some((layout, marked))
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// The usual names are `data/{split}-00000-of-00002.parquet`, `{subset}/{split}-…` and `{subset}/{split}/0000.parquet`.
fn from_names(listing: Vec<Listed>) -> Layout {
    let split_in = |part: &str| {
        let sharded =
            part.split_once("-0").filter(|(_, rest)| rest.contains("-of-")).map(|(split, _)| split.to_owned());
        sharded.or_else(|| part.split(|c: char| !c.is_ascii_alphabetic()).find_map(split_of).map(Into::into))
    };
    let named: Vec<(String, Option<String>, Listed)> = (listing.into_iter())
        .map(|file| {
            let parts: Vec<&str> = file.path.split('/').collect();
            let (place, split) =
                parts.iter().enumerate().rev().find_map(|(place, part)| Some((place, split_in(part)?))).unzip();
            let folder = parts[..place.unwrap_or(parts.len() - 1)].iter().find(|folder| **folder != "data");
            (folder.map_or(DEFAULT_SUBSET, |folder| folder).to_owned(), split, file)
        })
        .collect();
    let with_splits: BTreeSet<String> =
        named.iter().filter(|file| file.1.is_some()).map(|file| file.0.clone()).collect();
    let mut layout = Layout::new();
    for (subset, split, file) in named {
        // Beside files that name their split, one that does not is something else, such as an index.
        let is_stray =
            split.is_none() && (with_splits.contains(&subset) || subset == DEFAULT_SUBSET && !with_splits.is_empty());
        if !is_stray {
            layout.entry(subset).or_default().entry(split.unwrap_or_else(|| "train".into())).or_default().push(file);
        }
    }
    layout
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(paths: &str, card: Option<&str>, asked: Names) -> String {
        let listing = paths.split(' ').map(|path| Listed { path: path.into(), size: None, hash: None }).collect();
        let paths = |files: Vec<Listed>| files.into_iter().map(|file| file.path).collect::<Vec<_>>().join(" ");
        choose(listing, card, asked, (None, None)).map_or_else(|why| why, paths)
    }

    #[test]
    fn names_tell_subsets_and_splits() {
        let sharded = "README.md x.json data/test-00000-of-00001.parquet data/train_sft-00000-of-00001-ab.parquet";
        let converted = "a/partial-train/0000.parquet a/validation/0000.parquet b/train/0000.parquet";
        for (paths, asked, expected) in [
            (sharded, (None, None), "data/test-00000-of-00001.parquet"),
            (sharded, (None, Some("train_sft")), "data/train_sft-00000-of-00001-ab.parquet"),
            (sharded, (None, Some("dev")), r#"has no split "dev"; give --hf-split one of "test", "train_sft""#),
            (converted, (None, None), r#"has several subsets; give --hf-subset one of "a", "b""#),
            (converted, (Some("a"), None), "a/partial-train/0000.parquet"),
            (converted, (Some("a"), Some("val")), "a/validation/0000.parquet"),
            ("a.JSONL b.jsonl.gz a.csv dataset_info.json", (None, Some("train")), "a.JSONL b.jsonl.gz"),
            ("raw/contest.jsonl", (None, None), "raw/contest.jsonl"),
        ] {
            assert_eq!(chosen(paths, None, asked), expected);
        }
    }

    #[test]
    fn a_card_wins_over_names() {
        let card = "---\r\nconfigs:\r\n- config_name: 2024\r\n  data_files: [old/*.csv]\r\n- config_name: new\r\n  default: true\r\n  \
                    data_files:\r\n  - split: hard\r\n    path: [\"x/h-*\"]\r\n---\r\n# Title";
        let paths = "old/test.csv old/deeper/b.csv x/h-1.parquet x/train.parquet";
        assert_eq!(chosen(paths, Some(card), (None, None)), "x/h-1.parquet");
        assert_eq!(chosen(paths, Some(card), (Some("2024"), None)), "old/test.csv");
    }
}

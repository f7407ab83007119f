//! The spellings that vLLM's Python parser accepts and clap does not.

use crate::error::{Error, Result};
use serde_json::{Map, Value};
use std::ffi::OsString;

const JSON_FLAGS: [&str; 3] = ["--extra-body", "--chat-template-kwargs", "--random-mm-limit-mm-per-prompt"];

/// Any unambiguous start of a flag works, a repeated flag keeps its last value, and `-1` is a value.
pub fn like_vllm(command: clap::Command) -> clap::Command {
    let command = command.infer_long_args(true).args_override_self(true);
    command.mut_args(|flag| if flag.get_action().takes_values() { flag.allow_negative_numbers(true) } else { flag })
}

/// Turns `--num_prompts` into `--num-prompts`, and gathers each `--extra-body.a.b VALUE` into one JSON value.
pub fn respell(arguments: impl IntoIterator<Item = OsString>) -> Result<Vec<OsString>> {
    let mut arguments = arguments.into_iter();
    let mut respelled = Vec::new();
    let mut members = Vec::new();
    while let Some(argument) = arguments.next() {
        let Some(flag) = argument.to_str().filter(|text| text.starts_with("--")) else {
            respelled.push(argument);
            continue;
        };
        let (name, rest) = flag.split_at(flag.find(['=', '.']).unwrap_or(flag.len()));
        let name = name.replace('_', "-");
        let is_json = JSON_FLAGS.contains(&name.as_str());
        match rest.strip_prefix('.').filter(|_| is_json) {
            None if is_json && rest.starts_with('=') => respelled.extend([name.into(), rest[1..].into()]),
            None => respelled.push(format!("{name}{rest}").into()),
            Some(member) => members.push(match member.split_once('=') {
                Some((path, value)) => (name, path.to_owned(), value.to_owned()),
                None => {
                    let value = arguments.next().ok_or_else(|| Error::input(format!("{flag} needs a value")))?;
                    (name, member.to_owned(), value.to_string_lossy().into_owned())
                }
            }),
        }
    }
    for (name, path, value) in members {
        let given = respelled.windows(2).rev().find(|pair| pair[0] == *name).and_then(|pair| pair[1].to_str());
        let mut body = given.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        *member_at(&mut body, &path) = serde_json::from_str(&value).unwrap_or(Value::String(value));
        respelled.extend([name.into(), body.to_string().into()]);
    }
    Ok(respelled)
}

fn member_at<'a>(root: &'a mut Value, path: &str) -> &'a mut Value {
    path.split('.').fold(root, |parent, key| {
        if !parent.is_object() {
            *parent = Value::Object(Map::new());
        }
        &mut parent[key]
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn respelled(line: &str) -> String {
        let words = respell(line.split(' ').map(OsString::from)).unwrap();
        words.join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn underscores_change_in_names_alone() {
        assert_eq!(
            respelled("--num_prompts 3 --result_dir=a_b.c --label x_y"),
            "--num-prompts 3 --result-dir=a_b.c --label x_y"
        );
    }

    #[test]
    fn dotted_members_join_the_json_that_was_given() {
        let line = respelled(r#"--extra-body={"a":1} --extra_body.b.c_d false --extra-body.b.e=text"#);
        assert!(line.ends_with(r#"--extra-body {"a":1,"b":{"c_d":false,"e":"text"}}"#), "{line}");
    }
}

//! The command line that repeats a run, with no secret in it.

use crate::net::{Secrets, shown_text};
use crate::results::object;
use crate::server::in_shell;
use crate::settings::{Flag, Given, JsonObject, RunSpec, STARS, Secrecy, Shape, names_secret};
use serde_json::{Map, Value, json};

pub fn command_line(settings: &RunSpec) -> String {
    let mut words = vec!["tokpace".to_owned(), settings.benchmark.name().into()];
    let mut secrets = Secrets::of(&settings.target);
    for Given { flag, values } in settings.given_flags() {
        let shown = values.iter().map(|value| without_secrets(flag.secrecy(), value, &mut secrets));
        let given = Given { flag, values: shown.collect() };
        match &given.values[..] {
            [value] if flag.shape() != Shape::Switch && !value.starts_with('-') => {
                words.extend([format!("--{}", flag.name()), value.clone()]);
            }
            _ => words.extend(given.words(flag.name())),
        }
    }
    let engine_flags: Vec<String> = settings.launch.engine_flags.iter().map(|flag| flag.0.clone()).collect();
    let mut line = in_shell(&words);
    if !engine_flags.is_empty() {
        line = format!("{line} -- {}", secrets.hide_in_command(&in_shell(&engine_flags)));
    }
    secrets.blank(&mut line);
    line
}

/// The settings that may hold secrets, and yet tell one run from another.
pub fn starred_settings(RunSpec { launch, target, .. }: &RunSpec) -> Map<String, Value> {
    let mut secrets = Secrets::of(target);
    let flags = secrets.hide_in_command(&in_shell(&Vec::from_iter(launch.engine_flags.iter().map(|f| f.0.clone()))));
    let mut starred = |flag: &str, value: &str| {
        let mut shown = without_secrets(Flag::named(flag).and_then(Flag::secrecy), value, &mut secrets);
        secrets.blank(&mut shown);
        shown
    };
    let variables =
        launch.variables().into_iter().map(|(name, value)| starred("engine-env", &format!("{name}={value}")));
    let variables: Vec<_> = variables.collect();
    object(json!({
        "endpoint": target.endpoint.as_ref().map(|path| starred("endpoint", &path.0)),
        "launch": launch.launch.as_ref().map(|command| starred("launch", &command.0)),
        "engine_env": variables,
        "engine_flags": shlex::split(&starred("", &flags)),
    }))
}

fn without_secrets(secrecy: Option<Secrecy>, value: &str, secrets: &mut Secrets) -> String {
    match secrecy {
        Some(Secrecy::Key) => {
            secrets.add(value);
            STARS.into()
        }
        Some(Secrecy::Header) => format!("{}={STARS}", value.split_once(['=', ':']).map_or("", |(name, _)| name)),
        Some(Secrecy::Url) => {
            let scheme = value.find("://").filter(|&at| value[..at].chars().all(char::is_alphabetic));
            let (scheme, rest) = value.split_at(scheme.map_or(0, |at| at + 3));
            format!("{scheme}{}", shown_text(rest))
        }
        Some(Secrecy::Json) => json!(value.parse::<JsonObject>().ok()).to_string(),
        Some(Secrecy::NamedValue) => value.split_once('=').map_or(value.into(), |(name, value)| {
            let shown = if names_secret(name) { STARS.into() } else { secrets.hide_in_command(value) };
            format!("{name}={shown}")
        }),
        None => secrets.hide_in_command(value),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_the_same_settings_again_and_stars_every_secret() {
        let line = |flags: &str| command_line(&RunSpec::from_flags(flags).unwrap());
        assert_eq!(
            line(
                "--metric-percentiles 50,99 --top-k -1 --goodput ttft:5 tpot:6 --ignore-eos --engine sim -- -x a;b --ms-per-token 1"
            ),
            "tokpace serve --engine sim --ignore-eos --top-k=-1 --metric-percentiles 50,99 --goodput ttft:5 tpot:6 \
             -- -x 'a;b' --ms-per-token 1"
        );
        for flags in [
            r#"--base-url http://me:pw0@h/v1?key=pw1 --api-key pw2 --header X-A=pw3 --extra-body {"a":{"token":"pw4"}}"#,
            "--proxy me:pw0@h --endpoint /x?pw1 --hub https://pw2@h",
            "--engine-env HF_TOKEN=pw0,pw1 URL=http://me:pw2@h --launch A_KEY=pw3;x{port} -- --api-key pw4",
        ] {
            assert!(!line(flags).contains("pw"), "{}", line(flags));
        }
    }
}

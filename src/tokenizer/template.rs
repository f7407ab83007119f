//! A model's Jinja chat template, rendered as Hugging Face's library renders it.

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Serde};
use minijinja::{AutoEscape, Environment, ErrorKind};
use serde::Serialize;
use serde_json::ser::{Formatter, PrettyFormatter, Serializer};
use serde_json::{Map, Value, json};
use std::io;
use std::sync::{Arc, Mutex, PoisonError};

/// Ends a template that would loop without end.
const MOST_STEPS: u64 = 20_000_000;
const MOST_DATES: usize = 8;
const PLAIN: &str = "default";
const WITH_TOOLS: &str = "tool_use";
/// A shorter ending could be that of any prompt.
const SHORTEST_TELLING_END: usize = 6;

type Dates = Arc<Mutex<Vec<String>>>;

pub struct ChatTemplate {
    environment: Environment<'static>,
    variables: Map<String, Value>,
    /// What the template puts after a user's message.
    ending: Option<String>,
    dates: Dates,
}

impl ChatTemplate {
    /// `source` is a template, or a list of named ones. `config` is `tokenizer_config.json`, or null.
    pub fn new(source: &Value, config: &Value, given: &Map<String, Value>) -> Result<Self, String> {
        let dates = Dates::default();
        let mut environment = environment(dates.clone()).map_err(|error| error.to_string())?;
        let named = source.as_array().into_iter().flatten();
        let named = named.filter_map(|entry| entry["name"].as_str().zip(entry["template"].as_str()));
        for (name, text) in source.as_str().map(|text| (PLAIN, text)).into_iter().chain(named) {
            let text = without_generation_tags(text);
            environment.add_template_owned(name.to_owned(), text).map_err(|error| error.to_string())?;
        }
        let markers = config.as_object().into_iter().flatten().filter(|(name, _)| name.ends_with("_token"));
        let markers = markers
            .filter_map(|(name, token)| Some((name.clone(), json!(token.as_str().or(token["content"].as_str())?))));
        let mut variables: Map<_, _> = markers.chain([("add_generation_prompt".into(), true.into())]).collect();
        variables.extend(given.clone());

        let mut template = Self { environment, variables, ending: None, dates };
        let sample = template.render(&[json!({"role": "user", "content": "SAMPLE"})], None)?;
        let ending = sample.rsplit_once("SAMPLE").map(|(_, ending)| ending.trim().to_owned());
        template.ending = ending.filter(|ending| ending.len() >= SHORTEST_TELLING_END);
        Ok(template)
    }

    /// The marker with which the model's prompts begin.
    pub fn start_marker(&self) -> Option<&str> {
        self.variables.get("bos_token")?.as_str()
    }

    /// Today, in each form that the template has written it in.
    pub fn dates(&self) -> Vec<String> {
        self.dates.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn is_applied_to(&self, prompt: &str) -> bool {
        self.ending.as_ref().is_some_and(|ending| prompt.trim_end().ends_with(ending))
    }

    pub fn render(&self, messages: &[Value], tools: Option<&Value>) -> Result<String, String> {
        let mut context = self.variables.clone();
        context.insert("messages".into(), messages.iter().map(as_templates_expect).collect());
        context.insert("tools".into(), tools.cloned().unwrap_or_default());
        context.entry("documents").or_insert(Value::Null);
        let for_tools = tools.and_then(|_| self.environment.get_template(WITH_TOOLS).ok());
        let template = for_tools.map_or_else(|| self.environment.get_template(PLAIN), Ok);
        template.and_then(|template| template.render(Serde(&context))).map_err(|error| error.to_string())
    }
}

fn environment(dates: Dates) -> Result<Environment<'static>, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_fuel(Some(MOST_STEPS));
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_test("iterable", |value: &minijinja::Value| !value.is_none() && value.try_iter().is_ok());
    environment.add_filter("tojson", to_json);
    environment.add_function("raise_exception", |why: String| Err::<String, _>(invalid(why)));
    let now = jiff::ZonedDateTime::now();
    environment.add_function("strftime_now", move |format: String| {
        let date = jiff::fmt::strtime::format(format, &now).map_err(invalid)?;
        let mut dates = dates.lock().unwrap_or_else(PoisonError::into_inner);
        if dates.len() < MOST_DATES && !dates.contains(&date) {
            dates.push(date.clone());
        }
        Ok::<_, minijinja::Error>(date)
    });
    Ok(environment)
}

fn invalid(why: impl ToString) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, why.to_string())
}

/// These tags only mark the assistant's text for training. An `if` keeps their effect on white space.
fn without_generation_tags(text: &str) -> String {
    let tags = text.split("{%").enumerate().map(|(place, rest)| {
        let name = rest.split_once("%}").filter(|_| place > 0).map(|(tag, _)| tag.trim_matches(['-', '+', ' ']));
        match name {
            Some("generation") => rest.replacen("generation", "if true", 1),
            Some("endgeneration") => rest.replacen("endgeneration", "endif", 1),
            _ => rest.to_owned(),
        }
    });
    tags.collect::<Vec<_>>().join("{%")
}

/// As engines do: content becomes one text, and a tool call's arguments are parsed.
fn as_templates_expect(message: &Value) -> Value {
    let mut message = message.clone();
    if message.is_object() && !message["content"].is_string() {
        let parts = message["content"].as_array().into_iter().flatten().filter_map(|part| part["text"].as_str());
        message["content"] = parts.collect::<Vec<_>>().join("\n").into();
    }
    let calls = message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
    for arguments in calls.filter_map(|call| call.pointer_mut("/function/arguments")) {
        if let Some(parsed) = arguments.as_str().and_then(|json| serde_json::from_str(json).ok()) {
            *arguments = parsed;
        }
    }
    message
}

/// Python's `json.dumps`, whose spaces become tokens.
fn to_json(value: minijinja::Value, options: Kwargs) -> Result<String, minijinja::Error> {
    let mut value = serde_json::to_value(&value).map_err(invalid)?;
    if options.get::<Option<bool>>("sort_keys")? == Some(true) {
        value.sort_all_objects();
    }
    let separators = options.get::<Option<Vec<String>>>("separators")?.and_then(|pair| pair.try_into().ok());
    let mut json = Vec::new();
    match options.get::<Option<u8>>("indent")? {
        Some(width) => {
            let indent = vec![b' '; width.into()];
            value.serialize(&mut Serializer::with_formatter(&mut json, PrettyFormatter::with_indent(&indent)))
        }
        None => {
            let separators = Separators(separators.unwrap_or([", ".into(), ": ".into()]));
            value.serialize(&mut Serializer::with_formatter(&mut json, separators))
        }
    }
    .map_err(invalid)?;
    let json = String::from_utf8(json).map_err(invalid)?;
    if options.get::<Option<bool>>("ensure_ascii")? != Some(true) {
        return Ok(json);
    }
    let escaped = |unit: u16| if unit < 128 { char::from(unit as u8).into() } else { format!("\\u{unit:04x}") };
    Ok(json.encode_utf16().map(escaped).collect::<Vec<String>>().concat())
}

/// Between items, and after a key.
struct Separators([String; 2]);

impl Formatter for Separators {
    fn begin_array_value<W: ?Sized + io::Write>(&mut self, writer: &mut W, first: bool) -> io::Result<()> {
        writer.write_all(if first { b"" } else { self.0[0].as_bytes() })
    }

    fn begin_object_key<W: ?Sized + io::Write>(&mut self, writer: &mut W, first: bool) -> io::Result<()> {
        self.begin_array_value(writer, first)
    }

    fn begin_object_value<W: ?Sized + io::Write>(&mut self, writer: &mut W) -> io::Result<()> {
        writer.write_all(self.0[1].as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(source: &str) -> Result<String, String> {
        let config = json!({"bos_token": {"content": "<s>"}, "eos_token": "</s>", "pad_token": null});
        let template = ChatTemplate::new(&json!(source), &config, json!({"mood": "calm"}).as_object().unwrap())?;
        let message =
            json!({"role": "user", "content": [{"type": "text", "text": " a<b "}, {"type": "text", "text": "c"}]});
        template.render(&[message], Some(&json!([{"z": "é<", "a": [1, null]}])))
    }

    #[test]
    fn renders_as_python_does() {
        for (source, expected) in [
            (
                "{{ bos_token + messages[0].content.strip() + eos_token }} {{ mood }}{{ pad_token }}",
                "<s>a<b \nc</s> calm",
            ),
            ("  {% if add_generation_prompt %}\nyes\n  {% endif %}\n!\n", "yes\n!"),
            ("{{ tools | tojson }}", r#"[{"z": "é<", "a": [1, null]}]"#),
            (
                "{{ tools | tojson(separators=(',', ':'), sort_keys=true, ensure_ascii=true) }}",
                r#"[{"a":[1,null],"z":"\u00e9<"}]"#,
            ),
            ("{{ {'k': [1]} | tojson(indent=2) }}", "{\n  \"k\": [\n    1\n  ]\n}"),
            ("a {%- generation %}b{% endgeneration -%} c{% for m in messages %}{% break %}{% endfor %}", "abc"),
            (
                "{% if documents is iterable %}{{ documents | length }}{% endif %}{% if tools is iterable %}1{% endif %}",
                "1",
            ),
            ("{{ strftime_now('%Y') | length }}", "4"),
        ] {
            assert_eq!(rendered(source).as_deref(), Ok(expected), "{source}");
        }
    }

    #[test]
    fn a_template_that_objects_or_never_ends_is_an_error() {
        assert!(rendered("{{ raise_exception('roles must alternate') }}").unwrap_err().contains("must alternate"));
        assert!(rendered("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}").is_err());
    }
}

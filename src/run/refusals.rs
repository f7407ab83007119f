//! A strict API refuses members that are not in its own reference. Those that tokpace added unasked are then left out.

use super::Session;
use super::event::Observer;
use super::guard::{Guard, SALT};
use super::prepare::{CHAT_LIMIT, Prepared};
use crate::record::{FailureKind, Record};
use crate::settings::{Api, RunSpec};

const IGNORE_EOS: &str = "ignore_eos";
const NOT_IN_ANY_REFERENCE: [&str; 4] = [IGNORE_EOS, "repetition_penalty", "truncate_prompt_tokens", SALT];
/// A server may also name one of these because of its value, so its words must say that it does not know it.
const IN_OPENAIS_REFERENCE: [&str; 4] = ["logprobs", "store", "stream_options", CHAT_LIMIT];
const WORDS_FOR_UNKNOWN: [&str; 8] = [
    "unrecognized",
    "unknown",
    "unexpected",
    "unsupported",
    "not supported",
    "not permitted",
    "not allowed",
    "extra_forbidden",
];

/// The members that this reply refuses the request for.
pub fn refused_members(record: &Record) -> Vec<&'static str> {
    let is_refusal = |kind| matches!(record.reply.status, Some(400 | 422)) || kind == FailureKind::ErrorEvent;
    let Some(failure) = record.reply.failure.as_ref().filter(|failure| is_refusal(failure.kind)) else {
        return Vec::new();
    };
    let words = failure.message.to_lowercase();
    let has_word = |word: &str| words.split(|c: char| !c.is_alphanumeric() && c != '_').any(|each| each == word);
    let named = |members: [&'static str; 4]| Vec::from_iter(members.into_iter().filter(|member| has_word(member)));
    let says_unknown = WORDS_FOR_UNKNOWN.iter().any(|sign| words.contains(sign));
    // An error that quotes the whole request names every member.
    let quotes_the_request = has_word("model") && has_word("stream");
    match named(NOT_IN_ANY_REFERENCE) {
        _ if quotes_the_request && !says_unknown => Vec::new(),
        others if others.is_empty() && says_unknown => named(IN_OPENAIS_REFERENCE),
        others => others,
    }
}

/// Whether the server has refused members that the requests will now go without.
pub fn tries_again(
    session: &Session,
    refused: &[&str],
    settings: &mut RunSpec,
    prepared: &mut Prepared,
    observer: &mut dyn Observer,
) -> bool {
    let goes_on = session.cancel.exit_status().is_none();
    let Some(note) = goes_on.then(|| leave_out(refused, settings, prepared)).flatten() else { return false };
    observer.note(&note);
    prepared.setup.notes.push(note);
    true
}

/// Returns a note, if there were any.
fn leave_out(members: &[&str], settings: &mut RunSpec, prepared: &mut Prepared) -> Option<String> {
    let mut note = format!(
        "the server refuses {}, so requests now go without",
        members.iter().copied().map(String::from).reduce(|all, one| format!("{all} and {one}"))?
    );
    for &member in members {
        prepared.setup.server.members_left_out.push(member.into());
        match member {
            IGNORE_EOS => {
                settings.request.ignore_eos = false;
                note += ". Replies now end when the model stops, so their lengths are only upper limits";
            }
            SALT => {
                prepared.guard = Guard::None;
                prepared.setup.workload.cache_salted = false;
            }
            CHAT_LIMIT => note += ". The limit on replies now goes as max_tokens",
            "stream_options" => note += ". Replies may now come with no usage",
            _ => {}
        }
    }
    Some(note)
}

/// Whether requests have it, and not because of a flag.
pub fn is_ours(member: &str, settings: &RunSpec, prepared: &Prepared) -> bool {
    let request = &settings.request;
    let api = settings.request.api();
    let is_sent = match member {
        IGNORE_EOS => request.ignore_eos,
        SALT => matches!(prepared.guard, Guard::Salt { .. }),
        "repetition_penalty" | "logprobs" => api == Api::Completions,
        "truncate_prompt_tokens" => api.pools(),
        "store" => api == Api::Responses,
        CHAT_LIMIT => api == Api::Chat,
        _ => !request.disable_stream && matches!(api, Api::Completions | Api::Chat),
    };
    let is_asked_for = settings.was_given(&member.replace('_', "-")) || request.extra_body.0.contains_key(member);
    is_sent && !is_asked_for && !prepared.setup.server.members_left_out.iter().any(|earlier| earlier == member)
}

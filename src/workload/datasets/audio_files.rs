//! An audio file, or a folder of them, as a dataset.

use super::context::{Context, Loaded};
use super::custom::{DEFAULT_REPLY_TOKENS, TRANSCRIBE};
use super::media::attach;
use super::rejection::Rejection;
use super::sampler::{ReplyLength, Rules, Sample, Sampler};
use crate::error::{Error, Result};
use crate::hub::list_folder;
use crate::protocol::MediaKind;
use crate::settings::CustomOutputLength;
use std::path::Path;

const ENDINGS: [&str; 7] = ["wav", "flac", "mp3", "ogg", "oga", "opus", "m4a"];

pub fn is_audio(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known)))
}

pub fn load(context: &Context, path: &Path) -> Result<Loaded> {
    let name = path.display().to_string();
    let mut files = match path.file_name().filter(|_| !path.is_dir()) {
        Some(only) => vec![only.to_string_lossy().into_owned()],
        None => {
            let listed = list_folder(path).map_err(|error| Error::input(format!("cannot read {name}: {error}")))?;
            listed.into_iter().map(|file| file.path).collect()
        }
    };
    files.sort();
    context.shuffle(&mut files);
    let reply = match context.settings.files.custom_output_len {
        Some(CustomOutputLength::Fixed(tokens)) => tokens,
        _ => DEFAULT_REPLY_TOKENS,
    };
    let mut sampler = Sampler::new(context, path, Rules::default());
    sampler.facts.rows = files.len() as u64;
    for file in files {
        if sampler.is_full() {
            break;
        }
        let mut sample = Sample::of_text(TRANSCRIBE, ReplyLength::Tokens(reply));
        let outcome = match is_audio(file.as_ref()) {
            true => attach(&mut sample.prompt, MediaKind::Audio, Some(&serde_json::json!({"path": file})))
                .and_then(|()| sampler.offer(vec![sample])),
            false => Err(Rejection::Skip("whose file is no audio")),
        };
        sampler.settle(outcome, &name, || file.clone())?;
    }
    sampler.finish(&format!("audio files end in {}", ENDINGS.join(", ")))
}

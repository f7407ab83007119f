//! Finds the images, audio and video that rows name, and puts them into the request.

use super::rejection::{Rejection, RowResult, refuse};
use crate::hub::read_small;
use crate::protocol::{Content, MediaKind, Prompt, WavStart, audio_part, text_part};
use crate::record::Nanos;
use crate::settings::Api;
use crate::workload::data_url::{data_url, decoded, media_type};
use crate::workload::files::{DataRow, member, structured};
use lofty::config::ParseOptions;
use lofty::file::{AudioFile, FileType};
use lofty::probe::Probe;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use std::io::Cursor;
use std::path::{Path, PathBuf};

pub const NO_AUDIO_OR_VIDEO: &str = "sessions cannot hold audio or video";
pub const AUDIO_COLUMNS: [&str; 6] = ["audio", "audios", "audio_files", "audio_path", "audio_filepath", "audio_url"];
pub const VIDEO_COLUMNS: [&str; 5] = ["video", "videos", "video_files", "video_path", "video_url"];

/// Even silence takes more, so a header that says otherwise is damaged.
const FEWEST_BYTES_PER_S: f64 = 10.0;
/// A request is held whole.
const MOST_BYTES_IN_A_PROMPT: usize = 512 << 20;

pub struct Media {
    /// Where relative paths lead from, besides the working folder.
    folder: PathBuf,
    reads_file_urls: bool,
}

/// What a prompt holds besides text.
#[derive(Default)]
pub struct Attached {
    pub images: u32,
    pub videos: u32,
    pub clips: u32,
    /// Of the clips that are in the request itself.
    pub audio: Nanos,
}

impl Attached {
    /// Whether the API can take it.
    pub fn check(&self, api: Api) -> RowResult<()> {
        let chat = if api.pools() { "openai-embeddings-chat" } else { "openai-chat" };
        let why = match api {
            Api::Transcription if self.clips == 0 => return Err(Rejection::Skip("with no audio")),
            Api::Transcription if self.clips > 1 || self.images + self.videos > 0 => {
                format!("a transcription takes one clip and nothing else; this row needs --backend {chat}")
            }
            Api::Transcription if self.audio == Nanos::ZERO => {
                "a transcription sends the audio itself, so it must be a file here and not a URL".into()
            }
            Api::Transcription | Api::Chat | Api::ChatEmbeddings => return Ok(()),
            _ if self.videos + self.clips > 0 => format!("this row has audio or video, which needs --backend {chat}"),
            _ if self.images > 0 && !api.takes_messages() => {
                format!("this row has an image, which needs --backend {chat}")
            }
            _ => return Ok(()),
        };
        Err(refuse(why))
    }
}

/// Where each item of a cell is: a path, a URL or its data.
pub fn references(cell: &Value) -> RowResult<Vec<String>> {
    match &*structured(cell) {
        Value::Null => Ok(Vec::new()),
        Value::String(text) => Ok(vec![text.trim().into()]),
        Value::Array(cells) => Ok(cells.iter().map(references).collect::<RowResult<Vec<_>>>()?.concat()),
        other => {
            let within = |name| member(other.as_object()?, &[name])?.1.as_str().filter(|text| !text.is_empty());
            let found = ["bytes", "data", "url", "src", "path"].into_iter().find_map(within);
            let wrong = || refuse("an image, audio or video must be a path, a URL, or have \"bytes\"");
            Ok(vec![found.ok_or_else(wrong)?.into()])
        }
    }
}

/// Adds those of a cell to the last message, after its text.
pub fn attach(prompt: &mut Prompt, kind: MediaKind, cell: Option<&Value>) -> RowResult<()> {
    let references = cell.map(references).transpose()?.unwrap_or_default();
    if references.is_empty() {
        return Ok(());
    }
    let mut messages = std::mem::replace(&mut prompt.content, Content::Batch(Vec::new())).into_messages();
    if let Some(content) = messages.last_mut().and_then(|message| message.get_mut("content")) {
        let mut parts = match content.take() {
            Value::Array(parts) => parts,
            Value::String(text) => vec![text_part(text)],
            _ => Vec::new(),
        };
        parts.extend(references.into_iter().map(|reference| kind.part(reference)));
        *content = parts.into();
    }
    prompt.content = Content::Messages(messages);
    Ok(())
}

/// From the columns that ShareGPT's format has for them.
pub fn attach_all(prompt: &mut Prompt, row: &DataRow) -> RowResult<()> {
    attach(prompt, MediaKind::Image, row.get(&["image", "images"]))?;
    attach(prompt, MediaKind::Video, row.get(&VIDEO_COLUMNS))?;
    attach(prompt, MediaKind::Audio, row.get(&AUDIO_COLUMNS))
}

impl Media {
    pub fn new(dataset: &Path, reads_file_urls: bool) -> Self {
        let folder = if dataset.is_dir() { dataset } else { dataset.parent().unwrap_or(dataset) };
        Self { folder: folder.into(), reads_file_urls }
    }

    /// Replaces each path by its file's data.
    pub fn embed(&self, content: &mut Content) -> RowResult<Attached> {
        let mut attached = Attached::default();
        let Content::Messages(messages) = content else { return Ok(attached) };
        let mut total_bytes = 0;
        for part in messages.iter_mut().filter_map(|message| message.get_mut("content")?.as_array_mut()).flatten() {
            let Some(kind) = MediaKind::of(part) else { continue };
            match kind {
                MediaKind::Image => attached.images += 1,
                MediaKind::Video => attached.videos += 1,
                MediaKind::Audio => attached.clips += 1,
            }
            let Some(Value::String(reference)) = part.get_mut(kind.part_type()).and_then(|own| own.get_mut("url"))
            else {
                continue;
            };
            let Some(bytes) = self.bytes(kind, reference)? else { continue };
            total_bytes += bytes.len();
            if total_bytes > MOST_BYTES_IN_A_PROMPT {
                return Err(refuse(format!(
                    "this row's files are over the limit of {} MiB",
                    MOST_BYTES_IN_A_PROMPT >> 20
                )));
            }
            let shown = if reference.len() > 200 { format!("{reference:.40}…") } else { reference.clone() };
            let is_not = |what: &str| refuse(format!("{shown:?} is not {what}"));
            let url =
                || data_url(&bytes).filter(|_| media_type(&bytes).is_some_and(|own| own.starts_with(kind.name())));
            match kind {
                MediaKind::Image => {
                    *reference = url().ok_or_else(|| is_not("a JPEG, PNG, GIF, WebP, BMP or TIFF image"))?
                }
                MediaKind::Video => *reference = url().ok_or_else(|| is_not("an MP4, MOV, WebM, MKV or AVI video"))?,
                MediaKind::Audio => {
                    let (format, length) = format_and_length(&bytes)
                        .ok_or_else(|| is_not("WAV, FLAC, MP3, Ogg or M4A audio that has a length"))?;
                    attached.audio = attached.audio + length;
                    *part = audio_part(&bytes, format);
                }
            }
        }
        Ok(attached)
    }

    /// `None` for a URL that is left for the server. Audio in a data URL is read, since its length is needed.
    fn bytes(&self, kind: MediaKind, reference: &str) -> RowResult<Option<Vec<u8>>> {
        let is_url = |schemes: &[&str]| schemes.iter().any(|scheme| reference.starts_with(scheme));
        let path = match reference.strip_prefix("file://") {
            Some(path) if self.reads_file_urls => percent_decode_str(path).decode_utf8_lossy().into_owned(),
            _ if is_url(&["http://", "https://", "file://"]) => return Ok(None),
            _ if is_url(&["data:"]) && kind != MediaKind::Audio => return Ok(None),
            _ => match decoded(reference) {
                Some(bytes) => return Ok(Some(bytes)),
                None => reference.to_owned(),
            },
        };
        let shown = path.chars().take(200).collect::<String>();
        let from_windows = path.replace('\\', "/");
        let places = [self.folder.join(&path), path.into(), self.folder.join(from_windows)];
        let file = places.iter().find(|place| place.is_file()).ok_or_else(|| {
            let kind = kind.name();
            refuse(format!("the {kind} {shown:?} is not there; for one on the server's disk, write a file:// URL"))
        })?;
        read_small(file).map(Some).map_err(refuse)
    }
}

/// The format is named as a file's ending is.
fn format_and_length(audio: &[u8]) -> Option<(&'static str, Nanos)> {
    // What was saved from a pipe or a stream does not state its length.
    if let WavStart::Header { format, bytes, sample_bytes: None } = WavStart::of(audio) {
        return (audio.len() > bytes).then(|| ("wav", format.length_of(audio.len() - bytes)));
    }
    let probe = Probe::new(Cursor::new(audio)).options(ParseOptions::new().read_tags(false)).guess_file_type().ok()?;
    let format = match probe.file_type()? {
        FileType::Wav => "wav",
        FileType::Flac => "flac",
        FileType::Mpeg => "mp3",
        FileType::Vorbis | FileType::Opus => "ogg",
        FileType::Mp4 => "m4a",
        _ => return None,
    };
    let length = probe.read().ok()?.properties().duration();
    let is_plausible = !length.is_zero() && length.as_secs_f64() * FEWEST_BYTES_PER_S <= audio.len() as f64;
    is_plausible.then(|| (format, length.into()))
}

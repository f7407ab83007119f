//! Images, audio and video as the URLs that requests carry.

use base64::prelude::{BASE64_STANDARD, Engine};

/// By how the bytes begin.
pub fn media_type(bytes: &[u8]) -> Option<&'static str> {
    Some(match bytes {
        [0xff, 0xd8, 0xff, ..] => "image/jpeg",
        [0x89, b'P', b'N', b'G', ..] => "image/png",
        [b'G', b'I', b'F', b'8', ..] => "image/gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
        [b'B', b'M', _, _, _, _, 0, 0, 0, 0, ..] => "image/bmp",
        [b'I', b'I', 42, 0, ..] | [b'M', b'M', 0, 42, ..] => "image/tiff",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'A', b'V', b'E', ..] => "audio/wav",
        [b'f', b'L', b'a', b'C', 0 | 0x80, ..] => "audio/flac",
        [b'O', b'g', b'g', b'S', 0, ..] => "audio/ogg",
        [b'I', b'D', b'3', 2..=4, ..] | [0xff, 0xe2 | 0xe3 | 0xf2 | 0xf3 | 0xfa | 0xfb, ..] => "audio/mpeg",
        [0, _, _, _, b'f', b't', b'y', b'p', b'M', b'4', b'A', ..] => "audio/mp4",
        [0, _, _, _, b'f', b't', b'y', b'p', ..] => "video/mp4",
        [0x1a, 0x45, 0xdf, 0xa3, ..] => "video/webm",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'A', b'V', b'I', b' ', ..] => "video/x-msvideo",
        _ => return None,
    })
}

/// `None` for bytes of no known kind.
pub fn data_url(bytes: &[u8]) -> Option<String> {
    let mut url = format!("data:{};base64,", media_type(bytes)?);
    BASE64_STANDARD.encode_string(bytes, &mut url);
    Some(url)
}

/// Of a data URL, or of bare base64 that begins as a known kind does.
pub fn decoded(text: &str) -> Option<Vec<u8>> {
    const SHORTEST: usize = 24;
    if let Some(url) = text.strip_prefix("data:") {
        return BASE64_STANDARD.decode(url.split_once(";base64,")?.1).ok();
    }
    media_type(&BASE64_STANDARD.decode(text.get(..SHORTEST)?).ok()?)?;
    BASE64_STANDARD.decode(text).ok()
}

//! Images as the URLs that requests carry.

use base64::prelude::{BASE64_STANDARD, Engine};

/// `None` unless the bytes begin as an image does.
pub fn data_url(bytes: &[u8]) -> Option<String> {
    let kind = match bytes {
        [0xff, 0xd8, 0xff, ..] => "jpeg",
        [0x89, b'P', b'N', b'G', ..] => "png",
        [b'G', b'I', b'F', b'8', ..] => "gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "webp",
        [b'B', b'M', _, _, _, _, 0, 0, 0, 0, ..] => "bmp",
        [b'I', b'I', 42, 0, ..] | [b'M', b'M', 0, 42, ..] => "tiff",
        _ => return None,
    };
    let mut url = format!("data:image/{kind};base64,");
    BASE64_STANDARD.encode_string(bytes, &mut url);
    Some(url)
}

/// The same for an image in bare base64.
pub fn data_url_of_base64(text: &str) -> Option<String> {
    const SHORTEST: usize = 24;
    data_url(&BASE64_STANDARD.decode(text.get(..SHORTEST)?).ok()?)?;
    data_url(&BASE64_STANDARD.decode(text).ok()?)
}

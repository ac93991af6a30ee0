//! What a word looks like: a name that a person wrote, a file, or something generated.

use bstr::ByteSlice;

use super::programs::is_among;

const EXTENSIONS: &str = "txt md rst log csv tsv json jsonl yaml yml toml ini cfg conf env xml html \
    css js ts py rb go rs c h cpp java sh sql db sqlite lock pem key crt cer pub p12 pfx jks gpg asc \
    enc zip gz tgz xz zst tar bak tmp old out bin dat pdf png jpg svg pt pkl parquet model sock";
/// For each letter, those that commonly follow it in English and in code. That is 43% of all pairs.
const FOLLOWERS: [&str; 26] = [
    "bcdfgiklmnprstuvwxy",
    "aceilorsuy",
    "acehiklorstu",
    "adegilorsu",
    "abcdefghilmnpqrstuvwxy",
    "aefilorstu",
    "aeghilnorsu",
    "aeiortu",
    "abcdefgklmnoprstvxz",
    "aeosu",
    "aeins",
    "adeilopstuvy",
    "abeilmopsu",
    "acdefgiklnoprstuvy",
    "abcdefgiklmnoprstuvwx",
    "aehiloprstuy",
    "u",
    "abcdefgiklmnoprstuvy",
    "acefghiklmopstuwy",
    "acdehiloprstuy",
    "abcdegilmnoprst",
    "aeio",
    "aehinors",
    "aceipt",
    "eopst",
    "ei",
];

/// Only letters, and what joins words.
pub fn is_wordy(text: &[u8]) -> bool {
    text.iter().all(|byte| byte.is_ascii_alphabetic() || b"_-./ ".contains(byte))
}

/// Whether, of the neighbouring characters, at least `fewest` pairs and nearly half of all would
/// be odd in a word. A count of distinct characters cannot tell a short key from a long name.
pub fn is_random(text: &[u8], fewest: usize) -> bool {
    let (mut odd, mut all) = (0, 0);
    for pair in text.windows(2) {
        let is_odd = match (pair[0], pair[1]) {
            (b'0'..=b'9', b'0'..=b'9') => continue,
            (b'a'..=b'z', b'A'..=b'Z') => true,
            (one, other) if one.is_ascii_alphabetic() && other.is_ascii_alphabetic() => {
                let followers = FOLLOWERS[usize::from(one.to_ascii_lowercase() - b'a')];
                !followers.as_bytes().contains(&other.to_ascii_lowercase())
            }
            (_, b'_' | b'-' | b'.') => false,
            (b'_' | b'-' | b'.', _) => continue,
            _ => true,
        };
        (odd, all) = (odd + usize::from(is_odd), all + 1);
    }
    odd >= fewest && odd * 100 >= all * 45
}

pub fn has_all_classes(text: &[u8]) -> bool {
    let classes = [u8::is_ascii_lowercase, u8::is_ascii_uppercase, u8::is_ascii_digit];
    classes.iter().all(|class| text.iter().any(class))
}

/// A key in base64 has slashes too, but few, and no folder's name between them.
pub fn is_base64(text: &[u8]) -> bool {
    let is_folder = |part: &[u8]| part.len() > 2 && part[1..].iter().all(u8::is_ascii_lowercase);
    text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"/+=".contains(byte))
        && text.find_iter("/").count() <= 2 + text.len() / 16
        && !text.split_str("/").take(1 + usize::from(text.starts_with(b"/"))).any(is_folder)
        && has_all_classes(text)
        && is_random(text, 6)
}

pub fn is_file(text: &[u8]) -> bool {
    let has_extension = text.rsplit_once_str(".").is_some_and(|(_, end)| is_among(EXTENSIONS, end));
    let is_plain =
        text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-./~@*".contains(byte));
    let begins_as_path =
        matches!(text, [b'/', ..] | [b'~' | b'.', b'/', ..] | [b'.', b'.', b'/', ..]);
    let is_hidden = text.starts_with(b".") && is_wordy(text);
    (begins_as_path && !is_base64(text)) || (is_plain && has_extension) || is_hidden
}

/// Whether it is unlikely to turn up again as anything but itself.
pub fn is_distinctive(text: &[u8]) -> bool {
    let shortest = match text {
        _ if text.contains(&b'/')
            && text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-./".contains(byte)) =>
        {
            return is_base64(text);
        }
        _ if text.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.') => 8,
        _ if is_wordy(text) && !is_random(text, 4) => 12,
        _ => 6,
    };
    text.len() >= shortest
}

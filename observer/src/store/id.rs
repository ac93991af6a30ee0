//! The ids of sessions.

const ID_LENGTH: usize = 6;

pub fn new_id() -> String {
    let letters =
        (0..ID_LENGTH).filter_map(|_| fastrand::choice(*b"abcdefghjkmnpqrstuvwxyz23456789"));
    letters.map(char::from).collect()
}

/// The start of an id counts too.
pub fn could_be_id(text: &str) -> bool {
    text.len() <= ID_LENGTH && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

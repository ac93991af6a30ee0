//! Tells from a variable's, a field's or a flag's name whether its value is a secret.

use smallvec::SmallVec;

use super::programs::is_among;

const MAX_NAME: usize = 96;
/// Before `key`, these make it a secret one.
const SECRET_KEYS: &str = "api access secret private account license licence encryption signing \
    master app client auth shared subscription";
/// Before `key`, these make it one to look things up by.
const LOOKUP_KEYS: &str =
    "cache sort primary foreign partition hash object s bucket project routing";
/// After the telling word, these make the name that of something about the secret.
const ABOUT: &str = "file files path dir folder name names id ids url uri type length len size count \
    limit ttl expiry expires lifetime timeout stdin env prompt policy header endpoint ref fd method \
    mode user username host port provider helper store command cmd field sock format enabled required";
const NEGATIONS: &str = "no ask max min num use skip public pub has is show hide eos bos pad";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// Its value is a secret only if it looks generated.
    Key,
    Token,
    /// Even a plain word is a secret.
    Password,
}

/// Splits at punctuation, and where lower case turns to upper.
fn parts(name: &[u8]) -> SmallVec<[SmallVec<[u8; 24]>; 6]> {
    let runs = name.chunk_by(|one, other| {
        other.is_ascii_alphabetic() && !(one.is_ascii_lowercase() && other.is_ascii_uppercase())
    });
    let letters = |run: &[u8]| -> SmallVec<_> {
        run.iter().filter(|byte| byte.is_ascii_alphabetic()).map(u8::to_ascii_lowercase).collect()
    };
    runs.map(letters).filter(|part| !part.is_empty()).collect()
}

fn rank_of_part(part: &[u8], before: &[u8]) -> Option<Rank> {
    let ends_in = |list: &str| list.split(' ').any(|end| part.ends_with(end.as_bytes()));
    if is_among("bypass compass sshpass askpass surpass htpasswd chpasswd oldpwd monkey", part) {
        None
    } else if ends_in("password passwd passphrase passcode pass pwd") || is_among("pw psk", part) {
        Some(Rank::Password)
    } else if ends_in("token secret") || is_among("authorization bearer cookie pin otp", part) {
        Some(Rank::Token)
    } else if let Some(kind) = part.strip_suffix(b"key") {
        let kind = if kind.is_empty() { before } else { kind };
        Some(if is_among(SECRET_KEYS, kind) { Rank::Token } else { Rank::Key })
    } else if is_among("credential credentials creds", part) {
        Some(Rank::Token)
    } else {
        is_among("auth sig signature salt pat secrets tokens keys sessionid", part)
            .then_some(Rank::Key)
    }
}

pub fn rank(name: &[u8]) -> Option<Rank> {
    let parts = parts(&name[name.len().saturating_sub(MAX_NAME)..]);
    let before = |at: usize| at.checked_sub(1).map_or(&[][..], |at| &parts[at]);
    let ranks = (0..parts.len()).filter_map(|at| Some((rank_of_part(&parts[at], before(at))?, at)));
    let (rank, at) = ranks.clone().next_back()?;
    let after = &parts[at + 1..];
    if after.iter().any(|part| is_among(ABOUT, part))
        || parts[..at].iter().any(|part| is_among(NEGATIONS, part))
    {
        return None;
    }
    let is_variable = !name.iter().any(u8::is_ascii_lowercase);
    Some(match rank {
        // As in `STRIPE_KEY` and `REDISCLI_AUTH`.
        Rank::Key
            if is_variable
                && at > 0
                && is_among("key auth", &parts[at])
                && !is_among(LOOKUP_KEYS, before(at)) =>
        {
            Rank::Token
        }
        // `token_parser` is no token, but `TOKEN_PROD` and `token.txt` are.
        _ if is_variable
            || after.iter().all(|part| {
                is_among("txt prod dev test value base hash confirm confirmation string", part)
            }) =>
        {
            rank
        }
        _ => Rank::Key,
    })
}

//! Finds the secrets behind flags too short to tell, which only their program gives a meaning.

use std::ops::Range;

use bstr::ByteSlice;

use super::{
    programs::is_among,
    shape,
    value::{self, Extent},
};
use crate::path;

#[derive(Clone, Copy)]
enum Form {
    /// Joined to the flag: alone, the flag asks for a prompt.
    Joined,
    JoinedOrNext,
    Next,
    /// `user:password`, with this between the two.
    Pair(u8),
    /// The last word. `htpasswd` takes it there only with this letter among its flags.
    Last(Option<u8>),
    /// No flag, but an operand `user/password@service`.
    Logon,
}

/// The flags of a program or a subcommand.
fn flags_of(program: &[u8]) -> Option<(&'static str, Form)> {
    Some(match program {
        b"mysql" | b"mysqldump" | b"mysqladmin" | b"mariadb" | b"mariadb-dump" | b"7z" | b"7za"
        | b"rar" | b"unrar" => ("-p", Form::Joined),
        b"sshpass" => ("-p", Form::JoinedOrNext),
        b"login" | b"mongo" | b"mongosh" | b"mongodump" | b"mongorestore" | b"useradd"
        | b"usermod" | b"cqlsh" => ("-p", Form::Next),
        b"zip" | b"unzip" | b"sqlcmd" | b"bcp" | b"ipmitool" | b"mosquitto_pub"
        | b"mosquitto_sub" => ("-P", Form::Next),
        b"ldapsearch" | b"ldapadd" | b"ldapmodify" | b"add-generic-password" => ("-w", Form::Next),
        b"redis-cli" => ("-a", Form::Next),
        b"ssh-keygen" => ("-N -P", Form::Next),
        b"openssl" => ("-k -K", Form::Next),
        b"curl" => ("-u -U --user --proxy-user -b", Form::Pair(b':')),
        b"http" | b"https" | b"xh" => ("-a --auth", Form::Pair(b':')),
        b"smbclient" | b"rpcclient" => ("-U --user", Form::Pair(b'%')),
        b"lftp" => ("-u", Form::Pair(b',')),
        b"htpasswd" => ("", Form::Last(Some(b'b'))),
        b"add_user" | b"change_password" | b"wpa_passphrase" => ("", Form::Last(None)),
        b"sqlplus" | b"expdp" | b"impdp" => ("", Form::Logon),
        _ => return None,
    })
}

fn is_break(byte: u8) -> bool {
    matches!(
        byte,
        0 | b' ' | b'\t' | b'\n' | b'"' | b'\'' | b',' | b'\\' | b'(' | b'[' | b']' | b')'
    )
}

pub fn find(text: &[u8], found: &mut Vec<Range<usize>>) {
    let (mut at, mut done, mut effort) = (0, 0, 0);
    let (mut known, mut has_letter) = (None, false);
    for word in text.split(|&byte| is_break(byte)) {
        let start = at;
        at += word.len() + 1;
        if start < done || word.is_empty() || effort > 4 * text.len() {
            continue;
        }
        match known {
            _ if matches!(word, b";" | b"&&" | b"|" | b"ssh") => known = None,
            Some((_, Form::Last(Some(letter)))) if word[0] == b'-' => {
                has_letter |= word.contains(&letter)
            }
            Some((_, Form::Logon)) if word.contains(&b'/') && word[0] != b'@' => {
                let from = word.find_byte(b'/').map_or(0, |slash| slash + 1);
                let to = word.rfind_byte(b'@').unwrap_or(word.len());
                found.extend(
                    word.get(from..to)
                        .is_some_and(value::can_be_secret)
                        .then_some(start + from..start + to),
                );
                known = None;
            }
            Some((_, Form::Last(letter)))
                if matches!(text.get(at - 1), None | Some(b'\n'))
                    && (has_letter || letter.is_none()) =>
            {
                found.extend(value::can_be_secret(word).then_some(start..at - 1));
            }
            Some((flags, form)) if word[0] == b'-' => {
                if let Some(secret) = secret_at(text, start, word, (flags, form), &mut effort) {
                    done = secret.end;
                    found.push(secret);
                }
            }
            _ => known = flags_of(path::file_name(word)).or(known),
        }
        if text.get(at - 1) == Some(&b'\n') {
            known = None;
        }
    }
}

fn secret_at(
    text: &[u8],
    start: usize,
    word: &[u8],
    (flags, form): (&str, Form),
    effort: &mut usize,
) -> Option<Range<usize>> {
    let long = word.split_str("=").next().filter(|flag| flag.starts_with(b"--"));
    let flag = long.or(word.get(..2)).filter(|flag| is_among(flags, flag))?;
    let end = start + flag.len();
    let gap = match *text.get(end..)? {
        [b'"' | b'\'', b',', b' ', ..] => 3,
        [b'"' | b'\'', b',', ..] => 2,
        [0 | b' ', ..] => 1,
        [b'=', ..] if long.is_some() => 1,
        _ => 0,
    };
    if matches!((form, gap), (Form::Joined, 1..) | (Form::Next, 0)) {
        return None;
    }
    let is_argument = text[..start].ends_with(b"\0");
    let extent = if is_argument { Extent::Argument } else { Extent::Word };
    let mut range = value::read(text, end + gap, extent, effort).range;
    if let Form::Pair(between) = form {
        // That is curl's cookie.
        let between = if flag == b"-b" { b'=' } else { between };
        let user = range.start..range.start + text[range.clone()].find_byte(between)?;
        // Some services take a key as the user, with no password or a dummy one.
        let is_key = range.end <= user.end + 2 && !shape::is_wordy(&text[user.clone()]);
        range = if is_key { user } else { user.end + 1..range.end };
    }
    let secret = &text[range.clone()];
    (value::can_be_secret(secret) && !(gap > 0 && secret.starts_with(b"-") && secret.len() < 4))
        .then_some(range)
}

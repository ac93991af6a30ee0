use super::*;

const WRITER: Writer = Writer { call: Some(1), family: Some(1), is_installer: false, time: 5 };

fn name(number: usize) -> Vec<u8> {
    format!("/data/made-{number}").into_bytes()
}

fn with_files(mut ledger: Ledger, count: usize) -> Ledger {
    (0..count).for_each(|number| ledger.write(&name(number), WRITER, true));
    ledger
}

fn age(ledger: &Ledger, path: &[u8]) -> Age {
    ledger.age(path, Some(1), 6)
}

#[test]
fn many_new_files_in_an_older_folder_are_all_remembered_in_little_room() {
    let count = 300_000;
    let ledger = with_files(Ledger::default(), count);
    assert!((0..count).step_by(7).all(|number| age(&ledger, &name(number)) == Age::New(5)));
    assert_eq!(age(&ledger, b"/data/older"), Age::Older);
    // It has allocated for half the cap, which is over a million.
    assert!(ledger.tree.allocated_bytes() < 26 << 20, "{}", ledger.tree.allocated_bytes());
}

#[test]
fn past_the_cap_a_new_file_is_never_called_older() {
    let mut ledger = with_files(Ledger::with_cap(64), 1000);
    assert!(ledger.tree.room_taken().0 <= 64);
    assert_eq!((age(&ledger, &name(0)), age(&ledger, &name(999))), (Age::Forgotten, Age::New(5)));
    assert_eq!(age(&ledger, b"/elsewhere/older"), Age::Older);
    ledger.write(&name(0), WRITER, false);
    ledger.rename(&name(1), b"/elsewhere/moved", WRITER, true);
    assert_eq!(
        (age(&ledger, &name(0)), age(&ledger, b"/elsewhere/moved")),
        (Age::Forgotten, Age::Forgotten)
    );
}

#[test]
fn a_tree_of_folders_alone_is_capped_too() {
    let mut ledger = Ledger::with_cap(64);
    let path = |number| format!("/data/{number}/a/b/c/d/e").into_bytes();
    (0..100).for_each(|number| ledger.write(&path(number), WRITER, true));
    assert!(ledger.tree.room_taken().0 < 2 * 64);
    assert!((0..100).all(|number| age(&ledger, &path(number)) != Age::Older));
}

#[test]
fn removed_names_give_their_room_back() {
    let mut ledger = with_files(Ledger::with_cap(64), 10);
    for number in 10..1000 {
        ledger.write(&name(number), WRITER, true);
        ledger.remove(&name(number));
    }
    ledger.rename(b"/data", b"/moved", WRITER, true);
    assert_eq!(
        (age(&ledger, b"/moved/made-0"), age(&ledger, b"/moved/x")),
        (Age::New(5), Age::Older)
    );
}

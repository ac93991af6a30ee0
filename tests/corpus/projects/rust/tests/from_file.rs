use std::{env, fs, process};

#[test]
fn reads_a_list() {
    let path = env::temp_dir().join(format!("releases-{}", process::id()));
    fs::write(&path, "1.0.0\n2.0.0\n").unwrap();
    let list = fs::read_to_string(&path).unwrap();
    fs::remove_file(path).unwrap();
    assert_eq!(releases::newest(&list).unwrap().major, 2);
}

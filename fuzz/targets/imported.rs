#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| _ = observer::fuzz::imported(bytes));

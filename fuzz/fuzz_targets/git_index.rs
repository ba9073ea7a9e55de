#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| bellglass::fuzzing::git_index(data));

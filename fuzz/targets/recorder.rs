#![no_main]

use tracewind_parsers::Format;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let names = ["rank-0.log", "rank-1.log", "rank-2.log", "rank-3.log"];
    tracewind_fuzz::fuzz(Format::Recorder, &names, data);
});

#![no_main]

use tracewind_parsers::Format;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let names = ["rank0.json", "rank1.json", "rank2.json", "rank3.json"];
    tracewind_fuzz::fuzz(Format::Kineto, &names, data);
});

#![no_main]

use tracewind_parsers::Format;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let names = ["job.0.et", "job.1.et", "job.json"];
    tracewind_fuzz::fuzz(Format::Chakra, &names, data);
});

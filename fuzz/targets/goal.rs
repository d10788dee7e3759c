#![no_main]

use tracewind_parsers::Format;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    tracewind_fuzz::fuzz(Format::Goal, &["trace"], data);
});

#![no_main]

use tracewind_parsers::Format;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let names = ["run-0000.bin", "run-0001.bin", "run-0002.bin", "run-0003.bin"];
    tracewind_fuzz::fuzz(Format::Dumpi, &names, data);
});

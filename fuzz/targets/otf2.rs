#![no_main]

use tracewind_parsers::Format;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let names = ["t.otf2", "t.def", "t/0.evt", "t/1.evt", "t/2.evt", "t/3.evt", "t/4.evt"];
    let local = ["t/0.def", "t/1.def", "t/2.def", "t/3.def"];
    tracewind_fuzz::fuzz(Format::Otf2, &[&names[..], &local].concat(), data);
});

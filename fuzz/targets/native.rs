#![no_main]

use tracewind_parsers::Format;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    // A wrong checksum would end every case before the decoder.
    let content = &data[..data.len().saturating_sub(8)];
    let checksum = xxhash_rust::xxh3::xxh3_64(content).to_le_bytes();
    tracewind_fuzz::fuzz(Format::Native, &["trace"], &[content, &checksum].concat());
});

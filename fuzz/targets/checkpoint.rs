#![no_main]

#[expect(dead_code, reason = "each fuzzer checks one property")]
#[path = "../../crates/format/tests/parsers/properties.rs"]
mod properties;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    properties::checkpoint(bytes);
});

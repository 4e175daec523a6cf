//! Ledgers that no writer made, and lines that lie awkwardly for the reader.

use std::{fs, ops::ControlFlow};

use decision_ledger::{
    Block,
    format::{line::MAX_LINE_BYTES, verify::Cause},
    scan,
};
use rand::prelude::*;

use crate::bench::Bench;

#[test]
fn every_line_is_read_once_wherever_blocks_end() {
    let (bench, mut random) = (Bench::with_calls(&["a"]), StdRng::seed_from_u64(1));
    let lengths: Vec<_> =
        (0..400).map(|_| *[0, 1, 1023, 4095, 4096, MAX_LINE_BYTES].choose(&mut random).unwrap()).collect();
    let aligned = [MAX_LINE_BYTES; 9].into_iter().chain(lengths).collect::<Vec<_>>();
    fs::write(&bench.segments()[0], aligned.iter().map(|&length| "x".repeat(length) + "\n").collect::<String>())
        .unwrap();
    let mut read = Vec::new();
    let lengths = |block: &Block<'_>| block.lines().map(|line| line.bytes.len()).collect::<Vec<_>>();
    scan(&bench.snapshot().streams, lengths, |_, _, lengths| {
        read.extend(lengths);
        ControlFlow::Continue(())
    })
    .unwrap();
    assert_eq!(read, aligned);
}

#[test]
fn endless_faults_give_a_short_list() {
    let bench = Bench::with_calls(&["a"]);
    fs::write(&bench.segments()[0], "\n".repeat(4 << 20)).unwrap();
    let verification = bench.verify();
    assert!(!verification.passed() && verification.problems().count() < 110);
}

#[test]
fn the_largest_seq_overflows_nothing() {
    let bench = Bench::with_calls(&["a", "a", "a"]);
    let (path, largest) = (&bench.segments()[0], format!(r#""seq":{}"#, u64::MAX));
    let line = bench.text().lines().nth(2).unwrap().replace(r#""seq":2"#, &largest) + "\n";
    fs::write(path, line.repeat(3)).unwrap();
    assert!(!bench.verify().passed());
    bench.erase("a");
    assert!(!bench.verify().passed());
}

#[test]
fn a_segment_under_another_name_is_still_checked() {
    let bench = Bench::with_calls(&["a"]);
    fs::write(bench.stream().join("extra-entries.jsonl"), "{\"decision\":\"tool_call\"}\n").unwrap();
    assert!(bench.found().contains(&(Cause::Altered, Some(1))));
}

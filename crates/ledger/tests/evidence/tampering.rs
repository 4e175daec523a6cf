//! Whoever lacks the key cannot change a ledger unnoticed.

use std::{fs, os::unix::fs::FileExt};

use decision_ledger::{
    Observed,
    format::{SigningKey, line::Line, verify::Cause::*},
    upkeep::write_upkeep,
};
use rand::prelude::*;

use crate::bench::{Bench, call, edit_lines};

/// It has pruned, erased and intact entries, and the upkeep streams that permit the first two.
fn lived_in() -> Bench {
    let bench = Bench::with_calls(&["a", "a", "a", "b", "ada", "b", "b", "b"]);
    bench.erase("ada");
    bench.prune(3);
    let verification = bench.verify();
    assert!(verification.passed() && verification.problems().next().is_none());
    assert_eq!((verification.total(|stream| stream.pruned), verification.total(|stream| stream.erased)), (3, 1));
    bench
}

#[test]
fn a_change_to_any_byte_of_a_line_or_a_checkpoint_is_a_fault() {
    let (bench, mut random) = (lived_in(), StdRng::seed_from_u64(1));
    let checkpoints = bench.snapshot().streams.into_iter().map(|stream| stream.directory.join("checkpoint"));
    let stride = if std::env::var_os("THOROUGH").is_some() { 1 } else { 5 };
    for path in bench.segments().into_iter().chain(checkpoints) {
        let (bytes, file) = (fs::read(&path).unwrap(), fs::File::options().write(true).open(&path).unwrap());
        for (at, &byte) in bytes.iter().enumerate().rev().step_by(stride) {
            let other = [byte ^ 1, byte ^ 0x20, b' ', b'\n', 0, random.random()].choose(&mut random).copied().unwrap();
            file.write_all_at(&[if other == byte { !byte } else { other }], at as u64).unwrap();
            let verification = bench.verify();
            // Erased content is no longer signed, so a byte in it reads as an erasure that is not complete.
            let is_noticed = verification.problems().any(|problem| problem.cause == ErasureIncomplete) && byte == b' ';
            assert!(!verification.passed() || is_noticed, "byte {at} of {} became {other}", path.display());
            file.write_all_at(&[byte], at as u64).unwrap();
        }
    }
    assert!(bench.verify().passed());
}

#[test]
fn any_line_that_is_removed_swapped_repeated_or_cut_off_is_a_fault() {
    let (bench, mut random) = (lived_in(), StdRng::seed_from_u64(2));
    for stream in bench.snapshot().streams {
        let paths: Vec<_> = stream.segments.iter().map(|segment| &segment.path).collect();
        let originals: Vec<_> = paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect();
        let lines: Vec<_> = originals.iter().flat_map(|text| text.split_inclusive('\n')).collect();
        let check = |what: &str, changed: Vec<&str>| {
            let (first, rest) = changed.split_at(changed.len().min(originals[0].lines().count()));
            paths.iter().for_each(|path| fs::write(path, "").unwrap());
            fs::write(paths[0], first.concat()).unwrap();
            edit_lines(paths[paths.len() - 1], |lines| lines.push(rest.concat()));
            assert_eq!(bench.verify().passed(), changed == lines, "{what} in {}", stream.name);
        };
        for at in 0..lines.len() {
            check("removed", [&lines[..at], &lines[at + 1..]].concat());
            check("removed from the start", lines[at + 1..].into());
            check("cut off", lines[..at].into());
            let part = &lines[at][..lines[at].floor_char_boundary(random.random_range(1..lines[at].len()))];
            check("cut off inside", [&lines[..at], &[part]].concat());
            for other in 0..lines.len() {
                check("repeated", [&lines[..=other], &[lines[at]], &lines[other + 1..]].concat());
                let mut swapped = lines.clone();
                swapped.swap(at, other);
                check("swapped", swapped);
            }
        }
        paths.iter().zip(&originals).for_each(|(path, text)| fs::write(path, text).unwrap());
    }
}

#[test]
fn it_goes_on_past_a_fault_and_names_each_entry_once() {
    let bench = Bench::with_calls(&["a"; 12]);
    let segments = bench.segments();
    edit_lines(&segments[0], |lines| lines[1] = lines[1].replace(r#""tick":1"#, r#""tick":9"#));
    edit_lines(&segments[1], |lines| lines[0] = lines[0].replace(r#""pay""#, r#""get""#));
    edit_lines(&segments[2], |lines| drop(lines.remove(1)));
    edit_lines(&segments[3], |lines| drop(lines.pop()));
    assert_eq!(bench.found(), [(Altered, Some(1)), (Altered, Some(3)), (Missing, Some(7)), (CutShort, Some(11))]);
}

#[test]
fn blank_content_needs_an_erasure_from_a_trusted_key() {
    let bench = Bench::with_calls(&["a", "ada", "a"]);
    bench.erasure("ada").carry_out(&SigningKey::from_seed("stranger", &[9; 32]).unwrap()).unwrap();
    assert!(bench.found().contains(&(Altered, Some(1))) && bench.found().contains(&(SignerNotTrusted, None)));

    fs::remove_dir_all(&bench.snapshot().streams.iter().find(|stream| stream.is_upkeep()).unwrap().directory).unwrap();
    assert_eq!(bench.found(), [(Altered, Some(1))]);
}

#[test]
fn an_unsigned_erasure_permits_nothing() {
    let bench = Bench::with_calls(&["a", "ada"]);
    bench.erase("ada");
    let upkeep = bench.snapshot().streams.into_iter().find(|stream| stream.is_upkeep()).unwrap();
    let empty = decision_ledger::format::Checkpoint::of(&upkeep.name, &Default::default());
    fs::write(upkeep.directory.join("checkpoint"), empty.sign(&bench.key)).unwrap();
    assert!(bench.found().contains(&(Altered, Some(1))));
}

#[test]
fn a_signed_erasure_that_was_not_carried_out_is_incomplete_until_any_rerun() {
    let bench = Bench::with_calls(&["ada", "a", "ada"]);
    let plan = bench.erasure("ada");
    let entries = plan.permits();
    write_upkeep(bench.path(), &bench.key, entries).unwrap();
    edit_lines(&bench.stream().join("000001.jsonl"), |lines| {
        let start = Line::split(lines[0].trim_end().as_bytes()).unwrap().content_range().start;
        lines[0].replace_range(start..start + 20, &" ".repeat(20));
    });
    assert_eq!(bench.found(), [(ErasureIncomplete, Some(0))]);

    bench.erase("nobody");
    assert!(bench.found().is_empty() && !bench.text().contains("\"ada\""));
}

#[test]
fn a_rollback_and_a_deleted_stream_show_against_a_checkpoint_kept_elsewhere() {
    let mut bench = Bench::new();
    let recorder = bench.recorder();
    let add = |tick| recorder.record(call("a", tick), Observed::default()).and_then(|_| recorder.flush()).unwrap();
    add(0);
    let (stream, older) = (bench.stream(), fs::read(bench.stream().join("checkpoint")).unwrap());
    add(1);
    recorder.close().unwrap();
    let kept = bench.snapshot().streams[0].checkpoint.clone().unwrap().unwrap();
    edit_lines(&bench.segments()[0], |lines| drop(lines.pop()));
    fs::write(stream.join("checkpoint"), older).unwrap();
    assert!(bench.verify().passed());

    bench.trust.against.push(kept);
    assert_eq!(bench.found(), [(CutShort, Some(1))]);
    fs::remove_dir_all(stream).unwrap();
    assert_eq!(bench.found(), [(Missing, Some(0))]);
}

#[test]
fn a_stream_cannot_lose_its_checkpoint_or_take_another_name() {
    let bench = Bench::with_calls(&["a"]);
    fs::rename(bench.stream(), bench.path().join("other")).unwrap();
    assert!(!bench.verify().passed());

    let bench = Bench::with_calls(&["a"]);
    fs::remove_file(bench.stream().join("checkpoint")).unwrap();
    assert_eq!(bench.found(), [(Missing, None)]);
}

#[test]
fn a_last_line_without_a_newline_is_called_unsigned_because_other_tools_would_read_it() {
    let bench = Bench::with_calls(&["a"]);
    edit_lines(&bench.segments()[0], |lines| lines.push(r#"{"decision":"confirmation_resolved"}"#.into()));
    assert_eq!(bench.found(), [(Unsigned, Some(1))]);
}

#[test]
fn pruning_leaves_a_stream_alone_that_does_not_verify() {
    let bench = Bench::with_calls(&["a"; 5]);
    edit_lines(&bench.segments()[0], |lines| drop(lines.remove(1)));
    let plan = decision_ledger::upkeep::plan_prune(&bench.snapshot(), &bench.trust, crate::bench::time(99)).unwrap();
    assert!(plan.is_empty() && plan.skipped.len() == 1);
}

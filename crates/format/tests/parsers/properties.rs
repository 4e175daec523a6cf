//! What must hold for any bytes. The seeded test and the coverage-guided fuzzers both check it.

use decision_ledger_format::{
    SignedCheckpoint, SigningKey,
    line::{Content, Line, MAX_LINE_BYTES},
    verify::Examined,
};

pub fn key() -> SigningKey {
    SigningKey::from_seed("test", &[7; 32]).unwrap()
}

/// Returns whether the bytes were taken as a line of JSON.
pub fn line(bytes: &[u8]) -> bool {
    let _ = Examined::line("s", bytes);
    let Ok(line) = Line::split(bytes) else { return false };
    assert_eq!([line.head(), line.content(), b"}"].concat(), bytes);
    assert_eq!(
        Line::split(&line.without_content()).map_or(line.leaf_hash(), |head| head.leaf_hash()),
        line.leaf_hash()
    );
    assert_eq!(line.leaf_and_content(), (line.leaf_hash(), line.check_content()));
    assert!(!(line.check_content() == Content::Intact && line.is_erased()));

    // A space between two members sends the line to the parser, which the quick check must agree with.
    let at = line.head().len() - r#","content_hash":"""#.len() - 64;
    let (spaced, is_json) = ([&bytes[..at], b" ", &bytes[at..]].concat(), line.check_json().is_ok());
    if spaced.len() <= MAX_LINE_BYTES {
        assert_eq!(Line::split(&spaced).unwrap().check_json().is_ok(), is_json);
    }
    if let Ok(entry) = line.entry() {
        assert_eq!(
            (entry.stream.as_str(), entry.seq, entry.prev, entry.kind),
            (line.stream, line.seq, line.prev, line.kind)
        );
    }
    is_json
}

/// Returns whether the bytes were taken as a checkpoint.
pub fn checkpoint(bytes: &[u8]) -> bool {
    if let Ok(text) = str::from_utf8(bytes) {
        let _ = SignedCheckpoint::parse_all(text);
    }
    let Ok(signed) = SignedCheckpoint::parse(bytes) else { return false };
    assert_eq!(signed.note().as_bytes(), bytes);
    assert!(!signed.claimed_signer().is_empty());
    if signed.is_signed_by(&[key().public().clone()]) == Some(true) {
        let genuine = signed.checkpoint.sign(&key());
        assert!(genuine.lines().all(|line| signed.note().contains(line)), "a signature was forged");
    }
    true
}

//! CSV that a spreadsheet reads as text, whoever wrote the text.

use decision_ledger::format::for_terminal;

/// Appends one cell. Text that a spreadsheet would take for a formula gets a leading `'`, and control characters are
/// escaped, so a row is always one line.
pub fn csv_cell(text: &str, out: &mut Vec<u8>) {
    let is_plain = |byte: u8| matches!(byte, b' '..=b'~') & !matches!(byte, b'"' | b',' | b';');
    let start = text.trim_start();
    let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if !is_formula && text.bytes().fold(true, |plain, byte| plain & is_plain(byte)) {
        return out.extend_from_slice(text.as_bytes());
    }
    out.extend_from_slice(if is_formula { b"\"'" } else { b"\"" });
    // Where lists are separated by semicolons, a spreadsheet splits there and ignores our quotes.
    let mut after_semicolon = false;
    for byte in for_terminal(text).bytes() {
        if after_semicolon && matches!(byte, b'=' | b'+' | b'-' | b'@' | b'"') {
            out.push(b'\'');
        }
        if byte == b'"' {
            out.push(b'"');
        }
        out.push(byte);
        after_semicolon = byte == b';' || (after_semicolon && byte == b' ');
    }
    out.push(b'"');
}

/// Appends a row of cells and its line ending.
pub fn csv_row(cells: impl IntoIterator<Item = impl AsRef<str>>, out: &mut Vec<u8>) {
    for (index, cell) in cells.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        csv_cell(cell.as_ref(), out);
    }
    out.extend_from_slice(b"\r\n");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_becomes_a_formula_or_a_second_line() {
        let mut out = Vec::new();
        csv_row(["plain", "=1+1", "  @SUM(A1)", "a,\"b\"", "x\n=2", "\t=3", "a; =4", "Grüße"], &mut out);
        let expected = r#"plain,"'=1+1","'  @SUM(A1)","a,""b""","x\n=2","'\t=3","a; '=4","Grüße""#;
        assert_eq!(String::from_utf8(out).unwrap(), format!("{expected}\r\n"));
    }
}

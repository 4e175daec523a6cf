//! Standard output, errors and progress. Colour and progress bars appear only on a terminal.

use std::io::{self, BufWriter, Stdout, Write};

use anstream::{AutoStream, ColorChoice};
use clap::builder::styling::{AnsiColor, Style};
use decision_ledger::format::for_terminal;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const NOTICE: Style = AnsiColor::Yellow.on_default();

pub struct Output {
    stdout: BufWriter<Stdout>,
    colour: bool,
    /// Whether `--json` was given.
    pub json: bool,
}

impl Output {
    pub fn new(json: bool) -> Self {
        let colour = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
        Self { stdout: BufWriter::with_capacity(64 << 10, io::stdout()), colour, json }
    }

    /// `style` on a terminal, and no style elsewhere. Use it as `"{style}text{style:#}"`.
    pub fn style(&self, style: Style) -> Style {
        if self.colour { style } else { Style::new() }
    }

    pub fn json_line(&mut self, value: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut self.stdout, value)?;
        self.stdout.write_all(b"\n")
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stdout.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stdout.flush()
    }
}

/// `1 entry`, `2 entries`.
pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{} {}", indicatif::HumanCount(count), if count == 1 { one } else { many })
}

/// A bar on standard error for reading so many bytes. It clears itself when dropped, and short work shows none.
pub fn progress(doing: &'static str, bytes: u64) -> ProgressBar {
    const WORTH_SHOWING: u64 = 64 << 20;
    if bytes < WORTH_SHOWING {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}").expect("a valid template");
    ProgressBar::new(bytes).with_style(style).with_message(doing).with_finish(ProgressFinish::AndClear)
}

pub fn print_error(error: &anyhow::Error) {
    let _ = writeln!(anstream::stderr(), "{BAD}error:{BAD:#} {}", for_terminal(&format!("{error:#}")));
}

/// Shows the warnings of the ledger's own crates.
pub fn log_to_stderr() {
    struct Stderr;

    impl log::Log for Stderr {
        fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
            metadata.target().starts_with("decision_ledger")
        }

        fn log(&self, record: &log::Record<'_>) {
            if self.enabled(record.metadata()) {
                let message = record.args().to_string();
                let _ = writeln!(anstream::stderr(), "{NOTICE}warning:{NOTICE:#} {}", for_terminal(&message));
            }
        }

        fn flush(&self) {}
    }

    if log::set_logger(&Stderr).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
}

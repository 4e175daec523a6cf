use std::{
    collections::{HashMap, HashSet},
    io::{self, Write},
    ops::ControlFlow,
    time::Duration,
};

use anyhow::{Result, ensure};
use clap::Args;
use decision_ledger::{Snapshot, format::line::Line};
use decision_ledger_audit::{
    Field, Filter, Found, Reader,
    describe::{self, Tone, counted, cut, moment, name},
};
use decision_ledger_sources::{Question, Reading, Source};

use crate::{
    Answer,
    arguments::{Keys, Read, Shared, read_from},
    filters::Filters,
    output::{DIM, Output},
};

const POLL: Duration = Duration::from_millis(250);
/// So many lines of text are held back to be put in order of time.
const SORTED_LINES: usize = 50_000;

/// List or count the entries that match every filter
#[derive(Args)]
#[command(after_help = "A filter may be repeated, to accept any of its values.

Examples:
  decision-ledger find --decision tool_refused --since 2h
  decision-ledger find --value drop@outside.test --since 30d --count-by session,user
  decision-ledger find --tool issue_refund --follow
  decision-ledger find --session s1 --json | jq .args")]
pub struct Find {
    /// Count the entries by these fields, such as tool,rule or day
    #[arg(long, value_name = "FIELDS", value_delimiter = ',', conflicts_with_all = ["follow", "limit"])]
    count_by: Vec<Field>,
    /// Go on, and print entries as they are written
    #[arg(long, short)]
    follow: bool,
    /// Stop after so many entries
    #[arg(long, short = 'n', value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    #[command(flatten)]
    keys: Keys,
    #[command(flatten)]
    filters: Filters,
}

impl Find {
    pub fn run(self, shared: &Shared, out: &mut Output) -> Result<Answer> {
        let (filter, trust) = (self.filters.filter()?, self.keys.trust()?);
        let reading = Reading::trusting(&trust);
        if !self.count_by.is_empty() {
            let question = Question::Counts(&filter, &self.count_by);
            let read = shared.read(question, reading, |reader| print_counts(reader, &filter, &self.count_by, out))?;
            read.warn_unless_sound();
            return Ok(read.answer);
        }
        let source = shared.source()?;
        ensure!(
            !self.follow || !source.is_database(),
            "--follow is for a directory or a file; ask a table again, with --since"
        );
        let positions = (self.follow && source.directory().is_none()).then(Positions::default);
        let left = self.limit.unwrap_or(u64::MAX);
        let mut printer = Printer { out, left, found: 0, unsigned: 0, held: Vec::new(), positions };
        let mut passes = Passes { source: &source, filter: &filter, reading, earlier: None, warned: HashSet::new() };
        let (mut answer, mut unsearched) = (Answer::Yes, 0);
        loop {
            let version = if self.follow { source.version() } else { None };
            let read = passes.print_new(&mut printer)?;
            unsearched += read.value;
            answer = if read.answer == Answer::No { Answer::No } else { answer };
            if !self.follow || printer.left == 0 {
                break;
            }
            std::thread::sleep(POLL);
            while version.is_some() && version == source.version() {
                std::thread::sleep(POLL);
            }
        }
        if printer.out.json && printer.unsigned > 0 {
            log::warn!("{} beyond a checkpoint, and so unsigned", counted(printer.unsigned, "entry is", "entries are"));
        }
        match describe::unsearched(unsearched) {
            Some(note) if printer.found == 0 => eprintln!("no entry matches; {note}"),
            Some(note) => eprintln!("{note}"),
            None if printer.found == 0 && !printer.out.json => eprintln!("no entry matches"),
            None => {}
        }
        Ok(answer)
    }
}

/// Reads a ledger again and again. Each pass is verified.
struct Passes<'a> {
    source: &'a Source,
    filter: &'a Filter,
    reading: Reading<'a>,
    /// What the last pass read of a directory.
    earlier: Option<Snapshot>,
    warned: HashSet<String>,
}

impl Passes<'_> {
    /// Its value is how many erased entries it could not look into. No warning is given twice.
    fn print_new(&mut self, printer: &mut Printer<'_>) -> Result<Read<u64>> {
        let mut warn = |warning: String| {
            if self.warned.insert(warning.clone()) {
                log::warn!("{warning}");
            }
        };
        let read = read_from(self.source, Question::Entries(self.filter), self.reading, &mut warn, |reader| {
            let unsearched = printer.print_all(reader, self.earlier.as_ref(), self.filter)?;
            self.earlier = self.source.directory().map(|_| reader.snapshot.clone());
            Ok(unsearched)
        })?;
        read.doubt().into_iter().for_each(warn);
        Ok(read)
    }
}

/// The last `seq` that was printed of each stream. A file may be rotated or rewritten, so no offset in it lasts.
#[derive(Default)]
struct Positions(HashMap<String, u64>);

impl Positions {
    fn is_new(&mut self, found: &Found) -> bool {
        let Ok(line) = Line::split(&found.line) else { return true };
        let is_new = self.0.get(line.stream).is_none_or(|last| line.seq > *last);
        if is_new {
            self.0.insert(line.stream.into(), line.seq);
        }
        is_new
    }
}

struct Printer<'a> {
    out: &'a mut Output,
    left: u64,
    found: u64,
    unsigned: u64,
    held: Vec<String>,
    /// Only for a file that is followed.
    positions: Option<Positions>,
}

impl Printer<'_> {
    /// Prints what matches and is not in `earlier`. It returns how many erased entries it could not look into.
    fn print_all(&mut self, reader: &Reader<'_>, earlier: Option<&Snapshot>, filter: &Filter) -> Result<u64> {
        let mut printed = Ok(());
        let unsearched = reader.find_after(earlier, filter, |found| {
            printed = self.print(&found);
            if printed.is_ok() && self.left > 0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        Ok(printed.and_then(|()| self.flush()).map(|()| unsearched)?)
    }

    fn print(&mut self, found: &Found) -> io::Result<()> {
        if self.positions.as_mut().is_some_and(|positions| !positions.is_new(found)) {
            return Ok(());
        }
        (self.left, self.found) = (self.left - 1, self.found + 1);
        self.unsigned += u64::from(found.unsigned);
        if self.out.json {
            return self.out.json_text(&found.line);
        }
        self.held.push(self.describe(found));
        if self.held.len() < SORTED_LINES { Ok(()) } else { self.flush() }
    }

    /// The line starts with the whole timestamp, to be sorted by and then left out.
    fn describe(&self, found: &Found) -> String {
        let entry = &found.entry();
        let (label, tone, detail) = describe::headline(entry);
        let (dim, tone) = (self.out.style(DIM), self.out.tone(tone));
        let (order, time) = entry.timestamp.map(|time| (time.to_string(), moment(time))).unwrap_or_default();
        let [session, tool] = [&entry.session_id, &entry.tool].map(|text| text.as_deref().map_or("-".into(), name));
        let arguments = entry.args.as_ref().map(|args| describe::arguments(args, 80)).filter(|text| !text.is_empty());
        let arguments = arguments.map(|text| format!(" · {text}")).unwrap_or_default();
        let (tool, marks) = (cut(&tool, 36), describe::marks(found.unsigned, found.altered));
        format!(
            "{order}\t{dim}{time}{dim:#}  {session}  {tool:18}  {tone}{label:14}{tone:#}  {detail}{marks}{arguments}"
        )
    }

    fn flush(&mut self) -> io::Result<()> {
        self.held.sort_by(|a, b| a.split('\t').next().cmp(&b.split('\t').next()));
        self.held
            .drain(..)
            .try_for_each(|line| writeln!(self.out, "{}", line.split_once('\t').unwrap_or_default().1))?;
        self.out.flush()
    }
}

fn print_counts(reader: &Reader<'_>, filter: &Filter, fields: &[Field], out: &mut Output) -> Result<()> {
    let (groups, unsearched) = reader.count(filter, fields)?;
    if let Some(note) = describe::unsearched(unsearched) {
        eprintln!("{note}");
    }
    let mut groups = groups.peekable();
    if out.json {
        return Ok(groups.try_for_each(|group| {
            let values = fields.iter().zip(group.values).map(|(field, value)| (field.name().into(), value.into()));
            out.json_line(&values.chain([("count".into(), group.count.into())]).collect::<serde_json::Map<_, _>>())
        })?);
    }
    let titles: Vec<_> = fields.iter().map(|field| field.name().to_uppercase()).chain(["COUNT".into()]).collect();
    loop {
        let rows = groups.by_ref().take(SORTED_LINES).map(|group| {
            let values = group.values.iter().map(|value| value.as_deref().map_or("-".into(), name));
            (values.chain([describe::number(group.count)]).collect(), Tone::Plain)
        });
        out.table(&titles, fields.len(), rows.collect())?;
        if groups.peek().is_none() {
            return Ok(());
        }
    }
}

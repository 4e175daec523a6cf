use std::{
    io::{self, Write},
    net::SocketAddr,
    path::PathBuf,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use anyhow::Result;
use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::get,
};
use clap::Args;
use decision_ledger::format::Timestamp;
use decision_ledger_audit::describe::{Tone, moment, name};
use decision_ledger_watch::{self as watch, Alert, Options};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::{
    Answer,
    arguments::{Keys, Shared, parse_age, parse_time},
    http,
    output::{DIM, Output},
    public_url::{self, DEFAULT_PORT, PublicUrl},
};

/// Follow a directory or a table, and tell each finding, tampering, gap and silence once
#[derive(Args)]
#[command(after_help = "It runs until it is stopped, and a restart goes on from where it was.

Examples:
  decision-ledger watch
  decision-ledger watch --notify https://hooks.slack.com/services/... --public-url https://ledger.example.com
  decision-ledger watch --ledger postgresql://auditor@db.example.com/audit --key agent.pub --metrics 0.0.0.0:9464")]
pub struct Watch {
    /// Post each alert to this webhook, as Slack takes it. A post holds no arguments and nobody's name
    #[arg(long, value_name = "URL", env = "DECISION_LEDGER_NOTIFY", hide_env_values = true)]
    notify: Option<String>,
    /// The viewer's address, for the links [default: http://127.0.0.1:7400]
    #[arg(long, value_name = "URL", env = public_url::VARIABLE)]
    public_url: Option<PublicUrl>,
    /// Serve Prometheus metrics at /metrics, and a health check at /healthz
    #[arg(long, value_name = "HOST:PORT", value_parser = http::parse_address)]
    metrics: Option<SocketAddr>,
    /// Tell when no entry has arrived for this long, such as 10m
    #[arg(long, value_name = "AGE", value_parser = parse_interval)]
    expect_every: Option<Duration>,
    /// At the first start, leave out the findings from before this time, such as now or 1d [default: tell all]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Where it remembers checkpoints and what it told [default: ~/.local/state/agent-decision-ledger]
    #[arg(long, value_name = "DIRECTORY")]
    state: Option<PathBuf>,
    /// How often to verify everything again [default: 1h, and 1d on BigQuery]
    #[arg(long, value_name = "AGE", value_parser = parse_interval)]
    verify_every: Option<Duration>,
    /// The pause between two looks [default: 1s, and on BigQuery what keeps it under 100 GB a day]
    #[arg(long, value_name = "AGE", value_parser = parse_interval)]
    poll: Option<Duration>,
    /// Take calls younger than this to be running [default: 24h in a table or a copy, where no writer is seen]
    #[arg(long, value_name = "AGE", value_parser = parse_age)]
    grace: Option<Duration>,
    #[command(flatten)]
    keys: Keys,
}

fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    Some(parse_age(text)?).filter(|interval| !interval.is_zero()).ok_or("it must be longer than nothing")
}

impl Watch {
    pub fn run(self, shared: &Shared, out: &mut Output) -> Result<Answer> {
        let should_stop = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            // The first signal lets a post end, and a second does not wait for it.
            signal_hook::flag::register_conditional_default(signal, should_stop.clone())?;
            signal_hook::flag::register(signal, should_stop.clone())?;
        }
        let Self { notify, metrics, expect_every, since, state, verify_every, poll, grace, .. } = self;
        let viewer = self.public_url.map_or(format!("http://127.0.0.1:{DEFAULT_PORT}"), |url| url.as_str().into());
        let trust = self.keys.trust()?;
        let options = Options { trust, state, notify, viewer, since, expect_every, verify_every, poll, grace };
        let mut own_output = Output::new(out.json);
        let watch = watch::Watch::open(shared.source()?, options, move |alert| print(alert, &mut own_output))?;

        if let Some(listener) = metrics.map(http::listen).transpose()? {
            eprintln!("The metrics are at {}/metrics", http::local_url(&listener)?);
            let routes = Router::new().route("/metrics", get(figures)).route("/healthz", get(health));
            let routes = routes.route("/health", get(health)).with_state(watch.clone());
            std::thread::spawn(move || {
                http::serve(listener, routes).inspect_err(|why| log::error!("no metrics: {why}"))
            });
        }
        match watch.is_first_start() {
            true => {
                eprintln!("Watching. It remembers nothing of this ledger yet, so it cannot see an earlier rollback.")
            }
            false => eprintln!("Watching, from where it left off."),
        }
        watch.run(&should_stop)?;
        // An ordinary end would wait to flush the output.
        if watch.is_output_stalled() {
            std::process::exit(0);
        }
        Ok(Answer::Yes)
    }
}

fn print(alert: &Alert, out: &mut Output) -> io::Result<()> {
    if out.json {
        out.json_line(alert)?;
        return out.flush();
    }
    let (dim, tone) = (out.style(DIM), out.tone(Tone::Alarm));
    let user = alert.user_id.as_deref().map(|id| format!(" of {}", name(id))).unwrap_or_default();
    let session = alert.session_id.as_deref().map(|id| format!("session {}{user}: ", name(id))).unwrap_or_default();
    let Alert { finding, message, link, .. } = alert;
    writeln!(
        out,
        "{dim}{}{dim:#}  {tone}{finding}{tone:#}  {session}{message}  {dim}{link}{dim:#}",
        moment(alert.timestamp)
    )?;
    out.flush()
}

async fn figures(State(watch): State<watch::Watch>) -> impl IntoResponse {
    let content_type = [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
    let metrics = watch.metrics().inspect_err(|error| log::error!("{error}"));
    metrics.map(|text| (content_type, text)).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

async fn health(State(watch): State<watch::Watch>) -> (StatusCode, String) {
    match watch.complaint() {
        Some(complaint) => (StatusCode::SERVICE_UNAVAILABLE, format!("{complaint}\n")),
        None => (StatusCode::OK, "ok\n".into()),
    }
}

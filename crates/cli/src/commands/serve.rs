use std::{
    io::Write,
    net::{Ipv4Addr, SocketAddr, TcpListener},
};

use anyhow::Result;
use clap::Args;
use decision_ledger_audit::Period;
use decision_ledger_sources::{Question, Reading};

use crate::{
    Answer,
    arguments::{Keys, Shared},
    http,
    output::{Bar, Output},
    public_url::{self, DEFAULT_PORT, PublicUrl},
    viewer::{Access, TOKEN_VARIABLE, Token, Viewer},
};

/// Browse the ledger in a read-only viewer, on this machine or with a team
#[derive(Args)]
#[command(after_help = "A token is always required. It is $DECISION_LEDGER_TOKEN, or else a new one at each start.

Examples:
  decision-ledger serve                   from elsewhere: ssh -L 7400:localhost:7400 HOST
  decision-ledger serve --listen 0.0.0.0:7400 --public-url https://ledger.example.com")]
pub struct Serve {
    /// Where to listen. It speaks plain HTTP, so put a proxy with TLS before it [default: 127.0.0.1:7400]
    #[arg(long, value_name = "HOST:PORT", value_parser = http::parse_address)]
    listen: Option<SocketAddr>,
    /// Short for --listen 127.0.0.1:PORT
    #[arg(long, short, conflicts_with = "listen")]
    port: Option<u16>,
    /// The address at which people reach it through your proxy. It may have a path
    #[arg(long, value_name = "URL", env = public_url::VARIABLE)]
    public_url: Option<PublicUrl>,
    #[command(flatten)]
    keys: Keys,
}

impl Serve {
    pub fn run(self, shared: &Shared, out: &mut Output) -> Result<Answer> {
        let (source, trust) = (shared.source()?, self.keys.trust()?);
        let token = Token::from_environment()?;
        let listener = self.listener()?;
        // A source that cannot be read is reported here, and the first page need not wait for the index.
        let (nothing, bar) = (Question::Timeline("", Period::default()), Bar::default());
        source.read(nothing, &Reading { progress: &bar, ..Reading::trusting(&trust) }, |_| ())?;

        let address = listener.local_addr()?;
        let local_url = http::local_url(&listener)?;
        let start = self.public_url.as_ref().map_or(local_url.as_str(), PublicUrl::as_str);
        // A token that was given is not printed, because a server's output is often kept in a log.
        let url = token.made().map_or(format!("{start}/"), |token| format!("{start}/?token={token}"));
        if out.json {
            out.json_line(&serde_json::json!({"url": url, "listening": address}))?;
        } else {
            writeln!(out, "{url}")?;
        }
        out.flush()?;
        if !out.json {
            let how = match token.made() {
                Some(_) => "Open that address. Whoever has it can read the ledger".into(),
                None => format!("Open that address, and give the token from ${TOKEN_VARIABLE}"),
            };
            eprintln!("{how}. It listens on {address}. Ctrl-C stops.");
        }
        if !address.ip().is_loopback() && !self.public_url.as_ref().is_some_and(PublicUrl::is_encrypted) {
            log::warn!(
                "the token and the ledger cross the network unencrypted; use a proxy with TLS, and --public-url"
            );
        }
        let access = Access::new(token, self.public_url, address.port());
        http::serve(listener, Viewer::new(source, trust, access).into_routes())?;
        Ok(Answer::Yes)
    }

    /// A second viewer on one machine takes any free port, unless a proxy expects it at the usual one.
    fn listener(&self) -> Result<TcpListener> {
        let on_loopback = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        if let Some(address) = self.listen.or(self.port.map(on_loopback)) {
            return http::listen(address);
        }
        match http::listen(on_loopback(DEFAULT_PORT)) {
            Err(error) if self.public_url.is_none() => {
                log::warn!("{error:#}; it takes another port, and links to that last only until it stops");
                http::listen(on_loopback(0))
            }
            listener => listener,
        }
    }
}

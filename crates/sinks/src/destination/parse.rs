//! From what a user typed to a location. No error repeats the text, which may hold a password.

use std::{env, path::PathBuf};

use decision_ledger_services::{Endpoint, Tls, TlsMode, bigquery::Address, http::Headers, postgres::Server};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    Destination, Location, Service,
    query::{Query, decode},
};
use crate::sink::{bigquery, logging, otlp, postgres};

type Parsed<T> = Result<T, String>;
/// A service, its URL without secrets or parameters, and its place.
type Named = (Service, String, String);

struct Scheme {
    names: &'static [&'static str],
    form: &'static str,
    parameters: &'static [&'static str],
    /// Takes the scheme, what follows `://` up to the parameters, and the parameters.
    parse: fn(&str, &str, &Query<'_>) -> Parsed<Named>,
}

/// The parameters before `password` are ours. The client library takes the others.
#[rustfmt::skip]
const POSTGRES_PARAMETERS: &[&str] = &[
    "table", "sslmode", "sslrootcert", "sslcert", "sslkey", "password",
    "host", "port", "user", "dbname", "application_name", "options", "connect_timeout", "channel_binding",
    "target_session_attrs",
];

const SCHEMES: &[Scheme] = &[
    Scheme {
        names: &["bigquery"],
        form: "bigquery://PROJECT/DATASET/TABLE",
        parameters: &["location", "endpoint", "grpc_endpoint"],
        parse: bigquery,
    },
    Scheme { names: &["cloudlogging"], form: "cloudlogging://PROJECT/LOG", parameters: &["endpoint"], parse: logging },
    Scheme {
        names: &["postgresql", "postgres"],
        form: "postgresql://USER:PASSWORD@HOST:PORT/DATABASE",
        parameters: POSTGRES_PARAMETERS,
        parse: postgres,
    },
    Scheme {
        names: &["otlp", "otlp+https", "otlp+http"],
        form: "otlp://HOST:PORT, or otlp+http://HOST:PORT without TLS",
        parameters: &["endpoint", "header", "service"],
        parse: otlp,
    },
    Scheme { names: &["stdout"], form: "stdout", parameters: &["project"], parse: stdout },
    Scheme { names: &["file"], form: "file:///PATH.jsonl", parameters: &[], parse: file },
];

pub(super) fn location(text: &str) -> Parsed<Location> {
    let trimmed = text.trim_start_matches('\u{feff}').trim();
    if trimmed.is_empty() {
        return Err("the sink is empty; give a directory, a .jsonl file or a URL".into());
    }
    let is_scheme_part = |c: char| c.is_ascii_alphanumeric() || "+-._".contains(c);
    let (word, rest) = trimmed.split_at(trimmed.find(|c| !is_scheme_part(c)).unwrap_or(trimmed.len()));
    let word = word.to_lowercase();
    let Some(scheme) = SCHEMES.iter().find(|scheme| scheme.names.contains(&word.as_str())) else {
        return if rest.starts_with(":/") {
            let known: Vec<_> = SCHEMES.iter().map(|scheme| scheme.names[0]).collect();
            Err(format!("there is no sink called {word:?}; use one of {}, or a path", known.join(", ")))
        } else {
            path(text)
        };
    };
    let wrong = |cause: &str| format!("the {} sink is wrong: {cause}. Its form is {}", scheme.names[0], scheme.form);
    let rest = match rest.strip_prefix("://") {
        Some(rest) => rest,
        None if word == "stdout" && (rest.is_empty() || rest.starts_with([':', '?'])) => rest.trim_start_matches(':'),
        None if rest.starts_with(':') || rest.starts_with("//") => return Err(wrong("`://` must follow its name")),
        None => return path(text),
    };
    let (place, parameters) = rest.split_once('?').unwrap_or((rest, ""));
    if word == "file" && parameters.is_empty() && place.starts_with('/') {
        return path(&decode(place));
    }
    let parse = || {
        let query = Query::parse(parameters, scheme.parameters)?;
        let (service, name, place) = (scheme.parse)(&word, place, &query)?;
        Ok(Destination { service, with_content: query.with_content()?, name: name + &query.written(|_| true), place })
    };
    parse().map(Location::Sink).map_err(|cause: String| wrong(&cause))
}

fn path(text: &str) -> Parsed<Location> {
    if text.contains("://") || text.contains("password=") || text.starts_with("host=") || text.starts_with("dbname=") {
        return Err("the sink is neither a path nor a URL; a URL has no quotes and starts like postgresql://".into());
    }
    let path = match text.strip_prefix("~/").zip(env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => PathBuf::from(text),
    };
    if text.ends_with('/') || !path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("jsonl")) {
        return Ok(Location::Directory(path));
    }
    let path = std::path::absolute(path).map_err(|error| format!("cannot use {text}: {error}"))?;
    let name = path.display().to_string();
    Ok(Location::Sink(Destination { service: Service::File(path), with_content: true, place: name.clone(), name }))
}

/// A name that is safe inside SQL and inside a resource's path.
fn checked(what: &str, name: &str, also: &str, longest: usize) -> Parsed<String> {
    if name.is_empty() {
        return Err(format!("it names no {what}"));
    }
    if name.len() > longest || !name.chars().all(|c| c.is_ascii_alphanumeric() || also.contains(c)) {
        return Err(format!("a {what}'s name has up to {longest} letters, digits and characters of {also:?}"));
    }
    Ok(name.into())
}

fn bigquery(_: &str, place: &str, query: &Query<'_>) -> Parsed<Named> {
    let mut parts = place.trim_end_matches('/').splitn(3, '/');
    let mut part = |what, also| checked(what, parts.next().unwrap_or_default(), also, 1000);
    let (project, dataset, name) = (part("project", "-.:")?, part("dataset", "_")?, part("table", "_-")?);
    let rest = query.google_endpoint("endpoint")?;
    let grpc = query.google_endpoint("grpc_endpoint")?.or(rest.clone());
    if rest.as_ref().is_none_or(Endpoint::is_encrypted) != grpc.as_ref().is_none_or(Endpoint::is_encrypted) {
        return Err("`endpoint` and `grpc_endpoint` must both be plain HTTP, or neither".into());
    }
    let url = format!("bigquery://{project}/{dataset}/{name}");
    let place = format!("{url} {}", emulator(rest.as_ref()));
    let table =
        bigquery::Table { address: Address { project, dataset, rest, grpc }, name, location: query.get("location") };
    Ok((Service::BigQuery(Box::new(table)), url, place))
}

/// A private or regional endpoint leads to the same place as the usual one. An emulator's does not.
fn emulator(endpoint: Option<&Endpoint>) -> &str {
    endpoint.filter(|endpoint| !endpoint.is_encrypted()).map_or("", Endpoint::as_str)
}

fn logging(_: &str, place: &str, query: &Query<'_>) -> Parsed<Named> {
    let (project, id) = place.trim_end_matches('/').split_once('/').unwrap_or((place, ""));
    let (project, id) = (checked("project", project, "-.:", 100)?, checked("log", &decode(id), "/_-.", 400)?);
    let (url, endpoint) = (format!("cloudlogging://{project}/{id}"), query.google_endpoint("endpoint")?);
    let place = format!("{url} {}", emulator(endpoint.as_ref()));
    Ok((Service::Logging(logging::Log { project, id, endpoint }), url, place))
}

fn stdout(_: &str, place: &str, query: &Query<'_>) -> Parsed<Named> {
    if !place.is_empty() {
        return Err("it takes no address".into());
    }
    let project = query.get("project").or_else(|| variable("GOOGLE_CLOUD_PROJECT"));
    Ok((Service::Stdout { project }, "stdout".into(), "stdout".into()))
}

fn file(_: &str, place: &str, _: &Query<'_>) -> Parsed<Named> {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'?');
    match path(&decode(place))? {
        Location::Sink(file) if place.starts_with('/') => {
            Ok((file.service, format!("file://{}", utf8_percent_encode(&file.name, ESCAPED)), file.place))
        }
        _ => Err("its path must be absolute, and end in .jsonl if it takes a parameter".into()),
    }
}

fn postgres(_: &str, place: &str, query: &Query<'_>) -> Parsed<Named> {
    // Up to the last `@`, so that a password may hold `@`, `/` and `#` as they are.
    let (login, address) = place.rsplit_once('@').unwrap_or(("", place));
    let (user, password) = login.split_once(':').map_or((login, None), |(user, password)| (user, Some(password)));
    let user = decode(user);
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');
    let user = if user.is_empty() { user } else { format!("{}@", utf8_percent_encode(&user, ESCAPED)) };
    let url = format!("postgresql://{user}{address}");
    let is_ours = |name: &str| POSTGRES_PARAMETERS.iter().take_while(|&&ours| ours != "password").any(|&o| o == name);
    let server = Server::parse(&(url.clone() + &query.written(|name| name != "content" && !is_ours(name))))
        .map_err(|cause| format!("{cause}; in a password, write ? as %3F"))?;

    let root = query.get("sslrootcert").filter(|root| root != "system").map(PathBuf::from);
    let mode = match query.get("sslmode").as_deref() {
        None if server.is_local() && root.is_none() => TlsMode::Prefer,
        None | Some("verify-full") => TlsMode::VerifyFull,
        Some("verify-ca") => TlsMode::VerifyCa,
        Some("require") => TlsMode::Require,
        Some("prefer" | "allow") => TlsMode::Prefer,
        Some("disable") => TlsMode::Disable,
        Some(_) => return Err("`sslmode` is verify-full, verify-ca, require, prefer or disable".into()),
    };
    let identity = match (query.get("sslcert"), query.get("sslkey")) {
        (None, None) => None,
        (Some(certificate), Some(key)) => Some((certificate.into(), key.into())),
        _ => return Err("`sslcert` and `sslkey` go together".into()),
    };
    let table = query.get("table").unwrap_or_else(|| "decision_ledger".into());
    let (schema, name) = table.split_once('.').map_or((None, table.as_str()), |(schema, name)| (Some(schema), name));
    // PostgreSQL cuts names at 63 bytes, and those of the indexes and views are longer than the table's.
    let (schema, name) = (schema.map(|s| checked("schema", s, "_", 63)).transpose()?, checked("table", name, "_", 40)?);
    let place = format!("postgresql://{} {table}", server.database());
    let password = password.map(decode).or_else(|| query.get("password")).or_else(|| variable("PGPASSWORD"));
    let table = postgres::Table { server, password, tls: Tls { mode, root, identity }, schema, name };
    Ok((Service::Postgres(Box::new(table)), url, place))
}

fn otlp(scheme: &str, place: &str, query: &Query<'_>) -> Parsed<Named> {
    let given = (!place.is_empty()).then(|| format!("{}://{place}", scheme.strip_prefix("otlp+").unwrap_or("https")));
    let endpoint = match query.get("endpoint").or(given) {
        Some(text) if Endpoint::parse(&text)?.has_path() => Some(text),
        Some(base) => Some(logs_path(&base)),
        None => variable("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT")
            .or_else(|| Some(logs_path(&variable("OTEL_EXPORTER_OTLP_ENDPOINT")?))),
    };
    let endpoint = Endpoint::parse(&endpoint.ok_or("it names no host, and $OTEL_EXPORTER_OTLP_ENDPOINT is not set")?)?;
    if place.contains('@') {
        return Err("it takes no user or password; give ?header=NAME=VALUE".into());
    }
    // The environment's headers are credentials for the environment's collector, so no other address gets them.
    let is_ambient = place.is_empty() && query.get("endpoint").is_none();
    let ambient = variable("OTEL_EXPORTER_OTLP_LOGS_HEADERS").or_else(|| variable("OTEL_EXPORTER_OTLP_HEADERS"));
    let ambient = ambient.filter(|_| is_ambient && (endpoint.is_encrypted() || !endpoint.is_loopback()));
    let mut headers = Headers::default();
    let listed = ambient.iter().flat_map(|list| list.split(',')).filter(|header| !header.trim().is_empty());
    for header in listed.map(decode).chain(query.all("header")) {
        let (name, value) = header.split_once('=').ok_or("a header is NAME=VALUE")?;
        headers.set(name, value)?;
    }
    let service = query.get("service").or_else(|| variable("OTEL_SERVICE_NAME"));
    let identity = format!("otlp+{}", endpoint.as_str());
    let url = if is_ambient { identity.clone() } else { format!("{scheme}://{place}") };
    Ok((Service::Otlp(Box::new(otlp::Collector { endpoint, headers, service })), url, identity))
}

fn logs_path(base: &str) -> String {
    format!("{}/v1/logs", base.trim_end_matches('/'))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

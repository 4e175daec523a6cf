//! Replies, each with the headers that keep a ledger's text from running or being kept.

use std::fs::File;

use axum::{
    body::Body,
    http::{HeaderName, HeaderValue, StatusCode, header},
    response::Response,
};
use tokio_util::io::ReaderStream;

pub const HTML: &str = "text/html; charset=utf-8";
pub const TEXT: &str = "text/plain; charset=utf-8";
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub fn reply(status: StatusCode, content_type: &str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    headers.into_iter().fold(response, |response, (name, value)| with(response, name, value))
}

pub fn with(mut response: Response, name: HeaderName, value: &str) -> Response {
    response.headers_mut().insert(name, HeaderValue::from_str(value).expect("our headers are ASCII"));
    response
}

pub fn redirect(link: &str) -> Response {
    with(reply(StatusCode::SEE_OTHER, TEXT, ""), header::LOCATION, link)
}

/// Sends the rest of a file, for the browser to save.
pub fn download(file: File, name: &str, content_type: &str) -> Response {
    let body = Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file), 256 << 10));
    let disposition = format!("attachment; filename=\"{name}\"");
    with(reply(StatusCode::OK, content_type, body), header::CONTENT_DISPOSITION, &disposition)
}

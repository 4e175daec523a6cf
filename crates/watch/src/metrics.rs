//! The watch's figures, in Prometheus's text format.

use decision_ledger::{Error, Result, format::Timestamp, parallel::lock};
use prometheus::{Gauge, IntCounter, IntCounterVec, Opts, Registry, TextEncoder};

use crate::{alert, shared::Shared};

pub(crate) fn text(shared: &Shared) -> Result<String> {
    let (desk, status) = (lock(&shared.desk), shared.health.status());
    let (progress, streams, told) = (desk.progress().clone(), desk.streams(), desk.memory.count_told()?);
    let waiting = if shared.options.notify.is_some() { desk.memory.count_unposted()? } else { 0 };
    let failing = desk.count_failing_streams();
    drop(desk);

    let seconds = |time: Option<Timestamp>| time.map_or(0.0, |time| time.micros() as f64 / 1e6);
    let unread: f64 = streams.values().map(|followed| followed.unread.count() as f64).sum();
    let gauges = [
        (
            "healthy",
            "1 if the ledger can be read and the hook takes notifications.",
            status.complaint().is_none().into(),
        ),
        ("streams", "Streams that are followed.", streams.len() as f64),
        ("failing_streams", "Streams that were altered, cut short or deleted.", failing as f64),
        ("unread_entries", "Rows of a table that are yet to be verified and judged.", unread),
        ("waiting_notifications", "Notifications that the hook has not taken yet.", waiting as f64),
        ("last_read_timestamp_seconds", "When the ledger was last read.", seconds(progress.last_read)),
        ("last_entry_timestamp_seconds", "When an entry was last seen to arrive.", seconds(progress.last_growth)),
        ("last_verification_timestamp_seconds", "When everything was last verified.", seconds(progress.last_audit)),
    ];
    let counters = [
        ("read_failures_total", "Reads of the ledger that failed.", status.read_failures),
        ("notification_failures_total", "Posts that the hook did not take.", status.hook_failures),
        ("billed_bytes_total", "Bytes that BigQuery billed.", status.billed),
    ];
    let encode = || {
        let registry = Registry::new_custom(Some("decision_ledger_watch".into()), None)?;
        for (name, help, value) in gauges {
            let gauge = Gauge::new(name, help)?;
            gauge.set(value);
            registry.register(Box::new(gauge))?;
        }
        for (name, help, value) in counters {
            let counter = IntCounter::new(name, help)?;
            counter.inc_by(value);
            registry.register(Box::new(counter))?;
        }
        // Each name is there from the start, so that its first alert shows as an increase.
        let alerts = IntCounterVec::new(Opts::new("alerts_total", "Alerts that were told."), &["finding"])?;
        for name in alert::names() {
            alerts.with_label_values(&[name]).inc_by(told.get(name).map_or(0, |count| count.unsigned_abs()));
        }
        registry.register(Box::new(alerts))?;
        TextEncoder::new().encode_to_string(&registry.gather())
    };
    encode().map_err(|error| Error::Storage(format!("cannot write the metrics: {error}")))
}

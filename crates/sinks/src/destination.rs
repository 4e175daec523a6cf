//! Where entries go. Naming a destination touches neither disk nor network.

use std::{fmt, path::PathBuf, sync::Arc, time::Duration};

use decision_ledger::{Error, format::Timestamp};
use decision_ledger_services::{Endpoint, Failure};

use crate::{
    database::Database,
    short_hash,
    sink::{
        Sink, bigquery,
        callback::{self, Receiver},
        file, logging, otlp, postgres, stdout,
    },
    store::Store,
};

/// A sink, and whether it gets personal content. It is shown without its secrets.
#[derive(Clone)]
pub struct Destination {
    pub(crate) service: Service,
    pub(crate) with_content: bool,
    /// The URL without secrets.
    pub(crate) name: String,
    /// The same for every spelling of the place.
    pub(crate) place: String,
}

#[derive(Clone)]
pub(crate) enum Service {
    BigQuery(Box<bigquery::Table>),
    Logging(logging::Log),
    Stdout { project: Option<String> },
    Postgres(Box<postgres::Table>),
    Otlp(Box<otlp::Collector>),
    File(PathBuf),
    Callback(callback::Callback),
}

impl Destination {
    /// `name` identifies the receiver's cursors, so it must stay the same from one run to the next.
    pub fn callback(name: &str, receiver: Arc<dyn Receiver>, with_content: bool) -> Self {
        let (name, service) = (format!("callback:{name}"), Service::Callback(callback::Callback::new(receiver)));
        Self { service, with_content, place: name.clone(), name }
    }

    /// Names its cursors.
    pub fn id(&self) -> String {
        short_hash(&format!("{} {}", self.place, self.with_content))
    }

    pub fn is_file(&self) -> bool {
        matches!(self.service, Service::File(_))
    }

    /// Where it is a file, the one beside it that has its checkpoints.
    pub fn file_of_checkpoints(&self) -> Option<PathBuf> {
        if let Service::File(path) = &self.service { Some(file::Lines::new(path).checkpoints_path()) } else { None }
    }

    /// Whether it is a file that does not exist, and so holds nothing.
    pub fn is_missing_file(&self) -> bool {
        matches!(&self.service, Service::File(path) if path.try_exists().is_ok_and(|exists| !exists))
    }

    pub fn is_callback(&self) -> bool {
        matches!(self.service, Service::Callback(_))
    }

    pub fn is_bigquery(&self) -> bool {
        matches!(self.service, Service::BigQuery(_))
    }

    pub fn is_cloud_logging(&self) -> bool {
        matches!(self.service, Service::Logging(_))
    }

    pub fn is_stdout(&self) -> bool {
        matches!(self.service, Service::Stdout { .. })
    }

    /// Whether [`pull`](crate::pull) can read it.
    pub fn can_be_read(&self) -> bool {
        self.can_be_changed() || matches!(self.service, Service::Logging(_))
    }

    /// Whether content can be erased in it.
    pub fn can_be_changed(&self) -> bool {
        matches!(self.service, Service::BigQuery(_) | Service::Postgres(_) | Service::File(_))
    }

    /// Whether a writer asks it what it has, now and then. BigQuery loses no row that it has committed, and bills a query.
    pub(crate) fn is_checked_by_writers(&self) -> bool {
        self.can_fail_over() || self.is_file()
    }

    /// Whether a replica that lags may take its place, without what it has acknowledged.
    pub(crate) fn can_fail_over(&self) -> bool {
        matches!(self.service, Service::Postgres(_))
    }

    /// How often an idle writer makes sure that it can be reached. `None` where nothing would show that.
    pub(crate) fn probe_interval(&self) -> Option<Duration> {
        match self.service {
            Service::Postgres(_) | Service::File(_) => Some(Duration::from_secs(1)),
            Service::BigQuery(_) | Service::Logging(_) | Service::Otlp(_) => Some(Duration::from_secs(10)),
            Service::Stdout { .. } | Service::Callback(_) => None,
        }
    }

    /// A copy that shares no lock with this one.
    pub(crate) fn renewed(&self) -> Self {
        match &self.service {
            Service::Callback(callback) => Self { service: Service::Callback(callback.renewed()), ..self.clone() },
            _ => self.clone(),
        }
    }

    pub(crate) fn is_same_place(&self, other: &Self) -> bool {
        self.place == other.place
    }

    /// Whether both are tables of one name in databases of one name, on whichever servers.
    pub(crate) fn has_same_table(&self, other: &Self) -> bool {
        matches!((&self.service, &other.service), (Service::Postgres(own), Service::Postgres(other)) if own.has_same_name(other))
    }

    /// Whether both are one table or one file, though their URLs differ. It may look up their hosts.
    pub(crate) fn is_same_server_and_table(&self, other: &Self) -> bool {
        let is_same = match (&self.service, &other.service) {
            (Service::Postgres(own), Service::Postgres(other)) => {
                own.has_same_name(other) && own.server.shares_a_host_with(&other.server)
            }
            (Service::File(own), Service::File(other)) => {
                own.canonicalize().is_ok_and(|own| other.canonicalize().is_ok_and(|other| own == other))
            }
            _ => false,
        };
        is_same && self.with_content == other.with_content
    }

    pub(crate) fn without_content(&self) -> Self {
        Self { with_content: false, ..self.clone() }
    }

    pub(crate) fn with_id_of(self, other: &Self) -> Self {
        Self { place: other.place.clone(), ..self }
    }

    /// The same destination, if reaching it gives this user's credentials to nobody whom the URL chose.
    pub(crate) fn without_secrets(mut self) -> Option<Self> {
        let gets_token = |endpoint: &Option<Endpoint>| endpoint.as_ref().is_some_and(Endpoint::is_encrypted);
        match &mut self.service {
            Service::BigQuery(table) if gets_token(&table.address.rest) || gets_token(&table.address.grpc) => None,
            Service::Logging(log) if gets_token(&log.endpoint) => None,
            Service::Otlp(_) => None,
            Service::Postgres(table) => {
                (table.password, table.tls.identity) = (None, None);
                Some(self)
            }
            _ => Some(self),
        }
    }

    pub(crate) fn takes_columns(&self) -> bool {
        !self.is_file() && !self.is_callback()
    }

    /// The most bytes of lines in one request. Columns and escapes make the request up to three times as large.
    pub(crate) fn batch_bytes(&self) -> usize {
        match self.service {
            Service::Postgres(_) | Service::File(_) => 4 << 20,
            Service::BigQuery(_) | Service::Logging(_) => 2 << 20,
            Service::Otlp(_) | Service::Stdout { .. } | Service::Callback(_) => 1 << 20,
        }
    }

    /// Connects, and makes whatever tables are missing.
    pub(crate) fn connect(&self) -> Result<Box<dyn Sink>, Failure> {
        Ok(match &self.service {
            Service::BigQuery(table) => Box::new(table.connect()?.prepared()?),
            Service::Logging(log) => Box::new(log.connect()?),
            Service::Stdout { project } => Box::new(stdout::Stdout::open(project.clone())?),
            Service::Postgres(table) => Box::new(table.connect()?.prepared()?),
            Service::Otlp(collector) => Box::new(collector.connect()?),
            Service::File(path) => Box::new(file::Lines::new(path)),
            Service::Callback(callback) => Box::new(callback.clone()),
        })
    }

    /// Connects, and makes nothing.
    pub(crate) fn open(&self) -> Result<Box<dyn Store>, Failure> {
        Ok(match &self.service {
            Service::BigQuery(table) => Box::new(table.connect()?),
            Service::Logging(log) => Box::new(log.connect()?),
            Service::Postgres(table) => Box::new(table.connect()?),
            Service::File(path) => Box::new(file::Lines::new(path)),
            _ => return Err(Failure::permanent("it cannot be read back; a table, a Cloud Logging log or a file can")),
        })
    }

    /// Connects to a sink that can filter, and gives `None` for any other. Only Cloud Logging heeds `since`.
    pub(crate) fn open_database(&self, since: Option<Timestamp>) -> Result<Option<Box<dyn Database>>, Failure> {
        Ok(Some(match (&self.service, since) {
            (Service::BigQuery(table), _) => Box::new(table.connect()?),
            (Service::Postgres(table), _) => Box::new(table.connect()?),
            (Service::Logging(log), Some(since)) => Box::new(log.connect()?.looking_back_to(since)),
            (Service::Logging(log), None) => Box::new(log.connect()?),
            _ => return Ok(None),
        }))
    }

    pub(crate) fn error(&self, failure: impl fmt::Display) -> Error {
        Error::Storage(format!("{self}: {failure}"))
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl fmt::Debug for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

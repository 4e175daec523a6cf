//! BigQuery: tables and queries over REST, and rows over the Storage Write API.

mod append;

use std::collections::HashMap;

pub use append::Appended;
use google_cloud_bigquery::{
    client::Write,
    write::{CommittedWriter, DefaultWriter, format::Arrow},
};
use google_cloud_bigquery_v2::{
    client::{DatasetService, JobService, TableService},
    model::{
        Clustering, Dataset, DatasetReference, QueryParameter, QueryParameterType, QueryParameterValue, QueryRequest,
        Table, TableFieldSchema, TableReference, TableSchema, TimePartitioning, ViewDefinition,
    },
};
use google_cloud_wkt::Struct;

use crate::{
    CellType, Endpoint, Failure, FailureKind, TextRow,
    google::{client, credentials},
    runtime::{BRIEF, LONG, Runtime},
};

/// A dataset, and how to reach it.
#[derive(Clone, Debug)]
pub struct Address {
    pub project: String,
    pub dataset: String,
    pub rest: Option<Endpoint>,
    pub grpc: Option<Endpoint>,
}

pub struct Client {
    address: Address,
    datasets: DatasetService,
    tables: TableService,
    jobs: JobService,
    write: Option<Write>,
    /// The connection to the write stream that was used last.
    committed: Option<CommittedWriter<Arrow>>,
    defaults: HashMap<String, DefaultWriter<Arrow>>,
    runtime: Runtime,
}

impl Client {
    pub fn connect(address: &Address) -> Result<Self, Failure> {
        let (runtime, rest) = (Runtime::start()?, address.rest.as_ref());
        let (datasets, tables, jobs) = runtime.run(BRIEF, async {
            let credentials = credentials(rest)?;
            let datasets = client!(DatasetService::builder(), rest, credentials);
            let tables = client!(TableService::builder(), rest, credentials);
            Ok((datasets, tables, client!(JobService::builder(), rest, credentials)))
        })?;
        let (address, defaults) = (address.clone(), HashMap::new());
        Ok(Self { address, datasets, tables, jobs, write: None, committed: None, defaults, runtime })
    }

    pub fn has_table(&self, name: &str) -> Result<bool, Failure> {
        let Address { project, dataset, .. } = &self.address;
        let request = self.tables.get_table().set_project_id(project).set_dataset_id(dataset).set_table_id(name);
        is_found(self.runtime.run(BRIEF, async { Ok(request.send().await.map(drop)?) }))
    }

    pub fn has_dataset(&self) -> Result<bool, Failure> {
        let Address { project, dataset, .. } = &self.address;
        let request = self.datasets.get_dataset().set_project_id(project).set_dataset_id(dataset);
        is_found(self.runtime.run(BRIEF, async { Ok(request.send().await.map(drop)?) }))
    }

    /// Like the other `create_` methods, it succeeds if the thing exists.
    pub fn create_dataset(&self, location: &str) -> Result<(), Failure> {
        let Address { project, dataset, .. } = &self.address;
        let reference = DatasetReference::new().set_project_id(project).set_dataset_id(dataset);
        let dataset = Dataset::new().set_dataset_reference(reference).set_location(location);
        let request = self.datasets.insert_dataset().set_project_id(project).set_dataset(dataset);
        unless_there(self.runtime.run(BRIEF, async { Ok(request.send().await.map(drop)?) }))
    }

    /// It is partitioned by the day of its first time column.
    pub fn create_table(&self, name: &str, columns: &[(&str, CellType)], clustering: &[&str]) -> Result<(), Failure> {
        let field = |&(name, cell_type): &(&str, CellType)| {
            TableFieldSchema::new().set_name(name).set_mode("NULLABLE").set_type(match cell_type {
                CellType::Text => "STRING",
                CellType::Integer => "INTEGER",
                CellType::Time => "TIMESTAMP",
            })
        };
        let time = columns.iter().find(|(_, cell_type)| *cell_type == CellType::Time).map(|(name, _)| *name);
        let table = Table::new()
            .set_schema(TableSchema::new().set_fields(columns.iter().map(field)))
            .set_time_partitioning(TimePartitioning::new().set_type("DAY").set_or_clear_field(time))
            .set_clustering(Clustering::new().set_fields(clustering.iter().copied()));
        self.create(name, table)
    }

    pub fn create_view(&self, name: &str, query: &str) -> Result<(), Failure> {
        self.create(name, Table::new().set_view(ViewDefinition::new().set_query(query).set_use_legacy_sql(false)))
    }

    fn create(&self, name: &str, table: Table) -> Result<(), Failure> {
        let Address { project, dataset, .. } = &self.address;
        let reference = TableReference::new().set_project_id(project).set_dataset_id(dataset).set_table_id(name);
        let request = self.tables.insert_table().set_project_id(project).set_dataset_id(dataset);
        let request = request.set_table(table.set_table_reference(reference));
        unless_there(self.runtime.run(BRIEF, async { Ok(request.send().await.map(drop)?) }))
    }

    /// Passes on each row, a page at a time. The parameters are `@p1`, `@p2`, and so on. They and the columns are text.
    pub fn query(
        &self,
        query: &str,
        parameters: &[String],
        each: &mut dyn FnMut(TextRow) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let parameter = |(text, number): (&String, u32)| {
            QueryParameter::new()
                .set_name(format!("p{number}"))
                .set_parameter_type(QueryParameterType::new().set_type("STRING"))
                .set_parameter_value(QueryParameterValue::new().set_value(text))
        };
        let query = QueryRequest::new().set_query(query).set_use_legacy_sql(false).set_use_query_cache(false);
        let query = query.set_parameter_mode("NAMED").set_query_parameters(parameters.iter().zip(1..).map(parameter));
        let request = self.jobs.query().set_project_id(&self.address.project).set_query_request(query);
        let first = self.runtime.run(LONG, async { Ok(request.send().await?) })?;
        let job = first.job_reference.unwrap_or_default();
        let (mut rows, mut complete, mut token, mut errors) =
            (first.rows, first.job_complete, first.page_token, first.errors);
        loop {
            // A part of the answer must never pass for all of it.
            if let Some(error) = errors.first() {
                return Err(Failure::permanent(&error.message));
            }
            rows.iter().try_for_each(|row| each(text_row(row)))?;
            if complete == Some(true) && token.is_empty() {
                return Ok(());
            }
            let request = self.jobs.get_query_results().set_project_id(&job.project_id).set_job_id(&job.job_id);
            let request = request.set_location(job.location.clone().unwrap_or_default()).set_page_token(&token);
            let page = self.runtime.run(LONG, async { Ok(request.send().await?) })?;
            (rows, complete, token, errors) = (page.rows, page.job_complete, page.page_token, page.errors);
        }
    }
}

fn text_row(row: &Struct) -> TextRow {
    let cells = row.get("f").and_then(|cells| cells.as_array()).into_iter().flatten();
    cells.map(|cell| cell["v"].as_str().map(String::from)).collect()
}

fn is_found(got: Result<(), Failure>) -> Result<bool, Failure> {
    got.map(|()| true).or_else(|failure| if failure.kind == FailureKind::NotFound { Ok(false) } else { Err(failure) })
}

fn unless_there(created: Result<(), Failure>) -> Result<(), Failure> {
    created.or_else(|failure| if failure.kind == FailureKind::AlreadyExists { Ok(()) } else { Err(failure) })
}

//! Makes PostgreSQL's tables, indexes and views, and brings them up to date.

use decision_ledger_services::{CellType, Failure, FailureKind};

use super::Connection;
use crate::{
    row::ENTRY_TABLE,
    sink::sql::{
        CHECKPOINT_TABLE, CHECKPOINTS, RETIRED_VIEW, Sql, VIEWS, after_remarks, is_retired_view, retirement_remark,
        still_used_by,
    },
};

/// Ends the name of the table in which approvals are claimed.
pub(super) const CLAIMS: &str = "_claims";

/// Each index's column, and the rows that it covers.
const INDEXES: [(&str, &str); 9] = [
    ("timestamp", "TRUE"),
    ("session_id", "session_id IS NOT NULL"),
    ("user_id", "user_id IS NOT NULL"),
    ("attempt_id", "attempt_id IS NOT NULL"),
    ("confirmation_id", "confirmation_id IS NOT NULL"),
    ("tool", "kind = 'decision'"),
    ("invocation_id", "invocation_id IS NOT NULL"),
    ("trace_id", "trace_id IS NOT NULL"),
    ("kind", "kind NOT IN ('decision', 'outcome')"),
];
/// With this, workers that start together take turns. A statement after it sees what the one before made.
const LOCK: &str = "SELECT pg_advisory_xact_lock(hashtext('decision-ledger'))";
const TO_UPDATE: &str = "the owner of the tables and views, with CREATE on the schema";

/// Queries of the catalog, which every role may read. Each takes the name of a table or view.
const COLUMNS: &str = "SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass($1) AND NOT attisdropped";
const INDEXED_COLUMNS: &str = "SELECT attname::text FROM pg_index JOIN pg_attribute \
    ON attrelid = indrelid AND attnum = indkey[0] WHERE indrelid = to_regclass($1) AND indisvalid";
const OWNED: &str = "SELECT relname::text FROM pg_class WHERE oid = to_regclass($1) AND pg_has_role(relowner, 'USAGE')";
const DEFINITION: &str = "SELECT pg_get_viewdef(oid) FROM pg_class WHERE oid = to_regclass($1)";
/// What depends on a view or would go with it, beside its own parts. Another view depends on it through its rule.
const DEPENDENTS: &str = "SELECT DISTINCT CASE WHEN rulename = '_RETURN' \
    THEN pg_describe_object('pg_class'::regclass, ev_class, 0) ELSE pg_describe_object(classid, objid, objsubid) END \
    FROM pg_depend LEFT JOIN pg_rewrite r ON classid = 'pg_rewrite'::regclass AND r.oid = objid \
    WHERE refclassid = 'pg_class'::regclass AND refobjid = to_regclass($1) AND deptype <> 'i' \
    AND (rulename = '_RETURN' AND ev_class = refobjid) IS NOT TRUE ORDER BY 1";

impl Connection {
    /// Makes the tables, indexes and views, all or none. Where the table exists, it needs only `USAGE` on the schema.
    pub(crate) fn prepared(self) -> Result<Self, Failure> {
        let entries = self.table("");
        if self.client.has_table(&entries).map_err(|failure| failure.needing("USAGE on the schema"))? {
            return Ok(self);
        }
        let mut statements = vec![create_table(&entries, &ENTRY_TABLE, "stream, seq"), self.create_checkpoints()];
        statements
            .extend(INDEXES.map(|(column, rows)| format!("CREATE INDEX ON {entries} (\"{column}\") WHERE {rows}")));
        statements.push(self.create_views());
        statements.push(self.claims_unless_there());
        let once = format!(
            "{LOCK}; DO $ledger$ BEGIN IF to_regclass('{entries}') IS NULL THEN {}; END IF; END $ledger$",
            statements.join(";\n")
        );
        match self.client.execute(&once) {
            Err(_) if self.client.has_table(&entries)? => Ok(self),
            made => made.map(|()| self).map_err(|failure| {
                failure.needing("CREATE on the schema, or the tables made beforehand by `decision-ledger doctor`")
            }),
        }
    }

    /// Adds what is missing, and returns a remark on each change. The table's owner also replaces the views, and
    /// drops the retired one. Where nothing is missing, it tries no change as any other role.
    pub(crate) fn update_tables(&self) -> Result<Vec<String>, Failure> {
        let entries = self.table("");
        let mut remarks = Vec::new();
        let mut add = |what: String, statement: &str| {
            let failed = |failure: Failure| Failure::new(failure.kind, format!("{what} is missing: {failure}"));
            self.client.execute(statement).map_err(|failure| failed(failure).needing(TO_UPDATE))?;
            remarks.push(format!("added {what}"));
            Ok::<_, Failure>(())
        };
        let checkpoints = self.table(CHECKPOINTS);
        if !self.client.has_table(&checkpoints)? {
            add(format!("the table {checkpoints}"), &self.create_checkpoints())?;
        }
        for (table, columns) in [(&entries, &ENTRY_TABLE[..]), (&checkpoints, CHECKPOINT_TABLE)] {
            let present = self.look_up(COLUMNS, table)?;
            for column in columns.iter().filter(|(name, _)| !present.iter().any(|other| other == name)) {
                let statement = format!("ALTER TABLE {table} ADD COLUMN IF NOT EXISTS {}", definition(column));
                add(format!("the column {} of {table}", column.0), &statement)?;
            }
        }
        let indexed = self.look_up(INDEXED_COLUMNS, &entries)?;
        let is_owner = !self.look_up(OWNED, &entries)?.is_empty();
        let mut unindexed = Vec::new();
        for (column, rows) in INDEXES.iter().filter(|(column, _)| !indexed.iter().any(|other| other == column)) {
            // Without an index a reader is slower, and nothing fails.
            if !is_owner {
                unindexed
                    .push(format!("the index on {column} is missing; to add it, run `doctor` as the table's owner"));
                continue;
            }
            // Agents go on writing meanwhile.
            let statement = format!("CREATE INDEX CONCURRENTLY ON {entries} (\"{column}\") WHERE {rows}");
            add(format!("the index on {column}"), &statement)?;
        }
        // Only enforcement needs this table, so a role that cannot make it is not told that it is missing.
        let claims = self.table(CLAIMS);
        if is_owner && !self.client.has_table(&claims)? {
            add(format!("the table {claims}"), &format!("{LOCK}; {}", as_block(&self.claims_unless_there())))?;
        }
        remarks.extend(unindexed);
        // It goes first, because it depends on the views that may have to be made anew.
        remarks.extend(self.drop_retired_view()?);
        let of_views = self.update_views(is_owner).map_err(|failure| after_remarks(&remarks, failure))?;
        remarks.extend(of_views);
        Ok(remarks)
    }

    /// Returns a remark if the view was there. That it has to stay is no failure.
    fn drop_retired_view(&self) -> Result<Option<String>, Failure> {
        let view = self.table(RETIRED_VIEW);
        if !self.look_up(DEFINITION, &view)?.iter().any(|query| is_retired_view(query)) {
            return Ok(None);
        }
        let dependents = self.look_up(DEPENDENTS, &view)?;
        let dropped = if !dependents.is_empty() {
            Err(still_used_by(&dependents))
        } else if self.look_up(OWNED, &view)?.is_empty() {
            Err("to drop it, run `doctor` as its owner".into())
        } else {
            self.client.execute(&format!("{LOCK}; DROP VIEW IF EXISTS {view}")).map_err(|failure| failure.message)
        };
        Ok(Some(retirement_remark(&view, dropped)))
    }

    fn update_views(&self, is_owner: bool) -> Result<Vec<String>, Failure> {
        let views = VIEWS.map(|(suffix, _)| self.table(suffix));
        let definitions = || views.iter().map(|view| self.look_up(DEFINITION, view)).collect::<Result<Vec<_>, _>>();
        let before = definitions()?;
        if !is_owner && !before.iter().any(Vec::is_empty) {
            return Ok(Vec::new());
        }
        let replace = include_str!("replace_views.sql")
            .replace("{names}", &views.join("', '"))
            .replace("{views}", &views.join(", "))
            .replace("{create}", &self.create_views());
        self.client.execute(&format!("{LOCK}; {replace}")).map_err(|failure| {
            Failure::new(failure.kind, format!("the views cannot be made: {failure}")).needing(TO_UPDATE)
        })?;
        let mut remarks = Vec::new();
        for ((view, before), after) in views.iter().zip(before).zip(definitions()?) {
            if before != after {
                remarks.push(format!("{} the view {view}", if before.is_empty() { "made" } else { "replaced" }));
            }
        }
        Ok(remarks)
    }

    fn look_up(&self, query: &str, name: &str) -> Result<Vec<String>, Failure> {
        let mut found = Vec::new();
        self.client.query(query, &[name.into()], &mut |row| {
            found.extend(row.into_iter().flatten());
            Ok(())
        })?;
        Ok(found)
    }

    fn create_checkpoints(&self) -> String {
        create_table(&self.table(CHECKPOINTS), CHECKPOINT_TABLE, "stream, size")
    }

    pub(super) fn create_claims(&self) -> Result<(), Failure> {
        let created = self.client.execute(&format!("{LOCK}; {}", as_block(&self.claims_unless_there())));
        created.map_err(|failure| match failure.kind {
            FailureKind::Denied => Failure::permanent(format!(
                "the table {} is missing, and this role may not make it; run `decision-ledger doctor` as the owner of the \
                 ledger's tables, and grant SELECT and INSERT on it",
                self.table(CLAIMS)
            )),
            _ => failure,
        })
    }

    /// A statement of PL/pgSQL.
    fn claims_unless_there(&self) -> String {
        let claims = self.table(CLAIMS);
        format!(
            "IF to_regclass('{claims}') IS NULL THEN \
             CREATE TABLE {claims} (approval text COLLATE \"C\", position integer, id text NOT NULL, \
             step text COLLATE \"C\", made_at timestamptz NOT NULL, mark text NOT NULL, PRIMARY KEY (approval, position)); \
             CREATE INDEX ON {claims} (step) WHERE step IS NOT NULL; END IF"
        )
    }

    fn create_views(&self) -> String {
        let view = |(suffix, query)| format!("CREATE OR REPLACE VIEW {} AS {}", self.table(suffix), self.view(query));
        VIEWS.map(view).join(";\n")
    }
}

fn as_block(statement: &str) -> String {
    format!("DO $ledger$ BEGIN {statement}; END $ledger$")
}

fn create_table(name: &str, columns: &[(&str, CellType)], key: &str) -> String {
    let columns: Vec<_> = columns.iter().map(definition).collect();
    format!("CREATE TABLE IF NOT EXISTS {name} ({}, PRIMARY KEY ({key}))", columns.join(", "))
}

fn definition(&(name, cell_type): &(&str, CellType)) -> String {
    let sql_type = match cell_type {
        // Ids are compared as bytes, which is several times faster to index.
        CellType::Text if name == "stream" || name.ends_with("_id") => "text COLLATE \"C\"",
        CellType::Text => "text",
        CellType::Integer => "bigint",
        CellType::Time => "timestamptz",
    };
    format!("\"{name}\" {sql_type}")
}

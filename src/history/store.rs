//! The history's SQLite file. Each change is one transaction, under a rollback journal: that keeps it one file, and
//! works on network file systems.

use super::by_commit::MeasurementsByCommit;
use super::entries::{Acceptance, Addition, Attempt, Commit, Failure, Known, Series, Snapshot, TRUNKS};
use super::measurement::{Facts, Measurement};
use crate::error::{Error, Result, require};
use crate::hub::short_hash;
use rusqlite::backup::Backup;
use rusqlite::types::Type;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Row, Transaction, TransactionBehavior, params};
use serde::de::DeserializeOwned;
use serde_json::json;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

/// The file's version is how many of these it has had. A released one never changes.
const MIGRATIONS: [&str; 1] = [include_str!("schema-1.sql")];
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"tokp");
const OTHER_WRITERS_PATIENCE: Duration = Duration::from_secs(120);

type Sql<T> = rusqlite::Result<T>;

pub struct Store {
    connection: Connection,
    path: PathBuf,
}

/// A document that an index has.
#[derive(Debug, Clone, PartialEq)]
pub struct Sent {
    pub commit: String,
    pub subject: String,
    pub document_id: String,
    /// Of what it was made from.
    pub digest: String,
}

/// The changes of one transaction.
pub struct Writer<'a>(Transaction<'a>);

impl Store {
    pub fn create(path: &Path) -> Result<Self> {
        let _ = path.parent().map(std::fs::create_dir_all);
        Self::connect(path, OpenFlags::SQLITE_OPEN_CREATE, &MIGRATIONS)
    }

    pub fn open(path: &Path) -> Result<Self> {
        require!(
            path.exists(),
            "there is no history at {}; name it with --db, or start it with `history add`",
            path.display()
        );
        Self::connect(path, OpenFlags::empty(), &MIGRATIONS)
    }

    /// It is empty, and in memory, if there is no such file.
    pub fn open_or_empty(path: &Path) -> Result<Self> {
        if path.exists() { Self::open(path) } else { Self::copy_of(path) }
    }

    /// One whose changes are not kept. It is empty if there is no such file.
    pub fn copy_of(path: &Path) -> Result<Self> {
        let mut connection = Connection::open_in_memory().map_err(|error| failure(path, error))?;
        let copied = match path.exists().then(|| Self::open(path)).transpose()? {
            Some(store) => Backup::new(&store.connection, &mut connection)
                .and_then(|all| all.run_to_completion(i32::MAX, Duration::from_millis(50), None)),
            None => MIGRATIONS.iter().try_for_each(|migration| connection.execute_batch(migration)),
        };
        copied.map(|()| Self { connection, path: path.into() }).map_err(|error| failure(path, error))
    }

    fn connect(path: &Path, flags: OpenFlags, migrations: &[&str]) -> Result<Self> {
        // SQLite gives some relative names a meaning of their own.
        let whole =
            std::path::absolute(path).map_err(|error| Error::input(format!("--db {}: {error}", path.display())))?;
        let connect = || {
            let connection = Connection::open_with_flags(whole, OpenFlags::SQLITE_OPEN_READ_WRITE | flags)?;
            connection.busy_timeout(OTHER_WRITERS_PATIENCE)?;
            connection.execute_batch("PRAGMA foreign_keys = ON; PRAGMA synchronous = EXTRA")?;
            Ok((version(&connection)?, connection))
        };
        let (found, connection) = connect().map_err(|error| failure(path, error))?;
        require!(found.is_some(), "{} is a database, but no tokpace history", path.display());
        require!(found <= Some(migrations.len()), "{} is a newer tokpace's history; use that", path.display());
        let mut store = Self { connection, path: path.into() };
        if found < Some(migrations.len()) {
            store.write(|Writer(transaction)| {
                // Another process may have been first.
                let done = version(transaction)?.unwrap_or(migrations.len());
                migrations.iter().skip(done).try_for_each(|migration| transaction.execute_batch(migration))?;
                transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
                transaction.pragma_update(None, "user_version", done.max(migrations.len()) as i64)
            })?;
        }
        Ok(store)
    }

    pub fn write<T>(&mut self, change: impl FnOnce(&Writer) -> Sql<T>) -> Result<T> {
        let write = || {
            let writer = Writer(self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?);
            let outcome = change(&writer)?;
            writer.0.commit().map(|()| outcome)
        };
        write().map_err(|error| failure(&self.path, error))
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        self.read(true)
    }

    /// A snapshot without the measurements, which are nearly all of a history's size.
    pub fn outline(&self) -> Result<Snapshot> {
        self.read(false)
    }

    fn read(&self, with_measurements: bool) -> Result<Snapshot> {
        let read = || snapshot(&self.connection.unchecked_transaction()?, with_measurements);
        read().map_err(|error| failure(&self.path, error))
    }

    /// Those of one commit's measurements, by their series' id.
    pub fn facts_at(&self, commit: &str) -> Result<HashMap<String, Vec<Facts>>> {
        let mut all = HashMap::<_, Vec<_>>::new();
        let add = |row: &Row| {
            all.entry(row.get(0)?).or_default().push(parsed(row, 1)?);
            Ok(())
        };
        let query = "SELECT series_id, facts FROM measurements WHERE commit_id = ?";
        let read = || self.connection.prepare(query)?.query_map([commit], add)?.collect::<Sql<()>>();
        read().map_err(|error| failure(&self.path, error))?;
        Ok(all)
    }

    pub fn sent_to(&self, destination: &str) -> Result<Vec<Sent>> {
        let query = "SELECT commit_id, subject, document_id, digest FROM published WHERE destination = ?";
        let sent = |row: &Row| {
            Ok(Sent { commit: row.get(0)?, subject: row.get(1)?, document_id: row.get(2)?, digest: row.get(3)? })
        };
        let read = || self.connection.prepare(query)?.query_map([destination], sent)?.collect::<Sql<_>>();
        read().map_err(|error| failure(&self.path, error))
    }
}

/// `None` for another program's database.
fn version(connection: &Connection) -> Sql<Option<usize>> {
    let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) \
                 FROM pragma_application_id, pragma_user_version";
    let (owner, version, tables): (i32, u32, u32) = connection.query_row(query, [], |row| row.try_into())?;
    Ok((owner == APPLICATION_ID || (owner, version, tables) == (0, 0, 0)).then_some(version as usize))
}

fn failure(path: &Path, error: rusqlite::Error) -> Error {
    let path = path.display();
    match error.sqlite_error_code() {
        Some(ErrorCode::NotADatabase) => Error::input(format!("{path} is not a tokpace history")),
        Some(ErrorCode::CannotOpen) => Error::input(format!("cannot open the history {path}; check --db")),
        Some(ErrorCode::DatabaseCorrupt) => {
            Error::failed(format!("the history {path} is damaged; move it away, and rebuild it with `history pull`"))
        }
        _ => Error::failed(format!("the history {path}: {error}. What it held before is unchanged")),
    }
}

/// From a column of JSON.
fn parsed<T: DeserializeOwned>(row: &Row, column: usize) -> Sql<T> {
    converted(column, serde_json::from_str(row.get_ref(column)?.as_str()?))
}

/// From a column that holds a variant's name.
fn named<T: DeserializeOwned>(row: &Row, column: usize) -> Sql<T> {
    converted(column, serde_json::from_value(row.get::<_, String>(column)?.into()))
}

fn converted<T>(column: usize, outcome: Result<T, impl std::error::Error + Send + Sync + 'static>) -> Sql<T> {
    outcome.map_err(|error| rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into()))
}

fn each_row(connection: &Connection, query: &str, each: impl FnMut(&Row) -> Sql<()>) -> Sql<()> {
    connection.prepare(query)?.query_map([], each)?.collect()
}

fn snapshot(connection: &Transaction, with_measurements: bool) -> Sql<Snapshot> {
    let Snapshot { mut commits, mut series, mut acceptances } = Snapshot::default();
    let query = "SELECT id, time, title, branch, tags, parent, depth, attempt, is_skipped FROM commits ORDER BY rowid";
    each_row(connection, query, |row| {
        let id = row.get(0)?;
        let time = converted(1, row.get::<_, String>(1)?.parse())?;
        let title = row.get(2)?;
        let branch = row.get(3)?;
        let commit = Commit { id, time, title, branch, tags: parsed(row, 4)?, parent: row.get(5)?, depth: row.get(6)? };
        commits.push(Known { commit, failures: Vec::new(), attempt: parsed(row, 7)?, is_skipped: row.get(8)? });
        Ok(())
    })?;
    let mut starts = HashMap::new();
    for Known { commit, .. } in &commits {
        let start = (!TRUNKS.contains(&commit.branch.as_str()), commit.time, commit.depth);
        starts.entry(commit.branch.clone()).and_modify(|first| *first = start.min(*first)).or_insert(start);
    }
    commits.sort_by_cached_key(|Known { commit, .. }| (starts[&commit.branch], commit.branch.clone()));
    for branch in commits.chunk_by_mut(|one, next| one.commit.branch == next.commit.branch) {
        // Times can tie or run backwards, so git's own order wins where it is known throughout.
        let has_depths = branch.iter().all(|known| known.commit.depth.is_some());
        branch.sort_by_key(|Known { commit, .. }| (commit.depth.filter(|_| has_depths), commit.time, commit.depth));
    }
    let places: HashMap<String, usize> = commits.iter().map(|known| known.commit.id.clone()).zip(0..).collect();
    let place_of = |places: &HashMap<String, usize>, row: &Row, column| -> Sql<usize> {
        places.get(row.get_ref(column)?.as_str()?).copied().ok_or(rusqlite::Error::QueryReturnedNoRows)
    };
    each_row(connection, "SELECT commit_id, test, reason FROM failures ORDER BY rowid", |row| {
        commits[place_of(&places, row, 0)?].failures.push(Failure { test: row.get(1)?, reason: row.get(2)? });
        Ok(())
    })?;
    let mut series_places = HashMap::new();
    each_row(connection, "SELECT id, test, benchmark, conditions FROM series ORDER BY rowid", |row| {
        series_places.insert(row.get(0)?, series.len());
        series.push((
            Series { test: row.get(1)?, benchmark: named(row, 2)?, conditions: parsed(row, 3)? },
            MeasurementsByCommit::default(),
        ));
        Ok(())
    })?;
    let mut known_facts = HashMap::new();
    let add_measurement = |row: &Row| {
        let facts = match known_facts.entry(row.get::<_, String>(5)?) {
            Entry::Occupied(known) => Rc::clone(known.get()),
            Entry::Vacant(new) => new.insert(Rc::new(parsed::<Facts>(row, 5)?)).clone(),
        };
        let measurement = Measurement { digest: row.get(2)?, verdict: named(row, 3)?, figures: parsed(row, 4)?, facts };
        series[place_of(&series_places, row, 1)?].1.add(place_of(&places, row, 0)?, measurement);
        Ok(())
    };
    if with_measurements {
        let query = "SELECT commit_id, series_id, digest, verdict, figures, facts FROM measurements";
        each_row(connection, query, add_measurement)?;
        series.iter_mut().for_each(|(_, measurements)| measurements.put_in_order());
    }
    each_row(connection, "SELECT acceptance FROM acceptances ORDER BY rowid", |row| {
        parsed(row, 0).map(|a| acceptances.push(a))
    })?;
    Ok(Snapshot { commits, series, acceptances })
}

impl Writer<'_> {
    fn run(&self, statement: &str, values: impl rusqlite::Params) -> Sql<usize> {
        self.0.execute(statement, values)
    }

    /// Returns how many of the measurements were new, and any other commit that has one of the very same results.
    pub fn add(&self, addition: &Addition) -> Sql<(usize, Option<String>)> {
        let Addition { commit, measurements, failures, attempt, replaces } = addition;
        self.put_commit(commit)?;
        if *replaces {
            self.run("DELETE FROM failures WHERE commit_id = ?", [&commit.id])?;
            for (_, series, _) in measurements {
                self.run("DELETE FROM measurements WHERE commit_id = ? AND series_id = ?", [&commit.id, &series.id()])?;
            }
        }
        let mut new = 0;
        let mut twin = None;
        for (_, series, measurement) in measurements {
            let query = "SELECT commit_id FROM measurements WHERE digest = ? AND commit_id != ? LIMIT 1";
            twin = twin.or(self.0.query_row(query, [&*measurement.digest, &commit.id], |row| row.get(0)).optional()?);
            new += self.put_measurement(&commit.id, series, measurement)?;
        }
        let digests: Vec<_> = measurements.iter().map(|(.., measurement)| &measurement.digest).collect();
        let digest = short_hash(&json!([digests, failures]).to_string());
        let is_repeat = self.run("INSERT OR IGNORE INTO additions VALUES (?, ?)", [&commit.id, &digest])? == 0;
        if is_repeat && attempt.is_none() && !replaces {
            return Ok((new, twin));
        } else if let Some(attempt) = attempt {
            self.clear_failure(&commit.id, "")?;
            self.put_attempt(&commit.id, attempt)?;
        }
        measurements.iter().try_for_each(|(name, ..)| self.clear_failure(&commit.id, name))?;
        failures.iter().try_for_each(|failure| self.put_failure(&commit.id, failure))?;
        Ok((new, twin))
    }

    pub fn put_commit(&self, Commit { id, time, title, branch, tags, parent, depth }: &Commit) -> Sql<()> {
        let statement = "INSERT INTO commits (id, time, title, branch, tags, parent, depth) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) \
                         ON CONFLICT DO UPDATE SET time = ?2, title = ?3, branch = ?4, tags = ?5, parent = ?6, depth = ?7";
        self.run(statement, params![id, time.to_string(), title, branch, json!(tags).to_string(), parent, depth])
            .map(drop)
    }

    /// Returns 1 if it is new.
    pub fn put_measurement(&self, commit: &str, series: &Series, measurement: &Measurement) -> Sql<usize> {
        let id = series.id();
        let conditions = json!(series.conditions).to_string();
        self.run(
            "INSERT OR IGNORE INTO series VALUES (?, ?, ?, ?)",
            [&id, &series.test, series.benchmark.name(), &conditions],
        )?;
        let Measurement { digest, verdict, figures, facts } = measurement;
        let values =
            params![commit, id, digest, verdict.to_string(), json!(figures).to_string(), json!(facts).to_string()];
        self.run("INSERT OR IGNORE INTO measurements VALUES (?, ?, ?, ?, ?, ?)", values)
    }

    pub fn put_failure(&self, commit: &str, Failure { test, reason }: &Failure) -> Sql<()> {
        self.run("INSERT OR REPLACE INTO failures VALUES (?, ?, ?)", [commit, test, reason]).map(drop)
    }

    /// The result's, and any of the commit as a whole.
    pub fn clear_failure(&self, commit: &str, result: &str) -> Sql<()> {
        self.run("DELETE FROM failures WHERE commit_id = ? AND test IN (?, '')", [commit, result]).map(drop)
    }

    pub fn put_attempt(&self, commit: &str, attempt: &Attempt) -> Sql<()> {
        self.run("UPDATE commits SET attempt = ? WHERE id = ?", [&json!(attempt).to_string(), commit]).map(drop)
    }

    pub fn mark_skipped(&self, commit: &str) -> Sql<()> {
        self.run("UPDATE commits SET is_skipped = 1 WHERE id = ?", [commit]).map(drop)
    }

    pub fn accept(&self, acceptance: &Acceptance) -> Sql<()> {
        self.run("INSERT OR IGNORE INTO acceptances VALUES (?)", [json!(acceptance).to_string()]).map(drop)
    }

    pub fn mark_sent(&self, destination: &str, Sent { commit, subject, document_id, digest }: &Sent) -> Sql<()> {
        let statement = "INSERT OR REPLACE INTO published VALUES (?, ?, ?, ?, ?)";
        self.run(statement, [destination, commit, subject, document_id, digest]).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn commit(id: &str) -> Commit {
        Commit { id: id.into(), ..Commit::default() }
    }

    fn with_one_commit() -> (tempfile::TempDir, PathBuf, Store) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("h.db");
        let mut store = Store::create(&path).unwrap();
        store.write(|writer| writer.put_commit(&commit("a"))).unwrap();
        (folder, path, store)
    }

    fn ids(path: &Path, migrations: &[&str]) -> Result<Vec<String>> {
        let snapshot = Store::connect(path, OpenFlags::empty(), migrations)?.snapshot()?;
        Ok(snapshot.commits.into_iter().map(|known| known.commit.id).collect())
    }

    #[test]
    fn a_migration_happens_once_and_whole_or_not_at_all() {
        let (_folder, path, _) = with_one_commit();
        let with = |more: &[&'static str]| ids(&path, &[&MIGRATIONS[..], more].concat());
        let renaming = "UPDATE commits SET id = id || 'b'";
        assert!(with(&[renaming, "no SQL"]).is_err());
        assert_eq!([with(&[]), with(&[renaming]), with(&[renaming])], ["a", "ab", "ab"].map(|id| Ok(vec![id.into()])));
        assert!(with(&[]).unwrap_err().to_string().contains("a newer tokpace's"));
    }

    #[test]
    fn a_full_disk_takes_back_the_whole_change_and_no_more() {
        let (_folder, path, mut store) = with_one_commit();
        store.connection.execute_batch("PRAGMA max_page_count = 1").unwrap();
        let failures = vec![Failure::whole("x".repeat(100_000))];
        let error =
            store.write(|writer| writer.add(&Addition { commit: commit("b"), failures, ..Addition::default() }));
        assert!(error.unwrap_err().to_string().contains("disk is full"));
        assert_eq!(ids(&path, &MIGRATIONS), Ok(vec!["a".into()]));
    }

    /// A copy of both files in the middle of a write is what a kill there leaves.
    #[test]
    fn a_write_that_was_killed_halfway_is_undone() {
        let (folder, path, mut store) = with_one_commit();
        let before = std::fs::read(&path).unwrap();
        let copy = folder.path().join("copy.db");
        store.connection.execute_batch("PRAGMA cache_size = 1").unwrap();
        let write = |writer: &Writer| {
            (0..2000).try_for_each(|n| writer.put_commit(&commit(&format!("{n:0200}"))))?;
            std::fs::copy(&path, &copy).unwrap();
            std::fs::copy(path.with_extension("db-journal"), copy.with_extension("db-journal")).unwrap();
            Ok(())
        };
        store.write(write).unwrap();
        assert_ne!(std::fs::read(&copy).unwrap(), before);
        assert_eq!(ids(&copy, &MIGRATIONS), Ok(vec!["a".into()]));
    }

    #[test]
    fn failures_that_are_added_again_in_their_own_place_stay() {
        let (_folder, _, mut store) = with_one_commit();
        let failures = vec![Failure::whole("it broke")];
        let addition = Addition { commit: commit("a"), failures, replaces: true, ..Addition::default() };
        (0..2).for_each(|_| _ = store.write(|writer| writer.add(&addition)).unwrap());
        assert_eq!(store.snapshot().unwrap().commits[0].failures, addition.failures);
    }
}

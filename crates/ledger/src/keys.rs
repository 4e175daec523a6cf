//! Where keys are kept: `$DECISION_LEDGER_KEY`, or else a file in the user's configuration directory.

use std::{
    env, fs,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::OnceLock,
};

use etcetera::BaseStrategy;

use crate::{
    Error, Result,
    error::cannot,
    format::{PublicKey, SigningKey},
    write::{create_private_directories, sync_directory},
};

/// Holds the signing key, or the path of its file.
pub const KEY_VARIABLE: &str = "DECISION_LEDGER_KEY";
pub const DEFAULT_NAME: &str = "decision-ledger";

/// Signs for this process where no key can be stored.
static IN_MEMORY: OnceLock<SigningKey> = OnceLock::new();

pub fn generate(name: &str) -> Result<SigningKey> {
    SigningKey::from_seed(name, &crate::random()).map_err(|error| Error::Usage(error.to_string()))
}

/// `agent-decision-ledger/key` in `$XDG_CONFIG_HOME`, or in `~/.config`.
pub fn default_path() -> Option<PathBuf> {
    Some(etcetera::choose_base_strategy().ok()?.config_dir().join("agent-decision-ledger/key"))
}

/// Writes a key for its owner only. The file appears whole or not at all, and never replaces another.
pub fn save(key: &SigningKey, path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let directory = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    create_private_directories(directory)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    writeln!(file, "{}", key.expose_secret())?;
    file.as_file().sync_all()?;
    file.persist_noclobber(&path)?;
    sync_directory(directory)
}

/// The lines that hold keys: no blank ones, and no `#` comments.
fn key_lines(text: &str) -> impl Iterator<Item = &str> {
    text.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
}

fn parse_signing(text: &str, source: &str) -> Result<SigningKey> {
    let key = key_lines(text).next().unwrap_or_default().parse();
    key.map_err(|error| Error::Usage(format!("{source}: {error}; `decision-ledger keygen` makes one")))
}

fn read_signing(path: &Path) -> Result<SigningKey> {
    parse_signing(&fs::read_to_string(path).map_err(cannot("read the key", path))?, &path.display().to_string())
}

fn variable() -> Option<String> {
    env::var(KEY_VARIABLE).ok().filter(|value| !value.trim().is_empty())
}

/// The key that `$DECISION_LEDGER_KEY` holds or names.
pub fn configured() -> Result<Option<SigningKey>> {
    let Some(value) = variable() else { return Ok(None) };
    if SigningKey::is_meant_by(&value) {
        return parse_signing(&value, &format!("${KEY_VARIABLE}")).map(Some);
    }
    // The value is not quoted: it may be a secret that was pasted in part.
    let text = fs::read_to_string(&value).map_err(|error| {
        Error::Usage(format!(
            "${KEY_VARIABLE} is neither a key from `decision-ledger keygen` nor a key's file: {error}"
        ))
    })?;
    parse_signing(&text, &value).map(Some)
}

/// Refuses a key file inside the ledger, where whoever could change the ledger could sign the change.
pub(crate) fn check_outside(ledger: &Path) -> Result<()> {
    let path = variable().map_or_else(default_path, |value| Some(value.into()));
    let resolve = |path: &Path| fs::canonicalize(path).or_else(|_| std::path::absolute(path)).ok();
    match (path.as_deref().and_then(resolve), resolve(ledger)) {
        (Some(key), Some(ledger)) if key.starts_with(&ledger) && (key.exists() || variable().is_none()) => {
            Err(Error::Usage(format!(
                "the signing key {} lies inside the ledger; give the ledger a directory of its own",
                key.display()
            )))
        }
        _ => Ok(()),
    }
}

/// The key that would sign here, if there is one yet. It makes none.
pub fn existing() -> Result<Option<SigningKey>> {
    if let Some(key) = configured()? {
        return Ok(Some(key));
    }
    match default_path().filter(|path| path.exists()) {
        Some(path) => read_signing(&path).map(Some),
        None => Ok(IN_MEMORY.get().cloned()),
    }
}

/// The key that signs here, made on first use.
pub fn load_or_create() -> Result<SigningKey> {
    if let Some(key) = existing()? {
        return Ok(key);
    }
    let key = generate(DEFAULT_NAME)?;
    let saved = default_path().ok_or_else(|| io::Error::other("no home directory")).and_then(|path| save(&key, &path));
    // Another process may have been first.
    match (existing()?, saved) {
        (Some(stored), _) => Ok(stored),
        (None, saved) => Ok(IN_MEMORY.get_or_init(|| warn_of_memory_key(key, saved.err())).clone()),
    }
}

fn warn_of_memory_key(key: SigningKey, cause: Option<io::Error>) -> SigningKey {
    log::warn!(
        "the signing key cannot be stored ({}), so it lasts only as long as this process. Set ${KEY_VARIABLE}. \
         To verify what this process writes: decision-ledger verify --key {}",
        cause.map_or_else(|| "it vanished".into(), |error| error.to_string()),
        key.public()
    );
    key
}

/// The keys to trust: the one that signs here, and each of `given`, which is a public key or a file of keys.
pub fn trusted(given: &[impl AsRef<str>]) -> Result<Vec<PublicKey>> {
    let mut keys: Vec<_> = existing()?.iter().map(|key| key.public().clone()).collect();
    for given in given.iter().map(AsRef::as_ref) {
        let path = Path::new(given);
        let (text, source) = match path.exists() || !given.contains('+') {
            true => (fs::read_to_string(path).map_err(cannot("read the key", path))?, given),
            false => (given.into(), "the given key"),
        };
        let before = keys.len();
        for line in key_lines(&text) {
            let key = match SigningKey::is_meant_by(line) {
                true => line.parse().map(|key: SigningKey| key.public().clone()),
                false => line.parse(),
            };
            keys.push(key.map_err(|error| Error::Usage(format!("{source}: {error}")))?);
        }
        if keys.len() == before {
            return Err(Error::Usage(format!("{source} holds no key")));
        }
    }
    Ok(keys)
}

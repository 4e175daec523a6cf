//! Ed25519 keys, written as C2SP signed-note and Go's `sumdb/note` write them.

use std::{fmt, str::FromStr};

use base64::prelude::*;
use ed25519_dalek::{Signature, Signer, VerifyingKey};

use crate::Hash;

const ED25519: u8 = 1;
const PRIVATE_PREFIX: &str = "PRIVATE+KEY+";

/// Why text is not a key. No message quotes the text, which may be secret.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum KeyError {
    #[error("a key's name cannot be empty, or hold `+`, spaces or control characters")]
    Name,
    #[error("this is not a public key, which looks like `name+1a2b3c4d+AS8…`")]
    NotPublic,
    #[error("this is not a signing key, which starts with `PRIVATE+KEY+`")]
    NotPrivate,
    #[error("the key is damaged: it does not match its own id")]
    Damaged,
}

pub(crate) fn is_key_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(|c: char| c == '+' || c.is_whitespace() || c.is_control())
}

/// Verifies checkpoints.
#[derive(Clone, Debug, PartialEq)]
pub struct PublicKey {
    pub(crate) name: String,
    pub(crate) id: u32,
    key: VerifyingKey,
}

impl PublicKey {
    fn new(name: &str, key: VerifyingKey) -> Result<Self, KeyError> {
        let [a, b, c, d, ..] = Hash::of(&[name.as_bytes(), &[b'\n', ED25519], key.as_bytes()]).0;
        let id = u32::from_be_bytes([a, b, c, d]);
        is_key_name(name).then(|| Self { name: name.into(), id, key }).ok_or(KeyError::Name)
    }

    pub(crate) fn signed(&self, message: &[u8], signature: &[u8]) -> bool {
        Signature::from_slice(signature).is_ok_and(|signature| self.key.verify_strict(message, &signature).is_ok())
    }

    fn encode(&self, bytes: &[u8; 32]) -> String {
        format!("{}+{:08x}+{}", self.name, self.id, BASE64_STANDARD.encode([&[ED25519], &bytes[..]].concat()))
    }
}

/// The name, id and bytes of `name+id+base64`.
fn decode(text: &str) -> Option<(&str, u32, [u8; 32])> {
    let (name, rest) = text.split_once('+')?;
    let (id, key) = rest.split_once('+')?;
    let bytes = BASE64_STANDARD.decode(key).ok()?.strip_prefix(&[ED25519])?.try_into().ok()?;
    Some((name, u32::from_str_radix(id, 16).ok()?, bytes))
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.encode(self.key.as_bytes()))
    }
}

impl FromStr for PublicKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let (name, id, bytes) = decode(text).ok_or(KeyError::NotPublic)?;
        let key = Self::new(name, VerifyingKey::from_bytes(&bytes).map_err(|_| KeyError::Damaged)?)?;
        if key.id == id { Ok(key) } else { Err(KeyError::Damaged) }
    }
}

/// Signs checkpoints. It has no `Display`, and its `Debug` shows the public half only.
#[derive(Clone)]
pub struct SigningKey {
    public: PublicKey,
    key: ed25519_dalek::SigningKey,
}

impl SigningKey {
    /// `seed` must be random.
    pub fn from_seed(name: &str, seed: &[u8; 32]) -> Result<Self, KeyError> {
        let key = ed25519_dalek::SigningKey::from_bytes(seed);
        Ok(Self { public: PublicKey::new(name, key.verifying_key())?, key })
    }

    /// Whether `text` is meant as a signing key, rather than as a path or a public key.
    pub fn is_meant_by(text: &str) -> bool {
        text.contains(PRIVATE_PREFIX)
    }

    pub fn public(&self) -> &PublicKey {
        &self.public
    }

    pub fn expose_secret(&self) -> String {
        format!("{PRIVATE_PREFIX}{}", self.public.encode(self.key.as_bytes()))
    }

    /// Tells credentials apart, and lets nobody without this key test a guess at one.
    pub fn fingerprint(&self, credential: &str) -> String {
        // Truncation rules out length extension, which is the one weakness of a hash keyed by prefix.
        let hash = Hash::of(&[b"credential fingerprint\n", self.key.as_bytes(), credential.as_bytes()]);
        const_hex::encode(&hash.0[..8])
    }

    pub(crate) fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.key.sign(message).to_bytes()
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SigningKey({})", self.public)
    }
}

impl FromStr for SigningKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let (name, id, seed) =
            decode(text.strip_prefix(PRIVATE_PREFIX).ok_or(KeyError::NotPrivate)?).ok_or(KeyError::Damaged)?;
        let key = Self::from_seed(name, &seed)?;
        if key.public.id == id { Ok(key) } else { Err(KeyError::Damaged) }
    }
}

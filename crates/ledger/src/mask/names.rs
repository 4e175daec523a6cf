//! Which names announce a secret.

/// How sure a name makes it that its value is secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Secrecy {
    Ordinary,
    /// The name has ordinary uses too, as in `token: "ETH"`: numbers and very short text stay.
    Likely,
    Certain,
}

impl Secrecy {
    pub(crate) fn covers(self, text: &str) -> bool {
        match self {
            Self::Ordinary => false,
            Self::Likely => text.len() >= 6,
            Self::Certain => !text.is_empty(),
        }
    }
}

/// Only this many letters at the end of a name are looked at.
const TAIL: usize = 40;

#[rustfmt::skip]
const CERTAIN_ENDINGS: &[&str] = &[
    "password", "passwords", "passwd", "passphrase", "passcode", "passwordconfirmation", "passwordconfirm",
    "passwordhash", "secret", "secrets", "apikey", "apikeys", "secretkey", "privatekey", "accesskey", "accountkey",
    "signingkey", "encryptionkey", "masterkey", "sessionkey", "subscriptionkey", "authkey", "sshkey", "secretstring",
    "secretvalue", "accesstoken", "refreshtoken", "authtoken", "apitoken", "authcode", "authorizationcode",
    "codeverifier", "clientassertion", "authresponseuri", "cvv", "cvc",
];
const CERTAIN_NAMES: &[&str] = &["pin", "otp", "totp"];
const LIKELY_ENDINGS: &[&str] = &["token", "authorization", "credential", "credentials", "cookie", "cookies", "jwt"];
const LIKELY_NAMES: &[&str] = &["auth", "bearer", "pwd", "pass"];
/// Tokens that only mark a place in a list, or in a text.
#[rustfmt::skip]
const ORDINARY_ENDINGS: &[&str] = &[
    "pagetoken", "nexttoken", "paginationtoken", "continuationtoken", "synctoken", "cursortoken", "idempotencytoken",
    "stoptoken", "eostoken", "bostoken", "padtoken",
];

/// Lower-case letters only, so that `X-Api-Key`, `apiKey` and `api_key_2` are one name.
pub(crate) fn normalise<'a>(name: &str, buffer: &'a mut [u8; TAIL]) -> &'a [u8] {
    let mut start = TAIL;
    for letter in name.bytes().rev().filter(u8::is_ascii_alphabetic).take(TAIL) {
        start -= 1;
        buffer[start] = letter.to_ascii_lowercase();
    }
    &buffer[start..]
}

/// The built-in names, and those that the user adds.
#[derive(Debug, Default)]
pub(crate) struct Names(Vec<String>);

impl Names {
    pub(crate) fn new(added: &[String]) -> Self {
        Self(added.iter().map(|name| comparable(name)).collect())
    }

    pub(crate) fn secrecy(&self, name: &str) -> Secrecy {
        let mut buffer = [0; TAIL];
        let letters = normalise(name, &mut buffer);
        let ends = |words: &[&str]| {
            words.iter().any(|word| word.as_bytes().last() == letters.last() && letters.ends_with(word.as_bytes()))
        };
        let is = |words: &[&str]| words.iter().any(|word| word.as_bytes() == letters);
        if ends(CERTAIN_ENDINGS) || is(CERTAIN_NAMES) || (!self.0.is_empty() && self.is_added(name)) {
            Secrecy::Certain
        } else if (ends(LIKELY_ENDINGS) && !ends(ORDINARY_ENDINGS)) || is(LIKELY_NAMES) {
            Secrecy::Likely
        } else {
            Secrecy::Ordinary
        }
    }

    /// An added name matches whole words at the end: `ssn` matches `customer_ssn` and `customerSsn`.
    fn is_added(&self, name: &str) -> bool {
        let before = std::iter::once('_').chain(name.chars());
        let word_starts = name
            .char_indices()
            .zip(before)
            .filter(|&((_, c), before)| !before.is_alphanumeric() || (c.is_uppercase() && !before.is_uppercase()));
        let mut near_the_end = word_starts.filter(|((at, _), _)| name.len() - at <= 256);
        near_the_end.any(|((at, _), _)| self.0.contains(&comparable(&name[at..])))
    }
}

pub(crate) fn comparable(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

//! Encrypts data at rest. The operator's master key encrypts data keys, and those encrypt the data,
//! so that a new master key does not mean rewriting the audit log.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hmac;
use zeroize::Zeroizing;

use crate::fleet::NodeRow;
use crate::sql::sql;
use crate::{Error, Store};

const KEY_BYTES: usize = 32;

/// The associated data with which data keys are encrypted.
const DATA_KEY: &[u8] = b"data key";

/// The operator's keys: the present one, and then earlier ones that may still be needed.
pub struct MasterKeys(Vec<Key>);

impl MasterKeys {
    /// Generates a key, as one line of a key file.
    pub fn generate() -> String {
        hex::encode(*random::<KEY_BYTES>())
    }
}

/// Parses one key in hexadecimal on each line.
impl FromStr for MasterKeys {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let key = |word| Key::new(&Zeroizing::new(hex::decode(word).ok()?));
        let keys: Option<Vec<_>> = text.split_whitespace().map(key).collect();
        let keys = keys.filter(|keys| !keys.is_empty());
        keys.map(Self).ok_or("expected a key of 64 hexadecimal digits on each line")
    }
}

/// The data keys. New data gets the one with the highest id.
#[derive(Clone)]
pub struct Keyring(Arc<BTreeMap<u32, Key>>);

impl Keyring {
    /// Encrypts `plain`. The result is the key's id, a nonce and the ciphertext. It opens only
    /// beside `context`.
    pub(crate) fn seal(&self, context: &[u8], plain: &[u8]) -> Result<Vec<u8>, Error> {
        let (id, key) = self.0.last_key_value().ok_or(Error::WrongKey)?;
        Ok([&id.to_be_bytes()[..], &key.seal(context, plain)?].concat())
    }

    pub(crate) fn open(&self, context: &[u8], sealed: &[u8]) -> Result<Zeroizing<Vec<u8>>, Error> {
        let (id, rest) = sealed.split_first_chunk().ok_or(Error::Damaged)?;
        let key = self.0.get(&u32::from_be_bytes(*id));
        key.and_then(|key| key.open(context, rest)).ok_or(Error::Damaged)
    }

    /// Returns a key for `purpose`, the same on every node, which changes with the master key.
    pub fn derive(&self, purpose: &str) -> Result<Zeroizing<[u8; KEY_BYTES]>, Error> {
        let (_, Key(_, root)) = self.0.last_key_value().ok_or(Error::WrongKey)?;
        let derived = hmac::sign(root, purpose.as_bytes()).as_ref().try_into();
        derived.map(Zeroizing::new).map_err(|_| Error::Damaged)
    }

    pub(crate) fn is_current(&self, sealed: &[u8]) -> bool {
        self.0.last_key_value().is_some_and(|(id, _)| sealed.starts_with(&id.to_be_bytes()))
    }
}

impl Store {
    /// Decrypts the data keys. Under a new master key they are all encrypted again, a new one is
    /// added, and the secrets move to that; the second value says whether that has happened.
    pub async fn unlock(&self, MasterKeys(masters): &MasterKeys) -> Result<(Keyring, bool), Error> {
        let mut transaction = self.writer.begin(Some(&["data keys"])).await?;
        let mut plain = BTreeMap::new();
        let mut is_rotated = false;
        for (id, sealed) in transaction.all::<(i64, Vec<u8>)>(sql!("data_keys")).await? {
            let open = |(age, master): (usize, &Key)| Some((age, master.open(DATA_KEY, &sealed)?));
            let (age, key) = masters.iter().enumerate().find_map(open).ok_or(Error::WrongKey)?;
            is_rotated |= age > 0;
            plain.insert(u32::try_from(id).map_err(|_| Error::Damaged)?, key);
        }
        if is_rotated && self.lease.is_some() {
            // Running nodes would not have the new data key.
            let nodes: Vec<NodeRow> = transaction.all(sql!("postgres/nodes")).await?;
            if let Some(NodeRow { node, .. }) = nodes.iter().find(|row| !row.is_late) {
                let advice = "stop every node to change the master key";
                return Err(Error::Refused(format!("the node {node} is running; {advice}")));
            }
        }
        if is_rotated || plain.is_empty() {
            let id = plain.last_key_value().map_or(1, |(last, _)| last + 1);
            plain.insert(id, random::<KEY_BYTES>().to_vec().into());
            for (id, key) in &plain {
                transaction
                    .run(sql!("put_data_key", *id, &masters[0].seal(DATA_KEY, key)?))
                    .await?;
            }
        }
        transaction.commit().await?;

        let keys: Option<_> = plain.iter().map(|(id, key)| Some((*id, Key::new(key)?))).collect();
        let keyring = Keyring(Arc::new(keys.ok_or(Error::Damaged)?));
        self.reseal_secrets(&keyring).await?;
        if is_rotated {
            self.truncate_wal().await?;
        }
        Ok((keyring, is_rotated))
    }
}

/// AES-GCM-SIV, which bears any number of random nonces, and the root of derived keys.
struct Key(LessSafeKey, hmac::Key);

impl Key {
    fn new(bytes: &[u8]) -> Option<Self> {
        let cipher = LessSafeKey::new(UnboundKey::new(&AES_256_GCM_SIV, bytes).ok()?);
        let root = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"derived keys"), bytes);
        Some(Self(cipher, hmac::Key::new(hmac::HMAC_SHA256, root.as_ref())))
    }

    fn seal(&self, context: &[u8], plain: &[u8]) -> Result<Vec<u8>, Error> {
        let nonce = *random::<NONCE_LEN>();
        let mut data = plain.to_vec();
        let unique = Nonce::assume_unique_for_key(nonce);
        let sealed = self.0.seal_in_place_append_tag(unique, Aad::from(context), &mut data);
        sealed.map(|()| [&nonce[..], &data].concat()).map_err(|_| Error::Damaged)
    }

    fn open(&self, context: &[u8], sealed: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        let (nonce, data) = sealed.split_first_chunk()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        let mut data = Zeroizing::new(data.to_vec());
        let length = self.0.open_in_place(nonce, Aad::from(context), &mut data).ok()?.len();
        data.truncate(length);
        Some(data)
    }
}

pub(crate) fn random<const N: usize>() -> Zeroizing<[u8; N]> {
    let mut bytes = Zeroizing::new([0; N]);
    getrandom::fill(&mut *bytes).expect("Linux always has random bytes");
    bytes
}

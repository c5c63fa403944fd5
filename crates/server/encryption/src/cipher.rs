//! The two ciphers. Each writes a random nonce or IV, then the ciphertext.

use std::sync::Arc;

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyIvInit};
use aes::{Aes128, Aes192, Aes256};
use ring::aead::{AES_128_GCM, AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::{SecureRandom, SystemRandom};

const IV_LEN: usize = 16;

#[derive(Clone)]
pub(crate) enum Cipher {
    Gcm(Arc<LessSafeKey>),
    Cbc(Arc<[u8]>),
}

impl Cipher {
    /// Fails with the lengths that it takes.
    pub(crate) fn gcm(secret: &[u8]) -> Result<Self, &'static str> {
        let algorithm = if secret.len() == 16 {
            &AES_128_GCM
        } else {
            &AES_256_GCM
        };
        let key = UnboundKey::new(algorithm, secret).map_err(|_| "16 or 32")?;
        Ok(Self::Gcm(Arc::new(LessSafeKey::new(key))))
    }

    /// Fails with the lengths that it takes.
    pub(crate) fn cbc(secret: &[u8]) -> Result<Self, &'static str> {
        if matches!(secret.len(), 16 | 24 | 32) {
            Ok(Self::Cbc(secret.into()))
        } else {
            Err("16, 24 or 32")
        }
    }

    /// GCM binds the value to `store_key`; CBC does not authenticate. `None` if the system gives no random numbers.
    pub(crate) fn encrypt(&self, store_key: &str, plain: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::Gcm(key) => {
                let nonce = random::<NONCE_LEN>()?;
                let mut ciphertext = plain.to_vec();
                key.seal_in_place_append_tag(
                    Nonce::assume_unique_for_key(nonce),
                    Aad::from(store_key),
                    &mut ciphertext,
                )
                .ok()?;
                Some([&nonce[..], &ciphertext].concat())
            }
            Self::Cbc(secret) => {
                let iv = random::<IV_LEN>()?;
                let encrypt = match secret.len() {
                    16 => encrypt_blocks::<cbc::Encryptor<Aes128>>,
                    24 => encrypt_blocks::<cbc::Encryptor<Aes192>>,
                    _ => encrypt_blocks::<cbc::Encryptor<Aes256>>,
                };
                Some([&iv[..], &encrypt(secret, &iv, plain)?].concat())
            }
        }
    }

    pub(crate) fn decrypt(&self, store_key: &str, ciphertext: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::Gcm(key) => {
                let (nonce, rest) = ciphertext.split_first_chunk::<NONCE_LEN>()?;
                let nonce = Nonce::assume_unique_for_key(*nonce);
                let mut plain = rest.to_vec();
                let length = key
                    .open_in_place(nonce, Aad::from(store_key), &mut plain)
                    .ok()?
                    .len();
                plain.truncate(length);
                Some(plain)
            }
            Self::Cbc(secret) => {
                let (iv, blocks) = ciphertext.split_at_checked(IV_LEN)?;
                let decrypt = match secret.len() {
                    16 => decrypt_blocks::<cbc::Decryptor<Aes128>>,
                    24 => decrypt_blocks::<cbc::Decryptor<Aes192>>,
                    _ => decrypt_blocks::<cbc::Decryptor<Aes256>>,
                };
                decrypt(secret, iv, blocks)
            }
        }
    }
}

fn encrypt_blocks<Mode: KeyIvInit + BlockModeEncrypt>(
    secret: &[u8],
    iv: &[u8],
    plain: &[u8],
) -> Option<Vec<u8>> {
    Some(
        Mode::new_from_slices(secret, iv)
            .ok()?
            .encrypt_padded_vec::<Pkcs7>(plain),
    )
}

fn decrypt_blocks<Mode: KeyIvInit + BlockModeDecrypt>(
    secret: &[u8],
    iv: &[u8],
    blocks: &[u8],
) -> Option<Vec<u8>> {
    Mode::new_from_slices(secret, iv)
        .ok()?
        .decrypt_padded_vec::<Pkcs7>(blocks)
        .ok()
}

fn random<const N: usize>() -> Option<[u8; N]> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).ok().map(|()| bytes)
}

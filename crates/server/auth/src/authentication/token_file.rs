//! Static bearer tokens, from the CSV file that `--token-auth-file` names.

use std::path::Path;
use std::sync::Arc;

use ring::digest::{SHA256, digest};
use skiff_chance::HashMap;
use skiff_identity::User;

use crate::error::ConfigError;

/// Users by their token's SHA-256, so that the time of a look-up tells nothing about a token.
#[derive(Default)]
pub(crate) struct TokenFile(HashMap<Box<[u8]>, Arc<User>>);

impl TokenFile {
    pub(crate) fn read(path: &Path) -> Result<TokenFile, ConfigError> {
        let text =
            std::fs::read_to_string(path).map_err(|why| ConfigError::UnreadableTokenFile {
                path: path.to_owned(),
                why,
            })?;

        let mut users = HashMap::default();
        for (number, line) in crate::lines::numbered(&text) {
            let bad = |why| ConfigError::BadTokenLine {
                path: path.to_owned(),
                line: number,
                why,
            };
            let columns =
                columns(line).ok_or_else(|| bad("a quotation mark is misplaced or not closed"))?;
            let [token, name, uid, rest @ ..] = columns.as_slice() else {
                return Err(bad(
                    r#"expected token,user,uid and optionally "group1,group2""#,
                ));
            };
            let groups = rest
                .iter()
                .take(1)
                .flat_map(|groups| groups.split(','))
                .filter(|group| !group.is_empty());

            let warn = |what| {
                tracing::warn!(
                    "token file {}, line {number}: {what}, as in Kubernetes",
                    path.display()
                )
            };
            if groups
                .clone()
                .chain([&**token, name])
                .any(|word| word.trim() != word)
            {
                warn("the spaces around a token, a user or a group are part of it");
            }
            if rest.iter().skip(1).any(|column| !column.is_empty()) {
                warn("groups after the first are ignored unless all stand in one pair of quotes");
            }

            let user = User {
                name: name.clone(),
                uid: uid.clone(),
                groups: groups.map(Into::into).collect(),
                ..User::default()
            };
            if !token.is_empty() {
                users.insert(
                    digest(&SHA256, token.as_bytes()).as_ref().into(),
                    Arc::new(user.with_authentication_group()),
                );
            }
        }
        Ok(TokenFile(users))
    }

    pub(crate) fn user(&self, token: &[u8]) -> Option<Arc<User>> {
        self.0.get(digest(&SHA256, token).as_ref()).cloned()
    }
}

/// One line of strict CSV. A lenient reader would let an open quote swallow the next lines, tokens and all, into a
/// group's name.
fn columns(line: &str) -> Option<Vec<String>> {
    let mut quoted = false;
    let is_separator = |character| {
        quoted ^= character == '"';
        character == ',' && !quoted
    };

    let unquote = |column: &str| match column.strip_prefix('"') {
        None => (!column.contains('"')).then(|| column.to_owned()),
        Some(rest) => {
            let inner = rest
                .strip_suffix('"')
                .filter(|inner| !inner.replace("\"\"", "").contains('"'))?;
            Some(inner.replace("\"\"", "\""))
        }
    };
    line.split(is_separator).map(unquote).collect()
}

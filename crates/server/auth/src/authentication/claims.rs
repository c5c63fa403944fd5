//! Makes a user of the claims of a verified ID token, and applies the rules for both.

use skiff_cel::{Dialect, Environment, Program, Scope, Type};
use skiff_identity::user::{CREDENTIAL_ID, User};
use skiff_release::Release;
use skiff_value::{Value, json};

use crate::config_file::CEL_BUDGET;
use crate::error::Unauthenticated;

#[derive(Default)]
pub(super) struct ClaimRules {
    /// Claims, each with the value that it must have.
    pub(super) required: Vec<(String, String)>,
    pub(super) claim_conditions: Vec<Condition>,
    pub(super) username: Option<Mapping>,
    pub(super) groups: Option<Mapping>,
    pub(super) uid: Option<Mapping>,
    pub(super) extra: Vec<(String, Program)>,
    pub(super) user_conditions: Vec<Condition>,
}

/// Where a part of the user comes from.
pub(super) enum Mapping {
    Claim { claim: String, prefix: String },
    Expression(Program),
}

pub(super) struct Condition {
    pub(super) program: Program,
    /// What is said when it is false.
    pub(super) refusal: String,
}

/// For expressions over `claims`.
pub(super) fn claims_environment(release: Release) -> Environment {
    let mut environment = Environment::new(Dialect::of_stored(release));
    environment.declare("claims", Type::map(Type::STRING, Type::Any));
    environment
}

/// For expressions over `user`.
pub(super) fn user_environment(release: Release) -> Environment {
    let strings = Type::list(Type::STRING);
    let fields = [
        ("username", Type::STRING),
        ("uid", Type::STRING),
        ("groups", strings.clone()),
        ("extra", Type::map(Type::STRING, strings)),
    ];

    let mut environment = Environment::new(Dialect::of_stored(release));
    environment.declare("user", Type::object("kubernetes.UserInfo", fields));
    environment
}

impl ClaimRules {
    pub(super) fn user(&self, mut claims: Value) -> Result<User, Unauthenticated> {
        make_numbers_doubles(&mut claims);
        let mut scope = Scope::new(CEL_BUDGET);
        scope.bind("claims", &claims);

        let user = self.map(&claims, &scope)?;
        if let Some((claim, _)) = self
            .required
            .iter()
            .find(|(claim, wanted)| claims[claim] != **wanted)
        {
            return Err(Unauthenticated::Claim(claim.clone()));
        }
        check_all(&self.claim_conditions, &scope)?;

        if !self.user_conditions.is_empty() {
            let info = json!({"username": user.name, "uid": user.uid, "groups": user.groups, "extra": user.extra});
            let mut scope = Scope::new(CEL_BUDGET);
            scope.bind("user", &info);
            check_all(&self.user_conditions, &scope)?;
        }
        Ok(user.with_authentication_group())
    }

    fn map<'a>(&'a self, claims: &Value, scope: &Scope<'a>) -> Result<User, Unauthenticated> {
        let mut user = User::default();
        if let Some(mapping) = &self.username {
            user.name = mapping.username(claims, scope)?;
        }
        if let Some(mapping) = &self.groups {
            user.groups = mapping.strings(claims, scope)?;
        }
        if let Some(mapping) = &self.uid {
            user.uid = mapping.string(claims, scope)?;
        }

        if let Some(id) = claims["jti"].as_str() {
            user.extra
                .insert(CREDENTIAL_ID.to_owned(), vec![format!("JTI={id}")]);
        }
        for (key, program) in &self.extra {
            let values = evaluate_to_strings(program, scope)?;
            if !values.is_empty() {
                user.extra.insert(key.clone(), values);
            }
        }
        Ok(user)
    }
}

impl Mapping {
    fn username<'a>(
        &'a self,
        claims: &Value,
        scope: &Scope<'a>,
    ) -> Result<String, Unauthenticated> {
        if let Mapping::Claim { claim, .. } = self {
            let is_unverified = claims
                .get("email_verified")
                .is_some_and(|verified| *verified != true);
            if claim == "email" && is_unverified {
                return Err(Unauthenticated::Claim("email_verified".into()));
            }
            if claims[claim] == "" {
                return Err(Unauthenticated::Claim(claim.clone()));
            }
        }

        let name = self.string(claims, scope)?;
        if name.is_empty() {
            return Err(failed("the username is empty"));
        }
        Ok(name)
    }

    fn string<'a>(&'a self, claims: &Value, scope: &Scope<'a>) -> Result<String, Unauthenticated> {
        match self {
            Mapping::Claim { claim, prefix } => match claims[claim].as_str() {
                Some(text) => Ok(format!("{prefix}{text}")),
                None => Err(Unauthenticated::Claim(claim.clone())),
            },
            Mapping::Expression(program) => {
                let value = scope.evaluate(program).map_err(failed)?;
                let text = value.as_str().map(str::to_owned);
                text.ok_or_else(|| failed("it must return a string"))
            }
        }
    }

    fn strings<'a>(
        &'a self,
        claims: &Value,
        scope: &Scope<'a>,
    ) -> Result<Vec<String>, Unauthenticated> {
        match self {
            Mapping::Claim { claim, prefix } => match one_or_many(&claims[claim]) {
                Some(texts) => Ok(texts.iter().map(|text| format!("{prefix}{text}")).collect()),
                None => Err(Unauthenticated::Claim(claim.clone())),
            },
            Mapping::Expression(program) => evaluate_to_strings(program, scope),
        }
    }
}

/// Empty strings are left out.
fn evaluate_to_strings<'a>(
    program: &'a Program,
    scope: &Scope<'a>,
) -> Result<Vec<String>, Unauthenticated> {
    let strings = scope.evaluate(program).map_err(failed)?.to_strings();
    let mut strings =
        strings.ok_or_else(|| failed("it must return a string or a list of strings"))?;
    strings.retain(|text| !text.is_empty());
    Ok(strings)
}

fn check_all<'a>(conditions: &'a [Condition], scope: &Scope<'a>) -> Result<(), Unauthenticated> {
    for condition in conditions {
        if scope
            .evaluate(&condition.program)
            .map_err(failed)?
            .as_bool()
            != Some(true)
        {
            return Err(Unauthenticated::Expression(condition.refusal.clone()));
        }
    }
    Ok(())
}

fn failed(why: impl std::fmt::Display) -> Unauthenticated {
    Unauthenticated::Expression(format!("error evaluating expression: {why}"))
}

/// Kubernetes shows an expression every number of a token as a `double`, and CEL's arithmetic does not mix types.
fn make_numbers_doubles(value: &mut Value) {
    match value {
        Value::Number(number) => *value = json!(number.as_f64()),
        Value::Array(items) => items.iter_mut().for_each(make_numbers_doubles),
        Value::Object(fields) => fields.values_mut().for_each(make_numbers_doubles),
        _ => {}
    }
}

/// A claim that is missing, a string, or a list of strings.
pub(super) fn one_or_many(claim: &Value) -> Option<Vec<&str>> {
    match claim {
        Value::Null => Some(Vec::new()),
        Value::Array(items) => items.iter().map(Value::as_str).collect(),
        one => one.as_str().map(|one| vec![one]),
    }
}

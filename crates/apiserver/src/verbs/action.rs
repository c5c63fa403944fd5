//! Creates that store nothing of their own: bindings, evictions, tokens and reviews.

use std::sync::Arc;

use skiff_auth::{Authenticator, ServiceAccountTokens};
use skiff_kinds::{Action, Context, Cursor, Editor, Kind, Strategy};
use skiff_meta::{GroupResource, Status, time};
use skiff_release::Gate;
use skiff_value::{Value, json};

use super::admission::{self, AdmissionOperation};
use super::commit::{self, Outcome};
use super::decode::{Document, check_name, ensure_namespace, metadata};
use super::versions::Converter;
use super::{RequestScope, evict, read};
use crate::present::Answer;

/// What answers token requests and token reviews.
pub(crate) struct Identities {
    pub(crate) authenticator: Arc<Authenticator>,
    pub(crate) tokens: Option<Arc<ServiceAccountTokens>>,
}

/// The steps of a create, with the action in place of storage.
pub(super) async fn perform(
    scope: &RequestScope<'_>,
    identities: &Identities,
    (action, strategy): (Action, &dyn Strategy),
    document: &Document,
) -> Result<Answer, Status> {
    let mut body = decode(scope, action, document)?;
    admission::mutate(scope, AdmissionOperation::Create, &mut body).await?;
    validate(scope, strategy, &body)?;

    let name = match scope.subresource {
        Some(_) => scope.name.to_owned(),
        None => metadata(scope, &body).get("name").str().to_owned(),
    };
    admission::validate(scope, AdmissionOperation::Create, &name, Some(&body)).await?;

    carry_out(scope, identities, action, &name, body).await
}

fn decode(scope: &RequestScope, action: Action, document: &Document) -> Result<Value, Status> {
    let kind = scope.body_kind();
    let mut body = document.decode(scope)?;
    ensure_namespace(scope, &mut body)?;
    scope.with_writer(&Converter::new(scope), |writer| {
        skiff_merge::track_update(&kind.empty(), &mut body, writer)
    });

    if matches!(action, Action::IssueToken) && !metadata(scope, &body).get("name").is_set() {
        Editor::new(&mut body, &kind.ty).set("metadata.name", scope.name);
    }
    if scope.subresource.is_some() {
        check_name(scope, &body)?;
    }
    Ok(body)
}

fn validate(scope: &RequestScope, strategy: &dyn Strategy, body: &Value) -> Result<(), Status> {
    let kind = scope.body_kind();
    let errors =
        scope.with_context(|context| skiff_kinds::validate_action(strategy, body, kind, context));
    if errors.is_empty() {
        return Ok(());
    }

    // As in Kubernetes, the refusal names no object, and that of a review no kind.
    let named = match scope.subresource {
        Some(_) => kind.qualified(),
        None => GroupResource(&kind.group, ""),
    };
    Err(Status::invalid(named, "", &errors))
}

async fn carry_out(
    scope: &RequestScope<'_>,
    identities: &Identities,
    action: Action,
    name: &str,
    mut body: Value,
) -> Result<Answer, Status> {
    let user = scope.user.ok_or_else(Status::unauthorized)?;
    let authorizer = &scope.rest.authorizer;
    let created = || Ok(Answer::Success(json!({"code": 201})));

    body["status"] = match action {
        Action::Amend(plural, change) => {
            let served = scope.cache().builtin(&scope.served.kind.group, plural)?;
            let target = RequestScope {
                served,
                name,
                ..scope.clone()
            };
            amend(&target, &body, scope.body_kind(), change).await?;
            return created();
        }
        Action::Evict(plan) => {
            evict::evict(scope, body["deleteOptions"].take(), plan).await?;
            return created();
        }
        Action::IssueToken => return issue_token(scope, identities, body).await,

        Action::ReviewToken if body["spec"]["token"].is_null() => {
            return Err(Status::bad_request(
                "token is required for TokenReview in authentication",
            ));
        }
        Action::ReviewToken => {
            scope.cache().barrier().await?;
            identities
                .authenticator
                .review_token(&body["spec"], scope.cache())
                .await
        }
        Action::ReviewSelf => {
            body["metadata"] = json!({"creationTimestamp": time::now()});
            json!({"userInfo": user})
        }
        Action::ReviewAccess => authorizer.review_access(&body["spec"], None),
        Action::ReviewSelfAccess => authorizer.review_access(&body["spec"], Some(user)),
        Action::ReviewSelfRules => match body["spec"]["namespace"].as_str() {
            Some(namespace) => authorizer.review_rules(user, namespace),
            None => return Err(Status::bad_request("no namespace on request")),
        },
    };
    Ok(Answer::Value(body))
}

async fn amend(
    scope: &RequestScope<'_>,
    body: &Value,
    kind: &Kind,
    change: fn(Cursor, &mut Editor, &Context) -> Result<(), Status>,
) -> Result<(), Status> {
    commit::retry_until_current(scope, |current| async move {
        let current = current.ok_or_else(|| scope.not_found())?;
        let mut object = scope.served.read(&current);
        let mut editor = Editor::new(&mut object, &scope.served.kind.ty);

        for path in ["metadata.uid", "metadata.resourceVersion"] {
            let wanted = Cursor::new(body, &kind.ty).at(path).str();
            let stored = editor.at(path).str();
            if !wanted.is_empty() && wanted != stored {
                let why = format!(
                    "Precondition failed: {path} in precondition: {wanted}, in object: {stored}"
                );
                return Err(Status::conflict(scope.served.qualified(), scope.name, why).into());
            }
        }

        scope.with_context(|context| change(Cursor::new(body, &kind.ty), &mut editor, context))?;
        if scope.options.dry_run {
            return Ok(Outcome::Unwritten(()));
        }
        commit::replace(scope, &current, object)
            .await
            .map(|_| Outcome::Written(()))
    })
    .await
}

async fn issue_token(
    scope: &RequestScope<'_>,
    identities: &Identities,
    mut request: Value,
) -> Result<Answer, Status> {
    let account = scope.served.read(&*read::entry(scope, None).await?);
    check_account_uid(scope, &account, &mut request)?;

    let unconfigured = || {
        Status::unavailable(
            "no tokens are issued: start the apiserver with --service-account-signing-key-file and --service-account-issuer",
        )
    };

    identities.tokens.as_ref().ok_or_else(unconfigured)?.issue(
        &account,
        &mut request,
        scope.cache(),
    )?;
    if scope.options.dry_run {
        request["status"]["token"] = "".into();
    }
    Ok(Answer::Value(request))
}

/// A request may name the UID that it expects its account to have. One that does not is given it.
fn check_account_uid(
    scope: &RequestScope,
    account: &Value,
    request: &mut Value,
) -> Result<(), Status> {
    let actual = Cursor::metadata(account).get("uid").str();
    let expected = Cursor::metadata(request).get("uid").str();
    if expected.is_empty() || expected == actual {
        request["metadata"]["uid"] = actual.into();
        return Ok(());
    }

    let why = format!(
        "the UID in the token request ({expected}) does not match the UID of the service account ({actual})"
    );
    if scope
        .cache()
        .registry
        .release
        .on(Gate::TokenRequestServiceAccountUIDValidation)
    {
        return Err(Status::conflict(
            scope.body_kind().qualified(),
            scope.name,
            why,
        ));
    }
    scope.warn([format!(
        "{why} but TokenRequestServiceAccountUIDValidation is not enabled. In the future, this will return a conflict error"
    )]);
    Ok(())
}

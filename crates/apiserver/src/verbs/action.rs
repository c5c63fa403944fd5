//! Creates that store nothing of their own: bindings, evictions, tokens and reviews.

use skiff_kinds::{Action, Context, Cursor, Editor, Kind, Strategy};
use skiff_meta::{GroupResource, Status, time};
use skiff_value::{Value, json};

use super::body::{Document, check_name, metadata, settle_namespace};
use super::call::{Admitted, Stage};
use super::commit::{self, Outcome};
use super::versions::Converter;
use super::{Call, evict, read};
use crate::present::Answer;

pub(super) async fn perform(
    call: &Call<'_>,
    (action, strategy): (Action, &dyn Strategy),
    document: &Document,
) -> Result<Answer, Status> {
    let api = call.api;
    let kind = call.body_kind();
    let user = call.user.ok_or_else(Status::unauthorized)?;
    let mut body = document.decode(call)?;
    settle_namespace(call, &mut body)?;
    call.with_writer(&Converter::new(call), |writer| {
        skiff_merge::track_update(&kind.empty(), &mut body, writer)
    });
    if matches!(action, Action::IssueToken) && !metadata(call, &body).get("name").is_set() {
        Editor::new(&mut body, &kind.ty).set("metadata.name", call.name);
    }
    if call.subresource.is_some() {
        check_name(call, &body)?;
    }
    commit::mutate(call, Admitted::Create, &mut body).await?;
    let name = if call.subresource.is_some() {
        call.name
    } else {
        metadata(call, &body).get("name").str()
    }
    .to_owned();
    let errors =
        call.with_context(|context| skiff_kinds::validate_action(strategy, &body, kind, context));
    if !errors.is_empty() {
        // As in Kubernetes, the refusal names no object, and that of a review no kind.
        let named = if call.subresource.is_some() {
            kind.qualified()
        } else {
            GroupResource(&kind.group, "")
        };
        return Err(Status::invalid(named, "", &errors));
    }
    call.admit(Admitted::Create, &name, Stage::Validate(Some(&body)))
        .await?;

    let status = match action {
        Action::Amend(plural, change) => {
            let served = api.builtin(&call.served.kind.group, plural)?;
            amend(
                &Call {
                    served,
                    name: &name,
                    ..call.clone()
                },
                &body,
                kind,
                change,
            )
            .await?;
            return Ok(Answer::Success(json!({"code": 201})));
        }
        Action::Evict(plan) => {
            evict::evict(call, body["deleteOptions"].take(), plan).await?;
            return Ok(Answer::Success(json!({"code": 201})));
        }
        Action::IssueToken => return issue_token(call, body).await,
        Action::ReviewToken if body["spec"]["token"].is_null() => {
            return Err(Status::bad_request(
                "token is required for TokenReview in authentication",
            ));
        }
        Action::ReviewToken => {
            api.barrier().await?;
            api.authenticator.review_token(&body["spec"], api).await
        }
        Action::ReviewSelf => json!({"userInfo": user}),
        Action::ReviewAccess => api.authorizer.review_access(&body["spec"], None),
        Action::ReviewSelfAccess => api.authorizer.review_access(&body["spec"], Some(user)),
        Action::ReviewSelfRules => {
            let namespace = body["spec"]["namespace"].as_str();
            api.authorizer.review_rules(
                user,
                namespace.ok_or_else(|| Status::bad_request("no namespace on request"))?,
            )
        }
    };
    if matches!(action, Action::ReviewSelf) {
        body["metadata"] = json!({"creationTimestamp": time::now()});
    }
    body["status"] = status;
    Ok(Answer::Value(body))
}

async fn amend(
    call: &Call<'_>,
    body: &Value,
    kind: &Kind,
    change: fn(Cursor, &mut Editor, &Context) -> Result<(), Status>,
) -> Result<(), Status> {
    commit::settle(call, |current| async move {
        let current = current.ok_or_else(|| call.not_found())?;
        let mut object = call.served.read(&current);
        let mut editor = Editor::new(&mut object, &call.served.kind.ty);
        for path in ["metadata.uid", "metadata.resourceVersion"] {
            let wanted = Cursor::new(body, &kind.ty).at(path).str();
            let stored = editor.at(path).str();
            if !wanted.is_empty() && wanted != stored {
                let why = format!(
                    "Precondition failed: {path} in precondition: {wanted}, in object: {stored}"
                );
                return Err(Status::conflict(call.served.qualified(), call.name, why).into());
            }
        }
        call.with_context(|context| change(Cursor::new(body, &kind.ty), &mut editor, context))?;
        if call.options.dry_run {
            return Ok(Outcome::Unwritten(()));
        }
        commit::replace(call, &current, object)
            .await
            .map(|_| Outcome::Written(()))
    })
    .await
}

async fn issue_token(call: &Call<'_>, mut request: Value) -> Result<Answer, Status> {
    let account = call.served.read(&*read::entry(call, None).await?);
    let unconfigured = || {
        Status::unavailable(
            "no tokens are issued: start the apiserver with --service-account-signing-key-file and --service-account-issuer",
        )
    };
    call.api
        .tokens
        .as_ref()
        .ok_or_else(unconfigured)?
        .issue(&account, &mut request, call.api)?;
    request["metadata"]["uid"] = account["metadata"]["uid"].clone();
    if call.options.dry_run {
        request["status"]["token"] = "".into();
    }
    Ok(Answer::Value(request))
}

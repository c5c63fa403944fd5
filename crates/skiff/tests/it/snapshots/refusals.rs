//! Restores that must change nothing: of a bad file, by the wrong user, or cut short.

use super::*;

#[tokio::test]
async fn format_1_is_restored_and_a_bad_file_changes_nothing() {
    let site = Site::new(Store::Embedded).await;
    let folder = site.folder.path();
    let mut server = site.apiserver(&[]).await;
    let before = server
        .admin
        .ok(
            &format!("POST {MAPS}"),
            json!({"metadata": {"name": "old"}}),
        )
        .await;
    let changed = |place: usize| {
        [
            &FORMAT_1[..place],
            &[FORMAT_1[place] + 1],
            &FORMAT_1[place + 1..],
        ]
        .concat()
    };
    site.kubeconfig(&server);
    for (content, phrase) in [
        (changed(100), "damaged"),
        (FORMAT_1[..FORMAT_1.len() - 1].to_vec(), "damaged"),
        (changed(16), "format version 2"),
        (Vec::new(), "not a skiff snapshot"),
        (FORMAT_1.to_vec(), "secrets/kept/password"),
    ] {
        std::fs::write(folder.join("file"), &content).unwrap();
        let message = run(folder, "snapshot restore file --kubeconfig=kubeconfig")
            .await
            .unwrap_err();
        assert!(
            message.contains(phrase) && message.lines().count() == 1,
            "{message}"
        );
        let answer = server
            .admin
            .raw(
                &format!("PUT {ROUTE}"),
                "application/octet-stream",
                JSON,
                content,
            )
            .await;
        assert!(answer.status() == 400 && String::from_utf8_lossy(answer.body()).contains(phrase));
        assert_eq!(server.admin.get(&format!("{MAPS}/old")).await, before);
    }
    for (arguments, phrase) in [
        ("save . --kubeconfig=kubeconfig", "not a regular file"),
        ("save out --data-dir=absent", "holds no store"),
        (
            "restore file --etcd-prefix=/other",
            "need --data-dir or --etcd-servers",
        ),
        (
            "restore file --data-dir=absent --kubeconfig=kubeconfig",
            "not both",
        ),
    ] {
        let message = run(folder, &format!("snapshot {arguments}"))
            .await
            .unwrap_err();
        assert!(message.contains(phrase), "{arguments}: {message}");
    }

    server.process.kill().await.unwrap();
    configure(
        &site,
        json!([{"resources": ["secrets"], "providers": [key("aescbc", "b", 32), key("aesgcm", "a", 32)]}]),
    );
    run(
        folder,
        &format!("snapshot restore file --data-dir=data {}", encryption::FLAG),
    )
    .await
    .unwrap();
    configure(
        &site,
        json!([{"resources": ["secrets"], "providers": [key("aescbc", "b", 32)]}]),
    );
    let server = site.apiserver(&[encryption::FLAG]).await;
    let secret = server
        .admin
        .get("/api/v1/namespaces/kept/secrets/password")
        .await;
    assert!(
        secret["data"]["k"] == "aHVudGVyMg==" && number(&secret) > 5000,
        "{secret}"
    );
    assert_eq!(
        server
            .admin
            .get("/api/v1/namespaces/kept/configmaps/settings")
            .await["data"]["colour"],
        "blue"
    );
    assert!(names(&server.admin.get(MAPS).await).is_empty());
}

#[tokio::test]
async fn only_an_administrator_saves_or_restores() {
    let site = Site::new(Store::Embedded).await;
    let server = site.apiserver(&[]).await;
    let nobody = Client::new(&server.url, Some("nobody"));
    let stranger = Client::new(&server.url, None);
    let saved = server
        .admin
        .raw(&format!("GET {ROUTE}"), JSON, JSON, Vec::new())
        .await
        .into_body();
    let codes = async |client: &Client| {
        let got = client
            .raw(&format!("GET {ROUTE}"), JSON, JSON, Vec::new())
            .await
            .status()
            .as_u16();
        // A body that is refused unread would end an HTTP/1.1 connection before the answer is seen.
        let body = if got == 200 {
            saved.clone()
        } else {
            Vec::new()
        };
        [
            got,
            client
                .raw(&format!("PUT {ROUTE}"), JSON, JSON, body)
                .await
                .status()
                .as_u16(),
        ]
    };
    let kubectl = Kubectl(site.kubeconfig(&server));
    kubectl
        .run("create clusterrole urls --verb=* --non-resource-url=*")
        .await;
    kubectl
        .run("create clusterrolebinding urls --clusterrole=urls --user=nobody")
        .await;
    assert_eq!(
        [codes(&stranger).await, codes(&nobody).await],
        [[403; 2]; 2]
    );
    kubectl
        .run("create clusterrolebinding all --clusterrole=cluster-admin --user=nobody")
        .await;
    assert_eq!(codes(&nobody).await, [200; 2]);
    assert_eq!(
        codes(&nobody).await,
        [403; 2],
        "the restore has taken the binding away"
    );
    for url in ["/", "/apis", "/openapi/v3"] {
        assert!(
            !server.admin.get(url).await.to_string().contains("snapshot"),
            "{url}"
        );
    }
}

#[tokio::test]
async fn a_restore_that_is_killed_leaves_one_state_whole() {
    let site = Site::new(Store::Embedded).await;
    let folder = site.folder.path();
    let mut server = site.apiserver(&[]).await;
    let create = async |client: &Client, name: &str, size: usize| {
        client
            .ok(
                &format!("POST {MAPS}"),
                json!({"metadata": {"name": name}, "data": {"k": "x".repeat(size)}}),
            )
            .await
    };
    let take = async |client: &Client| {
        client
            .raw(&format!("GET {ROUTE}"), JSON, JSON, Vec::new())
            .await
            .into_body()
    };
    create(&server.admin, "old", 1).await;
    std::fs::write(folder.join("old"), take(&server.admin).await).unwrap();
    server
        .admin
        .ok(&format!("DELETE {MAPS}/old"), Value::Null)
        .await;
    let new = ["a", "b", "c", "d", "e", "f"];
    for name in new {
        create(&server.admin, name, 900_000).await;
    }
    std::fs::write(folder.join("new"), take(&server.admin).await).unwrap();
    server.process.kill().await.unwrap();

    let file = folder.join("data/store.redb");
    let mut interrupted = 0;
    for attempt in 0..20 {
        std::fs::remove_file(&file).unwrap();
        run(folder, "snapshot restore old --data-dir=data")
            .await
            .unwrap();
        let mut server = site.apiserver(&[]).await;
        site.kubeconfig(&server);
        let size = file.metadata().unwrap().len();
        let mut restore = skiff(
            folder,
            &["snapshot", "restore", "new", "--kubeconfig=kubeconfig"],
        );
        let _restore = restore
            .stdout(std::process::Stdio::null())
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap();
        // The file grows as the transaction is written.
        let growth = async {
            while file.metadata().unwrap().len() < size + (1 << 20) * (1 + attempt % 2 * 3) {
                tokio::time::sleep(Duration::from_micros(100)).await;
            }
        };
        tokio::time::timeout(PATIENCE, growth).await.unwrap();
        server.process.kill().await.unwrap();
        let mut server = site.apiserver(&[]).await;
        let list = server.admin.get(MAPS).await;
        // A drop would not wait for it to let go of the folder.
        server.process.kill().await.unwrap();

        assert!(
            names(&list) == ["old"] || names(&list) == new,
            "{:?}",
            names(&list)
        );
        interrupted += usize::from(names(&list) == ["old"]);
        if interrupted == 2 {
            return;
        }
    }
    panic!("the kill came in time only {interrupted} times");
}

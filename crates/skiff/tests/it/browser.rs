//! Looks at a page in Chromium.

use serde_json::Value;
use tempfile::TempDir;

use crate::programs::PATIENCE;

/// Text that would run if a page took it for markup.
pub(crate) const MARKUP: &str = "<img src=x onerror=\"document.title='run'\"></pre><script>document.title='run'</script>\x1b[2J";

/// The document at a URL, as Chromium has it once it is loaded.
pub(crate) async fn dom(url: &str) -> String {
    let home = TempDir::new().unwrap();
    let mut chromium = tokio::process::Command::new("chromium");
    chromium
        .args(["--headless", "--no-sandbox", "--disable-gpu"])
        .args([
            "--disable-background-networking",
            "--allow-file-access-from-files",
        ])
        .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        .args(["--dump-dom", url])
        .env("HOME", home.path())
        .kill_on_drop(true);

    let output = tokio::time::timeout(PATIENCE, chromium.output())
        .await
        .unwrap()
        .expect("chromium must be on PATH; `make test` sees to it");
    String::from_utf8(output.stdout).unwrap()
}

/// The value of a JavaScript expression on a page that is 1,300 pixels wide. The expression has no
/// double quotes, and may use `page`, `all(selector)` and `box(element)`.
pub(crate) async fn measure(html: &str, expression: &str) -> Value {
    // The page's own policy would stop a script, and so hide one that got in.
    let lines = html.lines();
    let frame: Vec<_> = lines
        .filter(|line| !line.contains("Content-Security-Policy"))
        .collect();
    assert_eq!(frame.len() + 1, html.lines().count());

    let probe = format!(
        r#"<iframe width=1300 height=900 src=frame.html onload="
        const page = this.contentDocument, box = it => it.getBoundingClientRect(), all = what => [...page.querySelectorAll(what)];
        document.body.textContent = encodeURIComponent(JSON.stringify({expression}))"></iframe>"#
    );
    let folder = TempDir::new().unwrap();
    let file = |name: &str| folder.path().join(name);
    std::fs::write(file("frame.html"), frame.join("\n")).unwrap();
    std::fs::write(file("probe.html"), probe).unwrap();

    let dom = dom(&format!("file://{}", file("probe.html").display())).await;
    let (_, body) = dom.split_once("<body>").expect(&dom);
    let encoded = body.split('<').next().unwrap();
    let json = percent_encoding::percent_decode_str(encoded).decode_utf8_lossy();
    serde_json::from_str(&json).expect(&dom)
}

//! `exec` and `port-forward` on simulated pods, over each protocol that clients speak.

use std::process::Stdio;

use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;

use super::{READY, container};
use crate::workloads::Up;

impl Up {
    fn streaming(&self, program: &str, over_websockets: bool) -> Command {
        let mut command = Command::new(program);
        command
            .env("KUBECONFIG", &self.kubectl.0)
            .env("HOME", self.kubectl.0.parent().unwrap())
            .env(
                "KUBECTL_REMOTE_COMMAND_WEBSOCKETS",
                over_websockets.to_string(),
            )
            .env(
                "KUBECTL_PORT_FORWARD_WEBSOCKETS",
                over_websockets.to_string(),
            )
            .kill_on_drop(true);
        command
    }

    /// Runs a script in which `api` is the official client's, and returns what it prints.
    async fn python(&self, script: &str) -> String {
        let opening = "from kubernetes import client, config, stream\nconfig.load_kube_config()\napi = client.CoreV1Api()";
        let mut command = self.streaming("python-kubernetes", true);
        let output = command
            .args(["-c", &format!("{opening}\n{script}")])
            .output()
            .await
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }
}

#[tokio::test]
async fn exec_gets_the_answer_of_a_rule() {
    let answers = r#"[{command: "check *", stdout: "out\n", stderr: "err\n", exitCode: 3}, {command: ping, stdout: pong}]"#;
    let up = Up::with_profile(&format!("pods: [{{exec: {answers}}}]")).await;
    up.pod("db", None, container(json!({}))).await;
    up.until("pod/db", READY, "Running/True").await;

    for over_websockets in [true, false] {
        for (arguments, code, stdout, stderr) in [
            ("db -- ping", 0, "pong", ""),
            ("-i db -- check all", 3, "out\n", "err\n"),
            (
                "db -- other",
                1,
                "",
                "under `exec` what this command answers",
            ),
        ] {
            let mut command = up.streaming("kubectl", over_websockets);
            let output = command
                .arg("exec")
                .args(arguments.split(' '))
                .stdin(Stdio::null())
                .output()
                .await
                .unwrap();

            assert_eq!(
                (output.status.code(), &output.stdout[..]),
                (Some(code), stdout.as_bytes()),
                "{output:?}"
            );
            assert!(
                String::from_utf8_lossy(&output.stderr).contains(stderr),
                "{output:?}"
            );
        }
    }

    let script = "print(stream.stream(api.connect_get_namespaced_pod_exec, 'db', 'default', command=['ping'], stdout=True))";
    assert_eq!(up.python(script).await, "pong\n");
    up.until_event("db", "StandInExec", "ping was not run")
        .await;
}

/// Sends back all that it gets, until the test ends.
async fn echo_server() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((connection, _)) = listener.accept().await {
            let (mut input, mut output) = connection.into_split();
            tokio::spawn(async move { tokio::io::copy(&mut input, &mut output).await });
        }
    });
    port
}

async fn echoed(address: &str, sent: &[u8]) -> Vec<u8> {
    let (mut input, mut output) = TcpStream::connect(address).await.unwrap().into_split();
    let send = async {
        output.write_all(sent).await.unwrap();
        output.shutdown().await.unwrap();
    };

    let mut received = Vec::new();
    let (_, read) = tokio::join!(send, input.read_to_end(&mut received));
    read.unwrap();
    received
}

#[tokio::test]
async fn port_forward_to_a_routed_service_reaches_the_local_server() {
    let up = Up::start(&[&format!(
        "--service-route=default/web=127.0.0.1:{}",
        echo_server().await
    )])
    .await;
    up.kubectl
        .run("run web --image=web --port=8080 --expose")
        .await;
    up.kubectl.run("run other --image=web").await;
    up.until("pods", "{..phase}", "Running Running").await;
    up.until(
        "node/node-1",
        "{..annotations.skiff/service-routes}",
        "default/web",
    )
    .await;

    let large: Vec<u8> = (0..1_000_000_u32)
        .map(|number| (number % 251) as u8)
        .collect();
    for over_websockets in [true, false] {
        let mut command = up.streaming("kubectl", over_websockets);
        command.args([
            "port-forward",
            "service/web",
            ":8080",
            "--address=127.0.0.1",
        ]);
        let mut forwarder = command.stdout(Stdio::piped()).spawn().unwrap();

        let mut lines = BufReader::new(forwarder.stdout.take().unwrap()).lines();
        let announcement = lines.next_line().await.unwrap().unwrap();
        let address = announcement.split(' ').nth(2).unwrap();

        let (first, second) = tokio::join!(echoed(address, &large), echoed(address, b"hello"));
        assert!(
            first == large && second == b"hello",
            "{} and {second:?}",
            first.len()
        );
        assert_eq!(echoed(address, b"again").await, b"again");
    }

    let script = "socket = stream.portforward(api.connect_get_namespaced_pod_portforward, 'web', 'default', ports='8080').socket(8080)
socket.sendall(b'hello')
print(socket.recv(5))";
    assert_eq!(up.python(script).await, "b'hello'\n");
    up.until_event("web", "StandInPortForward", "port 8080 to 127.0.0.1")
        .await;

    let complaint = up
        .kubectl
        .try_run("port-forward other :8080 --address=127.0.0.1")
        .await
        .unwrap_err();
    assert!(complaint.contains("--service-route"), "{complaint}");
}

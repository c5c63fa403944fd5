//! Seeded histories: doing a write twice equals doing it once.

use fastrand::Rng;
use skiff_merge::{Force, json_patch, managers_are_valid, merge_patch, strategic_merge_patch};
use skiff_value::{Value, json};

use crate::Stored;

/// Some of four names, in any order.
fn names(random: &mut Rng) -> Vec<&'static str> {
    let mut names = vec!["a", "b", "c", "d"];
    random.shuffle(&mut names);
    names.truncate(random.usize(1..=4));
    names
}

fn random_pod(random: &mut Rng) -> Value {
    let mut pod = json!({"metadata": {}, "spec": {}});
    for name in names(random) {
        let digit = random.digit(2);
        match name {
            "a" => pod["metadata"]["finalizers"] = json!(names(random)),
            "b" => {
                pod["metadata"]["labels"] = names(random)
                    .into_iter()
                    .map(|key| (key, json!(digit)))
                    .collect()
            }
            "c" => pod["spec"]["tolerations"] = json!([{"key": digit}]),
            _ => {
                let env = |name| json!({"name": name, "value": digit});
                let container = |name| json!({"name": name, "env": names(random).into_iter().map(env).collect::<Value>()});
                pod["spec"]["containers"] = ["x", "y"]
                    .into_iter()
                    .skip(usize::from(digit == '0'))
                    .map(container)
                    .collect();
            }
        }
    }
    pod
}

#[test]
fn applying_twice_equals_applying_once() {
    for seed in 0..40 {
        let mut random = Rng::with_seed(seed);
        let mut pod = Stored::new("v1", "Pod");
        for _ in 0..12 {
            let manager = names(&mut random)[0];
            let body = random_pod(&mut random);
            if random.u8(..4) == 0 {
                pod.patch(manager, body);
                continue;
            }
            pod.try_apply(manager, &body, Force::Yes).unwrap();
            let once = pod.object.clone();
            pod.apply(manager, body);
            assert_eq!(pod.object, once, "seed {seed}");
            assert!(managers_are_valid(&once), "seed {seed}");
        }
    }
}

#[test]
fn appliers_that_all_let_go_leave_nothing_behind() {
    for seed in 0..40 {
        let mut random = Rng::with_seed(seed);
        let mut pod = Stored::new("v1", "Pod");
        let mut bare = Stored::new("v1", "Pod");
        bare.apply("a", json!({}));
        for _ in 0..8 {
            pod.try_apply(names(&mut random)[0], &random_pod(&mut random), Force::Yes)
                .unwrap();
        }
        ["a", "b", "c", "d"]
            .into_iter()
            .for_each(|manager| pod.apply(manager, json!({})));
        assert_eq!(pod.object, bare.object, "seed {seed}");
    }
}

#[test]
fn patching_twice_equals_patching_once() {
    let patchers: [fn(&mut Value, &Value); 3] = [
        merge_patch,
        |pod, patch| {
            strategic_merge_patch(pod, patch.clone(), Stored::new("v1", "Pod").ty).unwrap()
        },
        |pod, patch| {
            let operations = json!([{"op": "add", "path": "/spec/containers", "value": patch["spec"]["containers"]}]);
            json_patch(pod, operations.to_string().as_bytes()).unwrap();
        },
    ];
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let pod = random_pod(&mut random);
        let patch = random_pod(&mut random);
        for patcher in patchers {
            let mut once = pod.clone();
            patcher(&mut once, &patch);
            let mut twice = once.clone();
            patcher(&mut twice, &patch);
            assert_eq!(twice, once, "seed {seed}");
        }
    }
}

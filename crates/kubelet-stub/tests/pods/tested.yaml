# The objects of scripts/test-cri, whose cases are in scripts/lib/cri-test.sh.
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {colour: blue}}
- {apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {password: swordfish}}
- apiVersion: v1
  kind: Service
  metadata: {name: web}
  spec:
    selector: {app: web}
    ports: [{name: http, port: 80, targetPort: http}]
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingWebhookConfiguration
  metadata: {name: web}
  webhooks:
  - name: web.skiff.test
    clientConfig: {service: {namespace: default, name: web, port: 80}}
    rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]
    matchConditions: [{name: hooked, expression: "object.metadata.name == 'hooked'"}]
    admissionReviewVersions: [v1]
    sideEffects: None
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web}
  spec:
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec:
        terminationGracePeriodSeconds: 1
        containers:
        - name: main
          image: &box skiff.test/box:1
          command: [sh, -c, echo hello >index.html; exec httpd -f -p 8080]
          workingDir: /tmp
          ports: [{name: http, containerPort: 8080, hostPort: 18080}]
          readinessProbe: {httpGet: {port: http}, periodSeconds: 1}

- &pod
  apiVersion: v1
  kind: Pod
  metadata: {name: tools}
  spec:
    terminationGracePeriodSeconds: 1
    hostAliases: [{ip: 192.0.2.7, hostnames: [alias.test]}]
    volumes:
    - &scratch {name: scratch, emptyDir: {}}
    - &host {name: host, hostPath: {path: /var/lib/shared, type: DirectoryOrCreate}}
    - {name: config, configMap: {name: settings}}
    - {name: secret, secret: {secretName: keys}}
    - {name: about, downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}}
    initContainers:
    - name: first
      image: *box
      command: [sh, -c, echo from-init >/scratch/note]
      volumeMounts: [&in-scratch {name: scratch, mountPath: /scratch}]
    containers:
    - name: main
      image: *box
      command: [sh, -c, 'echo "$@"; exec sleep 86400', sh]
      args: [argument, $(COLOUR)]
      resources: {limits: {memory: 64Mi}}
      env:
      - {name: COLOUR, valueFrom: {configMapKeyRef: {name: settings, key: colour}}}
      - {name: PASSWORD, valueFrom: {secretKeyRef: {name: keys, key: password}}}
      - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
      - {name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
      - {name: BOTH, value: $(COLOUR)-$(POD)}
      volumeMounts:
      - *in-scratch
      - {name: host, mountPath: /host, subPath: .}
      - {name: config, mountPath: /config}
      - {name: config, mountPath: /one-file, subPath: colour}
      - {name: secret, mountPath: /config/secret}
      - {name: about, mountPath: /about}
- <<: *pod
  metadata: {name: mounter, labels: {uses: users-files}}
  spec:
    terminationGracePeriodSeconds: 0
    volumes: [*scratch, {name: users, hostPath: {path: /var/lib/users}}]
    containers:
    - name: main
      image: *box
      command: [sh, -c, mkdir /scratch/mounted && mount --bind /folder /scratch/mounted && exec sleep 86400]
      securityContext: {privileged: true}
      readinessProbe: {exec: {command: [cat, /scratch/mounted/file]}, periodSeconds: 1}
      volumeMounts:
      - {name: users, mountPath: /folder, subPath: folder}
      - {<<: *in-scratch, mountPropagation: Bidirectional}
    - {name: reader, image: *box, volumeMounts: [{<<: *in-scratch, mountPropagation: HostToContainer}]}
- <<: *pod
  metadata: {name: escaping}
  spec:
    volumes: [*scratch]
    initContainers: [{name: first, image: *box, command: [ln, -s, /var/lib, /scratch/link], volumeMounts: [*in-scratch]}]
    containers: [{name: main, image: *box, volumeMounts: [{<<: *in-scratch, subPath: link}]}]
- <<: *pod
  metadata: {name: listener}
  spec:
    restartPolicy: Never
    containers: [{name: main, image: *box, stdin: true, stdinOnce: true, command: [sh, -c, read line; echo heard $line]}]
- <<: *pod
  metadata: {name: chatty}
  spec:
    restartPolicy: Never
    containers:
    - name: main
      image: *box
      command:
      - sh
      - -c
      - |
        echo waiting; until [ -e /tmp/go ]; do sleep 0.2; done
        seq 4000; sleep 3; seq 4001 8000; sleep 3; seq 8001 9000

- <<: *pod
  metadata: {name: confined}
  spec:
    terminationGracePeriodSeconds: 1
    volumes: [{name: scratch, emptyDir: {medium: Memory, sizeLimit: 1Mi}}]
    securityContext:
      runAsNonRoot: true
      runAsUser: 1000
      runAsGroup: 2000
      fsGroup: 3000
      supplementalGroups: [4000]
      seccompProfile: {type: RuntimeDefault}
      sysctls: [{name: net.ipv4.ip_unprivileged_port_start, value: "80"}]
    containers:
    - name: main
      image: *box
      volumeMounts: [*in-scratch]
      resources: {limits: {cpu: 500m, memory: 64Mi}, requests: {cpu: 10m}}
      securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
- <<: *pod
  metadata: {name: root}
  spec:
    containers: [{name: main, image: *box, securityContext: {runAsNonRoot: true}}]
- <<: *pod
  metadata: {name: mapped}
  spec:
    hostUsers: false
    containers: [{name: main, image: *box}]
- <<: *pod
  metadata: {name: hungry}
  spec:
    restartPolicy: Never
    containers:
    - name: main
      image: *box
      # The runtime listens for the kill only once the container has started.
      command: [sh, -c, sleep 3; exec dd if=/dev/zero of=/dev/null bs=100M count=1]
      resources: {limits: {memory: 32Mi}}

- <<: *pod
  metadata: {name: probed}
  spec:
    terminationGracePeriodSeconds: 1
    containers:
    - name: main
      image: *box
      command: [sh, -c, echo first run; touch /tmp/ready /tmp/alive; exec httpd -f -p 8080 -h /tmp]
      startupProbe: {tcpSocket: {port: 8080}, periodSeconds: 1, failureThreshold: 60}
      readinessProbe: {httpGet: {port: 8080, path: /ready}, periodSeconds: 1, timeoutSeconds: 10}
      livenessProbe: {exec: {command: [cat, /tmp/alive]}, periodSeconds: 2, timeoutSeconds: 20, failureThreshold: 1}
    - name: grpc
      image: *box
      command: [etcd, --data-dir=/tmp/etcd, "--listen-client-urls=http://0.0.0.0:2379", "--advertise-client-urls=http://localhost:2379"]
      readinessProbe: {grpc: {port: 2379}, periodSeconds: 1, timeoutSeconds: 10}
- <<: *pod
  metadata: {name: deaf}
  spec:
    terminationGracePeriodSeconds: 1
    containers:
    - {name: tcp, image: *box, readinessProbe: {tcpSocket: {port: 1}}}
    - {name: grpc, image: *box, startupProbe: {grpc: {port: 1}, failureThreshold: 60}}

- <<: *pod
  metadata: {name: failing}
  spec:
    restartPolicy: Never
    containers: [{name: main, image: *box, command: [sh, -c, printf 'last words' >/dev/termination-log; exit 7]}]
- <<: *pod
  metadata: {name: retried}
  spec:
    restartPolicy: OnFailure
    volumes: [*scratch]
    containers: [{name: main, image: *box, command: [sh, -c, '! mkdir /scratch/once'], volumeMounts: [*in-scratch]}]
- <<: *pod
  metadata: {name: misspelt}
  spec:
    containers: [{name: main, image: *box, command: [slep]}]
- <<: *pod
  metadata: {name: leaving}
  spec:
    # It outlives the signal, so only the end of this ends it.
    terminationGracePeriodSeconds: 8
    volumes: [*host]
    containers:
    - name: main
      image: *box
      command: [sh, -c, "trap 'echo TERM >>/host/leaving' TERM; while true; do sleep 0.2; done"]
      volumeMounts: [{name: host, mountPath: /host}]
      lifecycle:
        postStart: {exec: {command: [sh, -c, echo postStart >>/host/leaving]}}
        preStop: {exec: {command: [sh, -c, echo preStop >>/host/leaving]}}

- <<: *pod
  metadata: {name: absent}
  spec:
    containers: [{name: main, image: "skiff.test/absent:1", imagePullPolicy: Never}]
- <<: *pod
  metadata: {name: member}
  spec:
    restartPolicy: Never
    imagePullSecrets: [{name: login}]
    containers: [{name: main, image: "127.0.0.1:5000/private:1.json"}]

apiVersion: apps/v1
kind: Deployment
metadata: {name: recreated, annotations: {example.com/owner: a}}
spec:
  replicas: 0
  strategy: {type: Recreate}
  selector: {matchExpressions: [{key: app, operator: Exists}, {key: tier, operator: NotIn, values: [db]}]}
  template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: manual}
spec:
  updateStrategy: {type: OnDelete}
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}, annotations: {example.com/a: b}}
    spec:
      hostname: a
      subdomain: b
      containers: [{name: a, image: a, volumeDevices: [{name: disk, devicePath: /dev/a}]}]
      volumes: [{name: scratch, emptyDir: {medium: Memory}}, {name: disk, emptyDir: {medium: Memory}}]
  volumeClaimTemplates:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: disk, labels: {a: b}}
    spec: {accessModes: [ReadWriteOnce], volumeMode: Block, resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: rolling}
spec:
  updateStrategy: {rollingUpdate: {partition: 2}}
  selector: {matchLabels: {app: a}}
  template: {metadata: {labels: {app: a}}, spec: {restartPolicy: Always, containers: [{name: a, image: a}]}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: surging}
spec:
  updateStrategy: {rollingUpdate: {maxSurge: 20%, maxUnavailable: 0%}}
  selector: {matchExpressions: [{key: app, operator: In, values: [a]}]}
  template: {metadata: {labels: {app: a}}, spec: {restartPolicy: Always, containers: [{name: a, image: a}]}}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: derived}
spec:
  template: {metadata: {labels: {app: a}}, spec: {restartPolicy: Always, containers: [{name: a, image: a}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: manual, labels: {team: a}}
spec:
  parallelism: 3
  manualSelector: true
  managedBy: example.com/queue
  podReplacementPolicy: TerminatingOrFailed
  selector: {matchLabels: {app: a}}
  template: {metadata: {labels: {app: a}}, spec: {restartPolicy: OnFailure, containers: [{name: a, image: a}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: queued}
spec:
  suspend: true
  template:
    metadata: {labels: {app: a}, annotations: {example.com/a: b}}
    spec:
      restartPolicy: Never
      schedulingGates: [{name: example.com/quota}]
      tolerations: [{key: a, operator: Exists}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}
      containers: [{name: a, image: a}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: indexed}
spec:
  schedule: "@every 90m"
  jobTemplate:
    spec:
      completionMode: Indexed
      completions: 200000
      parallelism: 5
      backoffLimitPerIndex: 1
      maxFailedIndexes: 10
      manualSelector: false
      successPolicy: {rules: [{succeededCount: 3}, {succeededIndexes: "1,3-5"}]}
      podFailurePolicy:
        rules:
        - {action: Count, onPodConditions: [{type: ConfigIssue}]}
        - {action: FailJob, onExitCodes: {operator: NotIn, values: [0, 1]}}
      template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: few, finalizers: [example.com/a]}
spec: {maxUnavailable: 1, selector: {matchExpressions: [{key: app, operator: In, values: [a]}]}}

# only: GenericWorkload
apiVersion: scheduling.k8s.io/v1beta1
kind: Workload
metadata: {name: training-v1beta1}
spec:
  controllerRef: {apiGroup: batch, kind: Job, name: a}
  podGroupTemplates:
  - {name: workers, schedulingPolicy: {gang: {minCount: 2}}, disruptionMode: {all: {}}, priority: 1, resourceClaims: [{name: a, resourceClaimName: b}]}
  - {name: driver, schedulingPolicy: {basic: {}}, priority: 1}
---
# only: GenericWorkload
apiVersion: scheduling.k8s.io/v1alpha3
kind: Workload
metadata: {name: training-v1alpha3}
spec:
  controllerRef: {apiGroup: batch, kind: Job, name: a}
  podGroupTemplates:
  - {name: workers, schedulingPolicy: {gang: {minCount: 2}}, disruptionMode: {all: {}}, priority: 1, resourceClaims: [{name: a, resourceClaimName: b}]}
  - {name: driver, schedulingPolicy: {basic: {}}, priority: 1}
---
# only: GenericWorkload
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata: {name: workers-v1beta1}
spec:
  workloadRef: {workloadName: a, templateName: b}
  schedulingPolicy: {gang: {minCount: 2}}
  resourceClaims: [{name: a, resourceClaimTemplateName: b}]
status: {conditions: [{type: A, status: "True", reason: B, lastTransitionTime: "2020-01-01T00:00:00Z"}], resourceClaimStatuses: [{name: a, resourceClaimName: c}]}
---
# only: GenericWorkload
apiVersion: scheduling.k8s.io/v1alpha3
kind: PodGroup
metadata: {name: workers-v1alpha3}
spec:
  workloadRef: {workloadName: a, templateName: b}
  schedulingPolicy: {gang: {minCount: 2}}
  resourceClaims: [{name: a, resourceClaimTemplateName: b}]
status: {conditions: [{type: A, status: "True", reason: B, lastTransitionTime: "2020-01-01T00:00:00Z"}], resourceClaimStatuses: [{name: a, resourceClaimName: c}]}

apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: sources}
spec:
  scaleTargetRef: {apiVersion: v1, kind: ReplicationController, name: a}
  maxReplicas: 4
  metrics:
  - type: Object
    object:
      describedObject: {apiVersion: v1, kind: Service, name: a}
      metric: {name: hits, selector: {matchLabels: {a: b}}}
      target: {type: Value, value: 2k, averageValue: "5"}
  - {type: ContainerResource, containerResource: {name: memory, container: a, target: {type: AverageValue, averageValue: 1Gi}}}
  - {type: External, external: {metric: {name: backlog}, target: {type: AverageValue, averageValue: "3"}}}
  behavior:
    scaleUp: {selectPolicy: Disabled, stabilizationWindowSeconds: 30}
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: plain}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}, minReplicas: 2, maxReplicas: 4, targetCPUUtilizationPercentage: 50}
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata:
  name: annotated
  annotations:
    autoscaling.alpha.kubernetes.io/metrics: '[{"type":"Pods","pods":{"metricName":"a","targetAverageValue":"2"}}]'
    autoscaling.alpha.kubernetes.io/behavior: '{"ScaleDown":{"Policies":[{"Type":"Pods","Value":1,"PeriodSeconds":60}]}}'
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}, maxReplicas: 4}
---
# only: since=1.34 HPAScaleToZero
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: to-zero}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: app}
  minReplicas: 0
  maxReplicas: 2
  behavior: {scaleUp: {tolerance: 50m}}
  metrics: [{type: External, external: {metric: {name: queue}, target: {type: Value, value: "1"}}}]

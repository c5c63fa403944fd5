# only: since=1.34
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: extended-v1}
spec: {extendedResourceName: example.com/gpu, selectors: [{cel: {expression: device.driver == "a"}}]}
---
# only: since=1.34
apiVersion: resource.k8s.io/v1beta2
kind: DeviceClass
metadata: {name: extended-v1beta2}
spec: {extendedResourceName: example.com/gpu, selectors: [{cel: {expression: device.driver == "a"}}]}
---
# only: since=1.34
apiVersion: resource.k8s.io/v1beta1
kind: DeviceClass
metadata: {name: extended-v1beta1}
spec: {extendedResourceName: example.com/gpu, selectors: [{cel: {expression: device.driver == "a"}}]}
---
# only: DRAConsumableCapacity
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: shared-v1}
spec: {devices: {requests: [{name: a, exactly: {deviceClassName: a, capacity: {requests: {memory: 1Gi}}, tolerations: [{key: a, value: b, effect: NoExecute, tolerationSeconds: 5}]}}, {name: b, firstAvailable: [{name: c, deviceClassName: a, capacity: {requests: {memory: 1Gi}}, tolerations: [{key: a, value: b, effect: NoExecute, tolerationSeconds: 5}]}]}], constraints: [{requests: [a], distinctAttribute: example.com/port}]}}
status:
  allocation:
    allocationTimestamp: "2020-01-01T00:00:00Z"
    devices:
      results:
      - {request: a, driver: example.com, pool: a, device: a, shareID: 00000000-0000-4000-8000-000000000000, consumedCapacity: {memory: 1Gi},
         bindingConditions: [Ready], bindingFailureConditions: [Failed], tolerations: [{operator: Exists}]}
  reservedFor: [{resource: pods, name: a, uid: b}]
  devices: [{driver: example.com, pool: a, device: a, shareID: 00000000-0000-4000-8000-000000000000, conditions: [{type: A, status: "True", reason: B, lastTransitionTime: "2020-01-01T00:00:00Z"}]}]
---
# only: DRAConsumableCapacity
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: shared-v1}
spec:
  spec: {devices: {requests: [{name: a, exactly: {deviceClassName: a, capacity: {requests: {memory: 1Gi}}, tolerations: [{key: a, value: b, effect: NoExecute, tolerationSeconds: 5}]}}, {name: b, firstAvailable: [{name: c, deviceClassName: a, capacity: {requests: {memory: 1Gi}}, tolerations: [{key: a, value: b, effect: NoExecute, tolerationSeconds: 5}]}]}], constraints: [{requests: [a], distinctAttribute: example.com/port}]}}
---
# only: since=1.34
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: shared-v1}
spec:
  driver: example.com
  pool: {name: a, resourceSliceCount: 1}
  nodeName: a
  devices:
  - name: a
    attributes: {model: {string: a}, driverVersion: {version: 1.2.3}}
    taints: [{key: a, value: b, effect: NoSchedule, timeAdded: "2020-01-01T00:00:00Z"}]
    bindsToNode: true
    bindingConditions: [Ready]
    bindingFailureConditions: [Failed]
    allowMultipleAllocations: true
    capacity:
      memory: {value: 8Gi, requestPolicy: {default: 2Gi, validRange: {min: 1Gi, max: 4Gi, step: 1Gi}}}
      lanes: {value: "4", requestPolicy: {default: "1", validValues: ["1", "2"]}}
---
# only: DRAConsumableCapacity
apiVersion: resource.k8s.io/v1beta2
kind: ResourceClaim
metadata: {name: shared-v1beta2}
spec: {devices: {requests: [{name: a, exactly: {deviceClassName: a, capacity: {requests: {memory: 1Gi}}, tolerations: [{key: a, value: b, effect: NoExecute, tolerationSeconds: 5}]}}, {name: b, firstAvailable: [{name: c, deviceClassName: a, capacity: {requests: {memory: 1Gi}}, tolerations: [{key: a, value: b, effect: NoExecute, tolerationSeconds: 5}]}]}], constraints: [{requests: [a], distinctAttribute: example.com/port}]}}
---
# only: DRAConsumableCapacity
apiVersion: resource.k8s.io/v1beta2
kind: ResourceClaimTemplate
metadata: {name: shared-v1beta2}
spec:
  spec: {devices: {requests: [{name: a, exactly: {deviceClassName: a, capacity: {requests: {memory: 1Gi}}, tolerations: [{key: a, value: b, effect: NoExecute, tolerationSeconds: 5}]}}, {name: b, firstAvailable: [{name: c, deviceClassName: a, capacity: {requests: {memory: 1Gi}}, tolerations: [{key: a, value: b, effect: NoExecute, tolerationSeconds: 5}]}]}], constraints: [{requests: [a], distinctAttribute: example.com/port}]}}
---
# only: since=1.34
apiVersion: resource.k8s.io/v1beta2
kind: ResourceSlice
metadata: {name: shared-v1beta2}
spec:
  driver: example.com
  pool: {name: a, resourceSliceCount: 1}
  nodeName: a
  devices:
  - name: a
    attributes: {model: {string: a}, driverVersion: {version: 1.2.3}}
    taints: [{key: a, value: b, effect: NoSchedule, timeAdded: "2020-01-01T00:00:00Z"}]
    bindsToNode: true
    bindingConditions: [Ready]
    bindingFailureConditions: [Failed]
    allowMultipleAllocations: true
    capacity:
      memory: {value: 8Gi, requestPolicy: {default: 2Gi, validRange: {min: 1Gi, max: 4Gi, step: 1Gi}}}
      lanes: {value: "4", requestPolicy: {default: "1", validValues: ["1", "2"]}}
---
# only: DRAConsumableCapacity
apiVersion: resource.k8s.io/v1beta1
kind: ResourceClaim
metadata: {name: shared-v1beta1}
spec: {devices: {requests: [{name: a, deviceClassName: a, capacity: {requests: {memory: 1Gi}}, tolerations: [{key: a, value: b, effect: NoExecute, tolerationSeconds: 5}]}, {name: b, firstAvailable: [{name: c, deviceClassName: a, capacity: {requests: {memory: 1Gi}}, tolerations: [{key: a, value: b, effect: NoExecute, tolerationSeconds: 5}]}]}], constraints: [{requests: [a], distinctAttribute: example.com/port}]}}
status:
  allocation:
    allocationTimestamp: "2020-01-01T00:00:00Z"
    devices:
      results:
      - {request: a, driver: example.com, pool: a, device: a, shareID: 00000000-0000-4000-8000-000000000000, consumedCapacity: {memory: 1Gi},
         bindingConditions: [Ready], bindingFailureConditions: [Failed], tolerations: [{operator: Exists}]}
  reservedFor: [{resource: pods, name: a, uid: b}]
  devices: [{driver: example.com, pool: a, device: a, shareID: 00000000-0000-4000-8000-000000000000, conditions: [{type: A, status: "True", reason: B, lastTransitionTime: "2020-01-01T00:00:00Z"}]}]
---
# only: DRAConsumableCapacity
apiVersion: resource.k8s.io/v1beta1
kind: ResourceClaimTemplate
metadata: {name: shared-v1beta1}
spec:
  spec: {devices: {requests: [{name: a, deviceClassName: a, capacity: {requests: {memory: 1Gi}}, tolerations: [{key: a, value: b, effect: NoExecute, tolerationSeconds: 5}]}, {name: b, firstAvailable: [{name: c, deviceClassName: a, capacity: {requests: {memory: 1Gi}}, tolerations: [{key: a, value: b, effect: NoExecute, tolerationSeconds: 5}]}]}], constraints: [{requests: [a], distinctAttribute: example.com/port}]}}
---
# only: since=1.34
apiVersion: resource.k8s.io/v1beta1
kind: ResourceSlice
metadata: {name: shared-v1beta1}
spec:
  driver: example.com
  pool: {name: a, resourceSliceCount: 1}
  nodeName: a
  devices:
  - name: a
    basic:
      attributes: {model: {string: a}, driverVersion: {version: 1.2.3}}
      taints: [{key: a, value: b, effect: NoSchedule, timeAdded: "2020-01-01T00:00:00Z"}]
      bindsToNode: true
      bindingConditions: [Ready]
      bindingFailureConditions: [Failed]
      allowMultipleAllocations: true
      capacity:
        memory: {value: 8Gi, requestPolicy: {default: 2Gi, validRange: {min: 1Gi, max: 4Gi, step: 1Gi}}}
        lanes: {value: "4", requestPolicy: {default: "1", validValues: ["1", "2"]}}
---
# only: until=1.34 DRAPartitionableDevices
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: partitions-v1}
spec:
  driver: example.com
  pool: {name: a, resourceSliceCount: 2}
  perDeviceNodeSelection: true
  sharedCounters: [{name: gpu, counters: {memory: {value: 8Gi}}}]
  devices: [{name: a, nodeName: a, consumesCounters: [{counterSet: gpu, counters: {memory: {value: 1Gi}}}]}]
---
# only: since=1.35 DRAPartitionableDevices
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: partitions-v1}
spec:
  driver: example.com
  pool: {name: a, resourceSliceCount: 2}
  perDeviceNodeSelection: true
  devices: [{name: a, nodeName: a, consumesCounters: [{counterSet: gpu, counters: {memory: {value: 1Gi}}}]}]
---
# only: until=1.34 DRAPartitionableDevices
apiVersion: resource.k8s.io/v1beta1
kind: ResourceSlice
metadata: {name: partitions-v1beta1}
spec:
  driver: example.com
  pool: {name: a, resourceSliceCount: 2}
  perDeviceNodeSelection: true
  sharedCounters: [{name: gpu, counters: {memory: {value: 8Gi}}}]
  devices: [{name: a, basic: {nodeName: a, consumesCounters: [{counterSet: gpu, counters: {memory: {value: 1Gi}}}]}}]
---
# only: since=1.35 DRAPartitionableDevices
apiVersion: resource.k8s.io/v1beta1
kind: ResourceSlice
metadata: {name: partitions-v1beta1}
spec:
  driver: example.com
  pool: {name: a, resourceSliceCount: 2}
  perDeviceNodeSelection: true
  devices: [{name: a, basic: {nodeName: a, consumesCounters: [{counterSet: gpu, counters: {memory: {value: 1Gi}}}]}}]
---
# only: DRAPartitionableDevices
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: counters}
spec:
  driver: example.com
  pool: {name: a, resourceSliceCount: 2}
  perDeviceNodeSelection: true
  sharedCounters: [{name: gpu, counters: {memory: {value: 8Gi}}}]
---
# only: since=1.34
apiVersion: resource.k8s.io/v1
kind: DeviceTaintRule
metadata: {name: broken-v1}
spec:
  deviceSelector: {driver: example.com, pool: a, device: b}
  taint: {key: example.com/broken, value: a, effect: NoExecute, timeAdded: "2020-01-01T00:00:00Z"}
status: {conditions: [{type: A, status: "True", reason: B, lastTransitionTime: "2020-01-01T00:00:00Z"}]}
---
# only: since=1.34
apiVersion: resource.k8s.io/v1beta2
kind: DeviceTaintRule
metadata: {name: broken-v1beta2}
spec:
  deviceSelector: {driver: example.com, pool: a, device: b}
  taint: {key: example.com/broken, value: a, effect: NoExecute, timeAdded: "2020-01-01T00:00:00Z"}
status: {conditions: [{type: A, status: "True", reason: B, lastTransitionTime: "2020-01-01T00:00:00Z"}]}
---
# only: since=1.34
apiVersion: resource.k8s.io/v1alpha3
kind: DeviceTaintRule
metadata: {name: broken-v1alpha3}
spec:
  deviceSelector: {driver: example.com, pool: a, device: b}
  taint: {key: example.com/broken, value: a, effect: NoExecute, timeAdded: "2020-01-01T00:00:00Z"}
status: {conditions: [{type: A, status: "True", reason: B, lastTransitionTime: "2020-01-01T00:00:00Z"}]}

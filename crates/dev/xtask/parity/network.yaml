# only: PreferSameTrafficDistribution
apiVersion: v1
kind: Service
metadata:
  name: balanced
  generateName: balanced-
  finalizers: [example.com/keep]
  annotations: {service.kubernetes.io/topology-mode: auto, service.kubernetes.io/topology-aware-hints: auto}
spec:
  type: LoadBalancer
  selector: {app: web}
  ports:
  - {name: tcp, port: 53, protocol: TCP, targetPort: dns, nodePort: 30021, appProtocol: example.com/dns}
  - {name: udp, port: 53, protocol: UDP, targetPort: 5353, nodePort: 30021}
  externalTrafficPolicy: Local
  healthCheckNodePort: 30022
  internalTrafficPolicy: Local
  allocateLoadBalancerNodePorts: true
  loadBalancerClass: example.com/balancer
  loadBalancerIP: 192.0.2.7
  loadBalancerSourceRanges: [192.0.2.0/24]
  ipFamilyPolicy: PreferDualStack
  ipFamilies: [IPv4]
  trafficDistribution: PreferSameNode
---
apiVersion: v1
kind: Service
metadata: {name: direct, annotations: {service.beta.kubernetes.io/load-balancer-source-ranges: "192.0.2.0/24, 10.0.0.0/8"}}
spec: {type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{name: a, port: 80}, {name: b, port: 81, nodePort: 30023}]}
---
apiVersion: v1
kind: Service
metadata: {name: detached}
spec: {clusterIP: None, clusterIPs: [None], ipFamilyPolicy: RequireDualStack, ipFamilies: [IPv6, IPv4], publishNotReadyAddresses: true}
---
apiVersion: v1
kind: Service
metadata: {name: headless}
spec: {type: ClusterIP, clusterIP: None, selector: {app: db}, ipFamilyPolicy: SingleStack, ipFamilies: [IPv4]}
---
apiVersion: v1
kind: Service
metadata: {name: sticky}
spec:
  type: ClusterIP
  ports: [{port: 80, protocol: SCTP}]
  externalIPs: [192.0.2.8]
  externalTrafficPolicy: Local
  sessionAffinity: ClientIP
  sessionAffinityConfig: {clientIP: {timeoutSeconds: 60}}
---
apiVersion: v1
kind: Service
metadata: {name: alias}
spec: {type: ExternalName, externalName: db.example.com., ports: [{port: 5432}]}
---
apiVersion: v1
kind: Endpoints
metadata: {name: mixed, generateName: mixed-, finalizers: [example.com/keep]}
subsets:
- addresses: [{ip: "2001:db8::2", hostname: b, nodeName: worker, targetRef: {kind: Pod, name: b}}, {ip: 192.0.2.1}]
  ports: [{name: z, port: 81, protocol: UDP, appProtocol: dns}, {name: a, port: 80}]
- notReadyAddresses: [{ip: 192.0.2.3}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: six, generateName: six-, finalizers: [example.com/keep], labels: {kubernetes.io/service-name: web}}
addressType: IPv6
endpoints:
- addresses: ["2001:db8::a"]
  conditions: {ready: true, terminating: false}
  hostname: a
  nodeName: worker
  zone: east
  hints: {forZones: [{name: east}], forNodes: [{name: worker}]}
ports: [{name: a, port: 80, protocol: UDP, appProtocol: kubernetes.io/h2c}, {name: b}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: named}
addressType: FQDN
endpoints: [{addresses: [db.example.com]}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop, generateName: shop-, finalizers: [example.com/keep], annotations: {kubernetes.io/ingress.class: edge}}
spec:
  ingressClassName: edge
  defaultBackend: {resource: {apiGroup: example.com, kind: Bucket, name: static}}
  tls: [{hosts: ["*.example.com", example.com], secretName: shop}]
  rules:
  - host: "*.example.com"
    http:
      paths:
      - {path: /a, pathType: Exact, backend: {service: {name: a, port: {name: http}}}}
      - {path: /b.*, pathType: ImplementationSpecific, backend: {service: {name: b, port: {number: 80}}}}
  - {host: a.example.com}
  - {host: b.example.com}
  - {}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: local, generateName: local-, finalizers: [example.com/keep]}
spec: {controller: example.com/edge, parameters: {apiGroup: example.com, kind: Settings, name: a, scope: Namespace, namespace: edge}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: both-ways, generateName: both-, finalizers: [example.com/keep]}
spec:
  podSelector: {matchExpressions: [{key: app, operator: NotIn, values: [db]}]}
  policyTypes: [Ingress, Egress]
  ingress: [{ports: [{port: http, protocol: UDP}, {protocol: SCTP}], from: [{podSelector: {}, namespaceSelector: {matchLabels: {a: b}}}]}]
  egress: [{ports: [{port: 80, endPort: 90}], to: [{ipBlock: {cidr: "2001:db8::/32", except: ["2001:db8:1::/48"]}}]}]
---
apiVersion: networking.k8s.io/v1
kind: IPAddress
metadata: {name: "2001:db8::a", finalizers: [example.com/keep]}
spec: {parentRef: {group: example.com, resource: gateways, namespace: edge, name: main}}
---
apiVersion: networking.k8s.io/v1
kind: ServiceCIDR
metadata: {name: dual, generateName: dual-, finalizers: [example.com/keep]}
spec: {cidrs: [127.96.8.0/24, "fd00:8::/112"]}
---
# only: since=1.34
apiVersion: networking.k8s.io/v1beta1
kind: IPAddress
metadata: {name: "2001:db8::b"}
spec: {parentRef: {resource: services, namespace: edge, name: main}}
---
# only: since=1.34
apiVersion: networking.k8s.io/v1beta1
kind: ServiceCIDR
metadata: {name: older, finalizers: [example.com/keep]}
spec: {cidrs: [127.96.9.0/24]}

# Scrapes every copy of each component. The jobs have the names that Kubernetes dashboards expect.
global:
  scrape_interval: 5s
  scrape_timeout: 4s

scrape_configs:
- job_name: apiserver
  scheme: https
  tls_config: {server_name: apiserver, ca_file: /pki/ca.crt, cert_file: /pki/client.crt, key_file: /pki/client.key}
  dns_sd_configs: [{names: [apiserver], type: A, port: 6443, refresh_interval: 5s}]
- job_name: kube-controller-manager
  scheme: https
  tls_config: {server_name: controller, ca_file: /pki/ca.crt, cert_file: /pki/client.crt, key_file: /pki/client.key}
  dns_sd_configs: [{names: [controller], type: A, port: 10257, refresh_interval: 5s}]
- job_name: kube-scheduler
  scheme: https
  tls_config: {server_name: scheduler, ca_file: /pki/ca.crt, cert_file: /pki/client.crt, key_file: /pki/client.key}
  dns_sd_configs: [{names: [scheduler], type: A, port: 10259, refresh_interval: 5s}]
- job_name: kubelet
  scheme: https
  tls_config: {server_name: kubelet, ca_file: /pki/ca.crt, cert_file: /pki/client.crt, key_file: /pki/client.key}
  dns_sd_configs: [{names: [kubelet], type: A, port: 10250, refresh_interval: 5s}]

# Workers may reach the bus, and pods labelled `retinue-client: "true"`, in any namespace, the API.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: orchestrator
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: retinue, app.kubernetes.io/component: orchestrator}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: retinue, app.kubernetes.io/component: worker}
      ports: [{port: 7411}]
    - from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: {retinue-client: "true"}
      ports: [{port: 7410}]
---
# Nothing reaches a worker. It reaches the bus, DNS and the public web, and so no MCP server or model in the cluster.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: worker
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: retinue, app.kubernetes.io/component: worker}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: retinue, app.kubernetes.io/component: orchestrator}
      ports: [{port: 7411}]
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports: [{port: 443}, {port: 80}]

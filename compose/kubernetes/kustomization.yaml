# See docs/clusters.md. It holds no secret: the pods wait until the Secrets `retinue-join` and `retinue-env` exist.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: retinue

resources:
  - namespace.yaml
  - volumes.yaml
  - orchestrator.yaml
  - workers.yaml
  - network.yaml

configMapGenerator:
  - name: config
    files: [config.yaml]

# Build it with compose/Dockerfile, push it, and name it here.
images:
  - {name: retinue, newName: retinue, newTag: local}

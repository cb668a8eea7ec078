# SQLite needs a disk of its own here, not a network file system.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: journal
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
# Every pod mounts it, so its storage class has to be a shared one. On a single node, ReadWriteOnce does as well.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: workspace
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 20Gi}

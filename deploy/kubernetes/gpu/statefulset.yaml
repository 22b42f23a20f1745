# What a GPU adds to the base. The nodes need NVIDIA's device plugin.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ct2serve
spec:
  serviceName: ct2serve-pods
  selector:
    matchLabels:
      app.kubernetes.io/name: ct2serve
  template:
    spec:
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
      containers:
        - name: ct2serve
          resources:
            requests: { memory: 12Gi }
            limits: { memory: 12Gi, nvidia.com/gpu: "1" }

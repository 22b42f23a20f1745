# Every pod.
apiVersion: v1
kind: Service
metadata:
  name: ct2serve
spec:
  selector:
    app.kubernetes.io/name: ct2serve
  ports:
    - { name: http, port: 8080, targetPort: http }
---
# The first pod alone. With several replicas, send it whatever one request stores for the next:
# jobs, DeepL's routes and LibreTranslate's files.
apiVersion: v1
kind: Service
metadata:
  name: ct2serve-stored
spec:
  selector:
    statefulset.kubernetes.io/pod-name: ct2serve-0
  ports:
    - { name: http, port: 8080, targetPort: http }
---
# Each pod's own address, which Prometheus looks up. It must also see those that are not ready.
apiVersion: v1
kind: Service
metadata:
  name: ct2serve-pods
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: ct2serve
  ports:
    - { name: http, port: 8080, targetPort: http }

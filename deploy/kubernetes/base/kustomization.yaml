apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - statefulset.yaml
  - services.yaml
# The ConfigMap's name follows its content, so that a change replaces the pods one at a time.
configMapGenerator:
  - name: ct2serve
    files: [ct2serve.yaml]
images:
  - name: ct2serve
    newName: registry.example.org/ct2serve
    newTag: latest

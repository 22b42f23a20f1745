apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - path: statefulset.yaml
configMapGenerator:
  - name: ct2serve
    behavior: replace
    files: [ct2serve.yaml]
# The image that was built with the cuda extra.
images:
  - name: registry.example.org/ct2serve
    newTag: cuda

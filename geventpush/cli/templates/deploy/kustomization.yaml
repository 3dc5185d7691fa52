# kubectl apply --kustomize .
#
# A change to container.toml or .env replaces the daemons one at a time, which loses nobody.
# A change to .env restarts Redis too, and the daemons wait for it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [kubernetes.yaml, kubernetes-redis.yaml]
images:
  # Build the Dockerfile, push the image to your registry, and name it here.
  - {name: geventpush, newName: registry.example.com/geventpush, newTag: "1"}
configMapGenerator:
  - {name: geventpush, files: [geventpush.toml=container.toml]}
secretGenerator:
  - {name: geventpush, envs: [.env]}

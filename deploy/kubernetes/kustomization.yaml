# Copy secrets.env.example to secrets.env, fill it in, set your image below, and run:
#
#   kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [ statefulset.yaml, service.yaml ]

images:
  - { name: foz, newName: registry.example.com/foz, newTag: v0.1.0 }

# Generated names end in a hash, so changing a config or a secret replaces the pods.
configMapGenerator:
  - name: foz-config
    files: [ config/replica.yaml, config/lake.yaml ]
  - name: foz-settings
    literals: [ "BROKERS=kafka.example.com:9093", BUCKET=lake ]
secretGenerator:
  - name: foz-secrets
    envs: [ secrets.env ]

apiVersion: v1
kind: Service
metadata:
  name: foz
  labels: { app.kubernetes.io/name: foz }
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: foz }
  publishNotReadyAddresses: true # keeps a stuck pod's metrics reachable, when they matter most
  ports:
    - { name: http, port: 4195, targetPort: http }

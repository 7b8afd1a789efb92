# A Ray cluster that grows from no workers to 50, for the KubeRay operator. Push the image of
# infra/Dockerfile to your registry and name it below. A driver in the same namespace then uses
#   RAY_ADDRESS=ray://explaincheck-head-svc:10001
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: explaincheck
spec:
  rayVersion: "2.61.0"
  enableInTreeAutoscaling: true
  autoscalerOptions:
    idleTimeoutSeconds: 120
    env: &token
      - {name: RAY_AUTH_MODE, value: token}
      - name: RAY_AUTH_TOKEN
        valueFrom:
          secretKeyRef: {name: explaincheck-ray, key: token}
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams:
      num-cpus: "0"
      disable-usage-stats: "true"
    template:
      spec:
        containers:
          - name: ray-head
            image: &image explaincheck:0.1.0
            env: *token
            ports:
              - {name: gcs, containerPort: 6379}
              - {name: client, containerPort: 10001}
            resources:
              requests: {cpu: "1", memory: 4Gi}
              limits: {cpu: "2", memory: 4Gi}
  workerGroupSpecs:
    - groupName: cpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 50
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray-worker
              image: *image
              env: *token
              resources:
                requests: &worker {cpu: "4", memory: 8Gi}
                limits: *worker

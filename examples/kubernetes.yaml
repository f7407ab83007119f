# Sends one load from four pods, and joins what they measured. Build the image from the Dockerfile, and change its name,
# the URL and the load. Each job needs a folder of its own in the place of run-1.
#   kubectl apply -f kubernetes.yaml
#   kubectl wait --for=condition=complete --timeout=1h job/tokpace
#   kubectl patch job/tokpace-merge -p '{"spec":{"suspend":false}}'
#   kubectl logs --follow job/tokpace-merge
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tokpace-results
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 10Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: tokpace
spec:
  completionMode: Indexed
  # These two and --ranks must be equal.
  completions: 4
  parallelism: 4
  # A rank that is started again cannot join a run that has begun.
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      securityContext:
        fsGroup: 1000
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              batch.kubernetes.io/job-name: tokpace
      containers:
        - name: tokpace
          image: registry.example/tokpace:0.1.0
          args:
            - serve
            - --distributed
            - --ranks=4
            - --save-result
            - --result-dir=/results/run-1
            - --base-url=http://vllm:8000
            - --max-concurrency=4000
            - --num-prompts=20000
            # Otherwise there is one for each core of the node.
            - --threads=4
          # No CPU limit: a pod that is throttled sends and reads late.
          resources:
            requests:
              cpu: "4"
              memory: 2Gi
          volumeMounts:
            - name: results
              mountPath: /results
      volumes:
        - name: results
          persistentVolumeClaim:
            claimName: tokpace-results
---
apiVersion: batch/v1
kind: Job
metadata:
  name: tokpace-merge
spec:
  suspend: true
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      securityContext:
        fsGroup: 1000
      containers:
        - name: tokpace
          image: registry.example/tokpace:0.1.0
          args: [merge, /results/run-1, --save-result, --result-dir=/results/run-1, --result-filename=result.json]
          volumeMounts:
            - name: results
              mountPath: /results
      volumes:
        - name: results
          persistentVolumeClaim:
            claimName: tokpace-results

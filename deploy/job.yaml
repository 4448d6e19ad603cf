# Runs a bundle from inside the cluster, with the run and the ledger on a volume. Deleting the Job deletes the trials' pods too.
#
# 1. Apply rbac.yaml. Build the checkout's Dockerfile and push it.
# 2. Below, set that image, the trials' registry and the lock's hash. For a paid bundle, set hostname to the name that
#    `bundle --node` was given, and use that name with no other volume.
# 3. Put the bundle on the volume as study.bundle, and the API key in the secret belljar.
# 4. If the registry needs credentials, mount a Docker config.json and name its folder in DOCKER_CONFIG.
# 5. Apply this file. After a stop, apply it under another name, with `resume /data/run` as the command and no --out.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: belljar
  namespace: belljar
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 50Gi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: belljar
  namespace: belljar
spec:
  backoffLimit: 0 # After a stop, a person decides whether to resume.
  template:
    metadata:
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    spec:
      # What `belljar bundle --node` was given. A pod's own name changes at each start, and the share's ledger is on the
      # volume, so the name stands for the volume: use it in no Job that has another.
      hostname: node-of-the-bundle
      serviceAccountName: belljar
      restartPolicy: Never
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: belljar
          image: registry.example.com/team/belljar # built from the Dockerfile
          command: [belljar, run, /data/study.bundle]
          args:
            - --out=/data/run
            - --lock=LOCK_SHA256
            - --engine=kubernetes
            - --registry=registry.example.com/team/trials
            - --parallel=200
          env:
            # The ledger must outlive the pod.
            - {name: BELLJAR_HOME, value: /data/home}
            - name: ANTHROPIC_API_KEY
              valueFrom:
                secretKeyRef: {name: belljar, key: ANTHROPIC_API_KEY, optional: true}
            # With this, the cluster removes the trials' pods when this one is deleted.
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
            - {name: BELLJAR_POD, value: "$(POD_NAMESPACE)/$(POD_NAME)/$(POD_UID)"}
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: belljar}}
        - {name: tmp, emptyDir: {}}

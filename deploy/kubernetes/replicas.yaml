# The replicas' stable names, for clients that fail over by themselves.
apiVersion: v1
kind: Service
metadata: {name: corbel-replica}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: corbel-replica}
  ports:
    - {name: internal, port: 8471, targetPort: internal}
---
# Any ready replica.
apiVersion: v1
kind: Service
metadata: {name: corbel-check}
spec:
  selector: {app.kubernetes.io/name: corbel-replica}
  ports:
    - {name: internal, port: 8471, targetPort: internal}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: corbel-replica}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app.kubernetes.io/name: corbel-replica}}
---
# With a volume, a replica can restart while the voters are away, and keeps its decision log.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: corbel-replica}
spec:
  # Up to 64, which share one SVID.
  replicas: 2
  serviceName: corbel-replica
  podManagementPolicy: Parallel
  minReadySeconds: 5
  selector: {matchLabels: {app.kubernetes.io/name: corbel-replica}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: corbel-replica}
    spec:
      automountServiceAccountToken: false
      # Kubernetes would set variables named CORBEL_*, which are flags.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: corbel-replica}}
      containers:
        - name: replica
          image: corbel
          command:
            - corbel-dataplane
            - --svid=/etc/corbel/svid
            - --join=$(VOTERS),corbel-replica-0.corbel-replica:8471,corbel-replica-1.corbel-replica:8471
          envFrom:
            - configMapRef: {name: corbel-settings}
          ports:
            - {name: public, containerPort: 8470}
            - {name: internal, containerPort: 8471}
          # Loading a large state takes minutes. A node that is stale is not ready, and a restart would not help it.
          startupProbe: {httpGet: {path: /healthz, port: public}, periodSeconds: 2, failureThreshold: 900}
          livenessProbe: {httpGet: {path: /healthz, port: public}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: public}, periodSeconds: 2, timeoutSeconds: 2}
          # Time for the Services to drop the pod.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 4Gi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /var/lib/corbel}
            - {name: svid, mountPath: /etc/corbel/svid, readOnly: true}
      volumes:
        - name: svid
          secret:
            secretName: corbel-replica-svid
            defaultMode: 0440
            # Naming the keys holds the pod back until a voter has written them.
            items:
              - {key: svid.pem, path: svid.pem}
              - {key: svid_key.pem, path: svid_key.pem}
              - {key: svid_bundle.pem, path: svid_bundle.pem}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        # The logs alone may take 12 GiB.
        resources: {requests: {storage: 20Gi}}

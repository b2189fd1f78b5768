# The voters' stable names. They must resolve before the pods are ready, since that takes a quorum.
apiVersion: v1
kind: Service
metadata: {name: corbel-voter}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: corbel-voter}
  ports:
    - {name: internal, port: 8471, targetPort: internal}
---
# Any ready voter: tokens, the tenant API and the console; the operator API.
apiVersion: v1
kind: Service
metadata: {name: corbel}
spec:
  selector: {app.kubernetes.io/name: corbel-voter}
  ports:
    - {name: public, port: 8470, targetPort: public}
    - {name: internal, port: 8471, targetPort: internal}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: corbel-voter}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app.kubernetes.io/name: corbel-voter}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: corbel-voter}
spec:
  # As many as VOTERS has, in kustomization.yaml.
  replicas: 3
  serviceName: corbel-voter
  # In order, the first would wait for a quorum that the others are not started to give.
  podManagementPolicy: Parallel
  minReadySeconds: 5
  selector: {matchLabels: {app.kubernetes.io/name: corbel-voter}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: corbel-voter}
      annotations: {kubectl.kubernetes.io/default-container: voter}
    spec:
      serviceAccountName: corbel-voter
      # Kubernetes would set variables named CORBEL_*, which are flags.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: {matchLabels: {app.kubernetes.io/name: corbel-voter}}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: corbel-voter}}
      containers:
        - name: voter
          image: corbel
          command: [sh, /etc/corbel/scripts/voter.sh]
          envFrom:
            - configMapRef: {name: corbel-settings}
            # Yours to create: CORBEL_DATABASE_URL, and any other secret setting.
            - secretRef: {name: corbel-secrets}
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: CORBEL_ADVERTISE, value: "$(POD).corbel-voter:8471"}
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
            - {name: scripts, mountPath: /etc/corbel/scripts, readOnly: true}
            - {name: svids, mountPath: /etc/corbel/svids, readOnly: true}
            - {name: tmp, mountPath: /tmp}
        - name: issue-svids
          image: corbel
          command: [sh, /etc/corbel/scripts/issue-svids.sh]
          envFrom:
            - configMapRef: {name: corbel-settings}
          resources: {requests: {cpu: 10m, memory: 64Mi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /var/lib/corbel, readOnly: true}
            - {name: scripts, mountPath: /etc/corbel/scripts, readOnly: true}
            - {name: issued, mountPath: /tmp}
      volumes:
        - {name: scripts, configMap: {name: corbel-scripts}}
        - {name: svids, secret: {secretName: corbel-voter-svids, defaultMode: 0440}}
        - {name: tmp, emptyDir: {}}
        - {name: issued, emptyDir: {medium: Memory}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        # The logs alone may take 24 GiB.
        resources: {requests: {storage: 40Gi}}

# The SVIDs with which a pod that has an empty volume joins. The voters fill both Secrets, and applying
# this file again leaves them filled. Whoever reads the first can join as a voter, and read every secret.
apiVersion: v1
kind: Secret
metadata: {name: corbel-voter-svids}
---
apiVersion: v1
kind: Secret
metadata: {name: corbel-replica-svid}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: corbel-voter}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: corbel-voter}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [corbel-voter-svids, corbel-replica-svid]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: corbel-voter}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: corbel-voter}
subjects:
  - {kind: ServiceAccount, name: corbel-voter}

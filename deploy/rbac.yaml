# All that belljar needs in a cluster: a namespace for trials, and the right to run pods in it.
#
#   kubectl apply -f deploy/rbac.yaml
#
# To run belljar from outside the cluster, bind the same role to your own user.
apiVersion: v1
kind: Namespace
metadata:
  name: belljar
  labels:
    # The baseline level forbids NET_ADMIN, with which a pod is sealed, and SYS_PTRACE, with which
    # its supervisor witnesses the subject. No container of belljar's is itself privileged.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: belljar
  namespace: belljar
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: belljar
  namespace: belljar
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  # Only a pod's events say why its node cannot set it up.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: belljar
  namespace: belljar
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: belljar
subjects:
  - kind: ServiceAccount
    name: belljar
    namespace: belljar

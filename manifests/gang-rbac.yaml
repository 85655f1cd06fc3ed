# Apply this too when the operator runs with --gang-scheduler-name.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: xgbctl-operator-gang
rules:
  - apiGroups: [scheduling.volcano.sh, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch, create, patch, delete]
  # A gang that is smaller than its job is made of the pods with the highest priority.
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: xgbctl-operator-gang
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: xgbctl-operator-gang
subjects:
  - kind: ServiceAccount
    name: xgbctl-operator
    namespace: xgbctl-system

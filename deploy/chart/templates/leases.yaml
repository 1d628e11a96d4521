{{- /*
The timer and the watcher keep a Lease for each trigger, and RBAC cannot limit them to such names.
A leader's Lease holds the address that other replicas pass calls on to, with their tokens.
*/ -}}
{{- $account := printf "system:serviceaccount:%s:" .Release.Namespace }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- omit (include "gitfn.metadata" (list $ "leases") | fromYaml) "namespace" | toYaml | nindent 2 }}
spec:
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}
    resourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: ["*"], resources: [leases], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
    - name: keeps-leases-for-triggers
      expression: request.userInfo.username in ["{{ $account }}gitfn-timer", "{{ $account }}gitfn-watcher"]
  validations:
    - expression: '!request.name.startsWith("gitfn-") || request.userInfo.username == "{{ $account }}" + request.name'
      message: this Lease is another part's
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- omit (include "gitfn.metadata" (list $ "leases") | fromYaml) "namespace" | toYaml | nindent 2 }}
spec:
  policyName: gitfn-leases
  validationActions: [Deny]

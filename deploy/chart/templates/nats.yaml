{{- $nats := include "gitfn.nats" . | fromYaml }}
{{- if $nats.running }}
{{- $replicas := int $nats.running }}
{{- /* A server would refuse its old volume too. This says so before anything is changed. */}}
{{- with (lookup "apps/v1" "StatefulSet" .Release.Namespace "gitfn-nats").metadata }}
{{- $before := dig "annotations" "gitfn.dev/replicas" (toString $replicas) . }}
{{- if ne $before (toString $replicas) }}
{{- fail (printf "nats.replicas cannot go from %s to %d, since NATS would lose what it holds; see \"gitfn's own broker\" in docs/install.md for the steps" $before $replicas) }}
{{- end }}
{{- end }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "gitfn.metadata" (list $ "nats") | nindent 2 }}
  annotations: {gitfn.dev/replicas: {{ quote $replicas }}}
spec:
  replicas: {{ $replicas }}
  serviceName: gitfn-nats-peers
  revisionHistoryLimit: 3
  {{- /* No server of a cluster is ready until a second has started. */}}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "gitfn.labels" "nats" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "gitfn.labels" "nats" | fromYaml) $nats.podLabels | toYaml | nindent 8 }}
      {{- with $nats.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "gitfn.pod" (list $ "nats" $nats) | nindent 6 }}
      containers:
        - name: nats
          {{- $args := list "serve" "nats" "--internal-listen" ":4222" }}
          {{- if gt $replicas 1 }}
          {{- range until $replicas }}
          {{- $args = append $args (printf "--peers=gitfn-nats-%d.gitfn-nats-peers.%s.svc:6222" . $.Release.Namespace) }}
          {{- end }}
          {{- end }}
          args: {{ toJson $args }}
          env:
            {{- include "gitfn.podVariables" . | nindent 12 }}
            {{- with $nats.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: admin, containerPort: 8889}
            - {name: clients, containerPort: 4222}
            - {name: peers, containerPort: 6222}
          {{- include "gitfn.container" (list $ $nats) | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
      {{- if eq $nats.type "emptyDir" }}
      volumes:
        - {name: data, emptyDir: {}}
      {{- else }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $nats.claim.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $nats.claim.size }}}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "gitfn.metadata" (list $ "nats") | nindent 2 }}
spec:
  selector:
    {{- include "gitfn.labels" "nats" | nindent 4 }}
  ports:
    - {name: admin, port: 8889, targetPort: admin}
    {{- /* The server speaks first, so a service mesh must not wait to tell the protocol. */}}
    - {name: clients, port: 4222, targetPort: clients, appProtocol: tcp}
---
apiVersion: v1
kind: Service
metadata:
  {{- set (include "gitfn.metadata" (list $ "nats") | fromYaml) "name" "gitfn-nats-peers" | toYaml | nindent 2 }}
spec:
  clusterIP: None
  {{- /* The servers must find each other before they can be ready. */}}
  publishNotReadyAddresses: true
  selector:
    {{- include "gitfn.labels" "nats" | nindent 4 }}
  ports:
    - {name: peers, port: 6222, targetPort: peers, appProtocol: tcp}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "gitfn.metadata" (list $ "nats") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "gitfn.labels" "nats" | nindent 6 }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "gitfn.metadata" (list $ "nats") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "gitfn.labels" "nats" | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range $port, $part := dict "clients" "queue" "peers" "nats" }}
    - ports: [{port: {{ $port }}}]
      from:
        - podSelector:
            matchLabels:
              {{- include "gitfn.labels" $part | nindent 14 }}
    {{- end }}
    - ports: [{port: admin}]
      {{- with .Values.networkPolicy.adminFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}

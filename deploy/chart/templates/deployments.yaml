{{- range $part := include "gitfn.parts" . | splitList " " }}
{{- $values := include "gitfn.values" (list $ $part) | fromYaml }}
{{- $onVolume := and (eq $part "storage") (ne $.Values.storage.type "s3") }}
{{- $external := (include "gitfn.nats" $ | fromYaml).external }}
{{- $natsLogin := and (eq $part "queue") $external.servers $external.secret }}
{{- if and (eq $part "storage") (gt (int $values.replicas) 1) }}
{{- fail "storage runs as one pod, since a second could delete what the first has just stored; set storage.replicas to 1" }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "gitfn.metadata" (list $ $part) | nindent 2 }}
spec:
  replicas: {{ int $values.replicas }}
  revisionHistoryLimit: 3
  strategy:
    {{- if $onVolume }}
    {{- /* A volume has one writer. */}}
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels:
      {{- include "gitfn.labels" $part | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "gitfn.labels" $part | fromYaml) $values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- /* The parts read their settings once, so a change has to restart them. */}}
        {{- merge (dict "gitfn.dev/settings" (include "gitfn.settings" $ | sha256sum)) $values.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "gitfn.pod" (list $ $part $values) | nindent 6 }}
      containers:
        - name: {{ $part }}
          args: [serve, {{ $part }}, --settings, /etc/gitfn/settings.yaml]
          env:
            {{- include "gitfn.podVariables" . | nindent 12 }}
            {{- if has $part (list "poolmgr" "builder") }}
            - {name: FETCHER_IMAGE, value: {{ include "gitfn.image" (list $ "fetcher") }}}
            {{- end }}
            {{- if and (eq $part "router") $.Values.tracing.endpoint }}
            {{- include "gitfn.tracing" $.Values.tracing | trim | nindent 12 }}
            {{- end }}
            {{- with $values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- if and (eq $part "storage") (not $onVolume) $.Values.storage.s3.secret }}
          envFrom:
            - secretRef: {name: {{ quote $.Values.storage.s3.secret }}}
          {{- end }}
          ports:
            - {name: admin, containerPort: 8889}
            {{- if include "gitfn.isCalled" $part }}
            - {name: internal, containerPort: 8890}
            {{- end }}
            {{- if eq $part "router" }}
            - {name: http, containerPort: 8888}
            {{- end }}
          {{- include "gitfn.container" (list $ $values) | nindent 10 }}
          volumeMounts:
            - {name: settings, mountPath: /etc/gitfn, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if eq $part "storage" }}
            - {name: data, mountPath: /data}
            {{- else if $natsLogin }}
            - {name: nats, mountPath: /etc/gitfn-nats, readOnly: true}
            {{- end }}
      volumes:
        - {name: settings, configMap: {name: gitfn-settings}}
        - {name: tmp, emptyDir: {}}
        {{- if and $onVolume (eq $.Values.storage.type "claim") }}
        - {name: data, persistentVolumeClaim: {claimName: {{ $.Values.storage.claim.existing | default "gitfn-storage" | quote }}}}
        {{- else if eq $part "storage" }}
        - {name: data, emptyDir: {}}
        {{- else if $natsLogin }}
        - {name: nats, secret: {secretName: {{ quote $natsLogin }}}}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "gitfn.metadata" (list $ $part) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "gitfn.labels" $part | nindent 6 }}
{{- end }}

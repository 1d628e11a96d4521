{{/*
The values of NATS. They have defaults here too, because `helm upgrade --reuse-values`
from a chart without them leaves them out. `running` is the number of the chart's own servers.
*/}}
{{- define "gitfn.nats" -}}
{{- $given := include "gitfn.values" (list $ "nats") | fromYaml }}
{{- $nats := mergeOverwrite (fromYaml `
replicas: 1
resources: {requests: {cpu: 10m, memory: 64Mi}}
type: claim
claim: {size: 10Gi}
external: {servers: []}
`) $given }}
{{- $replicas := toString $nats.replicas }}
{{- if $nats.external.servers }}
{{- if not (has $replicas (list "1" "2" "3" "4" "5")) }}
{{- fail (printf "nats.replicas is %s; set it to how many copies your servers should keep, from 1 to 5" $replicas) }}
{{- end }}
{{- else if not (has $replicas (list "0" "1" "3")) }}
{{- fail (printf "nats.replicas is %s; use 1, or 3 to outlive the loss of one" $replicas) }}
{{- else if not (has $nats.type (list "claim" "emptyDir")) }}
{{- fail (printf "nats.type is %q; use claim or emptyDir" (toString $nats.type)) }}
{{- end }}
{{- $wanted := and (not $nats.external.servers) (gt (int .Values.queue.replicas) 0) }}
{{- toYaml (set $nats "running" (ternary (int $replicas) 0 $wanted)) }}
{{- end }}

{{/* The key nats of the settings, which tells the queue part where gitfn's own broker is. */}}
{{- define "gitfn.natsSettings" -}}
{{- $nats := include "gitfn.nats" . | fromYaml }}
{{- if and $nats.external.servers (gt (int .Values.queue.replicas) 0) }}
nats:
  servers: {{ toJson $nats.external.servers }}
  replicas: {{ int $nats.replicas }}
  tls: {{ $nats.external.tls | default false }}
  {{- if $nats.external.secret }}
  loginDir: /etc/gitfn-nats
  {{- end }}
{{- else if $nats.running }}
nats:
  servers: ["gitfn-nats.{{ .Release.Namespace }}.svc:4222"]
  replicas: {{ int $nats.running }}
  own: true
{{- end }}
{{- end }}

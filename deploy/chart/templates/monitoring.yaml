{{- define "gitfn.monitoringMetadata" -}}
name: {{ .name }}
namespace: {{ .namespace }}
labels:
  {{- merge (dict "app.kubernetes.io/name" "gitfn") (.labels | default dict) | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "gitfn.monitoringMetadata" (dict "name" "gitfn" "namespace" .Release.Namespace "labels" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: gitfn}
  endpoints:
    {{- /* Without honorLabels, gitfn's own namespace would replace each function's. */}}
    - port: admin
      path: /metrics
      honorLabels: true
      interval: {{ quote .Values.serviceMonitor.interval }}
      authorization: {credentials: {name: gitfn-metrics, key: token}}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "gitfn.monitoringMetadata" (dict "name" "gitfn" "namespace" .Release.Namespace "labels" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  groups:
    {{- $unknown := .Values.prometheusRule.without | default list }}
    {{- range (.Files.Get "monitoring/alerts.yaml" | fromYaml).groups }}
    {{- $kept := list }}
    {{- range .rules }}
    {{- if has .alert $unknown }}{{ $unknown = without $unknown .alert }}{{ else }}{{ $kept = append $kept . }}{{ end }}
    {{- end }}
    {{- dict "name" .name "rules" $kept | list | toYaml | nindent 4 }}
    {{- end }}
    {{- with $unknown }}
    {{- fail (printf "prometheusRule.without has %v; use the names in monitoring/alerts.yaml" .) }}
    {{- end }}
{{- end }}
{{- if .Values.grafanaDashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "gitfn.monitoringMetadata" (dict "name" "gitfn-grafana" "namespace" .Release.Namespace "labels" .Values.grafanaDashboard.labels) | nindent 2 }}
data:
  gitfn.json: |
    {{- .Files.Get "monitoring/dashboard.json" | trim | nindent 4 }}
{{- end }}

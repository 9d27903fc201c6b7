{{- $labels := merge (include "holdfast.labels" . | fromYaml) .Values.metrics.labels }}
{{- $metadata := dict "name" "holdfast" "namespace" .Release.Namespace "labels" $labels }}
{{- if .Values.metrics.serviceMonitor }}
{{- if not .Values.metrics.enabled }}{{ fail "metrics.serviceMonitor needs metrics.enabled" }}{{ end }}
---
# The pod declares no ports, so a Service names the one to scrape.
apiVersion: v1
kind: Service
metadata:
  {{- include "holdfast.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: holdfast
  ports:
    - name: metrics
      port: {{ .Values.metrics.port }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: holdfast
  endpoints:
    - port: metrics
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: instance
{{- end }}
{{- if .Values.metrics.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.metrics.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: holdfast-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (deepCopy $labels) (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  holdfast.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}

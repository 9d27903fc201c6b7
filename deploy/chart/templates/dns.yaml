{{- if include "holdfast.dns" . }}
{{- $service := .Values.dns.service }}
apiVersion: v1
kind: Service
metadata:
  name: holdfast-dns
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "holdfast.labels" . | nindent 4 }}
  {{- with $service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $service.type }}
  {{- if eq $service.type "LoadBalancer" }}
  loadBalancerClass: holdfast.dev/vip
  {{- end }}
  {{- with $service.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector:
    app.kubernetes.io/name: holdfast
  # The pod declares no ports, so these go by number.
  ports:
    - {name: dns, protocol: UDP, port: 53, targetPort: {{ .Values.dns.port }}}
    - {name: dns-tcp, protocol: TCP, port: 53, targetPort: {{ .Values.dns.port }}}
{{- end }}

apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "holdfast.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: holdfast
  minReadySeconds: {{ .Values.rollout.minReadySeconds }}
  # The new pod starts beside the old one and takes over its addresses in place.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: {{ .Values.rollout.maxSurge }}
      maxUnavailable: 0
  template:
    metadata:
      labels:
        {{- merge (include "holdfast.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- $annotations := deepCopy .Values.podAnnotations }}
      {{- if .Values.metrics.enabled }}
      {{- $annotations = merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" (toString .Values.metrics.port)) }}
      {{- end }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: holdfast
      hostNetwork: true
      enableServiceLinks: false
      priorityClassName: system-node-critical
      tolerations:
        - operator: Exists
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext:
        seccompProfile:
          type: RuntimeDefault
        {{- with .Values.seLinuxOptions }}
        seLinuxOptions:
          {{- toYaml . | nindent 10 }}
        {{- end }}
      containers:
        # No ports are declared: the scheduler would then keep the new pod off the old one's node.
        - name: holdfast
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --replace
            - --daemonset=holdfast
            {{- if .Values.metrics.enabled }}
            - --metrics-listen=:{{ .Values.metrics.port }}
            {{- end }}
            {{- $controllers := list }}
            {{- range $name, $on := .Values.controllers }}
            {{- if $on }}{{ $controllers = append $controllers $name }}{{ end }}
            {{- end }}
            - --controllers={{ join "," $controllers }}
            {{- if .Values.defaultLoadBalancer }}
            - --default-load-balancer
            {{- end }}
            {{- with .Values.clusterID }}
            - --cluster-id={{ . }}
            {{- end }}
            - --access-domain={{ .Values.accessDomain }}
            - --noobaa-namespaces={{ join "," .Values.noobaa.namespaces }}
            {{- if include "holdfast.dns" . }}
            - --dns-listen=:{{ .Values.dns.port }}
            {{- end }}
            {{- range $name, $value := .Values.flags }}
            {{- if has $name (list "controllers" "noobaa-namespaces" "dns-listen") }}
            {{- fail (printf "flags.%s: rights or a Service depend on it, so set controllers, noobaa.namespaces or dns instead" $name) }}
            {{- end }}
            - {{ printf "--%s=%v" $name (ternary (int64 $value) $value (kindIs "float64" $value)) | quote }}
            {{- end }}
          env:
            - name: HOLDFAST_NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: HOLDFAST_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: HOLDFAST_INSTANCE
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
            - name: HOLDFAST_DORMANT_READY
              value: {{ add .Values.rollout.minReadySeconds 5 }}s
            - name: HOLDFAST_PROBE_SOCKET
              value: /run/probe/probe.sock
            {{- with .Values.apiServer.host }}
            - name: KUBERNETES_SERVICE_HOST
              value: {{ quote . }}
            - name: KUBERNETES_SERVICE_PORT
              value: {{ quote $.Values.apiServer.port }}
            {{- end }}
          # Probes ask this pod's own process, and never the API server.
          startupProbe:
            exec: {command: [holdfast, probe, live]}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            exec: {command: [holdfast, probe, live]}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            exec: {command: [holdfast, probe, ready]}
            periodSeconds: 10
            timeoutSeconds: 10
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            # Kubernetes gives capabilities to root alone.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [NET_ADMIN, NET_RAW]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: state, mountPath: /var/lib/holdfast}
            - {name: socket, mountPath: /run/holdfast}
            - {name: probe, mountPath: /run/probe}
      volumes:
        - name: state
          hostPath: {path: /var/lib/holdfast, type: DirectoryOrCreate}
        - name: socket
          hostPath: {path: /run/holdfast, type: DirectoryOrCreate}
        - name: probe
          emptyDir: {medium: Memory}

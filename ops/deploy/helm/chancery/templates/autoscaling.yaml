{{- if and (eq .Values.mode "cluster") .Values.autoscaling.enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "chancery.metadata" (list . "session") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "chancery.name" . }}-session}
  minReplicas: {{ int (include "chancery.components" . | fromJson).session.replicas }}
  maxReplicas: {{ int .Values.autoscaling.maxReplicas }}
  metrics:
    # The values of the two queues are added up.
    - type: External
      external:
        metric: {name: chancery_queue_waiting}
        target: {type: AverageValue, averageValue: {{ int .Values.autoscaling.waitingPerReplica | quote }}}
  behavior:
    # An empty queue does not show that the replicas are idle, so they go one at a time.
    scaleDown:
      stabilizationWindowSeconds: 300
      policies: [{type: Pods, value: 1, periodSeconds: 120}]
{{- end }}

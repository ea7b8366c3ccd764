{{- with .Values.prometheusRule }}
{{- if .enabled }}
{{- $groups := (include "spanjudge.linkedFile" (dict "root" $ "path" "files/rules.yaml") | fromYaml).groups }}
{{- $rules := list }}
{{- range $record, $settings := dict "spanjudge:pass_rate_floor" .floors "spanjudge:pass_rate_min_drop" .minDrops }}
{{- range $setting := $settings }}
{{- $matchers := list }}
{{- range $label, $value := omit $setting "value" }}
{{- $matchers = append $matchers (printf "%s=%q" $label $value) }}
{{- end }}
{{- $selection := join ", " $matchers }}
{{- $expr := printf "%v * spanjudge:evaluated{%s}" $setting.value $selection }}
{{- $rules = append $rules (dict "record" $record "expr" $expr "labels" (dict "setting" $selection)) }}
{{- end }}
{{- end }}
{{- if $rules }}
{{- $groups = prepend $groups (dict "name" "spanjudge.settings" "interval" "1m" "rules" $rules) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "spanjudge.metadata" (dict "root" $ "labels" .labels) }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- end }}

# Prometheus alert rules for Berth. Scrape every agent in a job named "berth", as docs/monitoring.md shows.
# Each server reports the whole cluster's state, so the rules on that take the largest value.
groups:
  - name: berth-volumes
    rules:
      - alert: BerthMountUnhealthy
        expr: max without (state) (berth_mount_unhealthy) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The mount of volume {{ $labels.volume }} on {{ $labels.instance }} does not work"
          action: "berth volume status -namespace {{ $labels.namespace }} {{ $labels.volume }}"
      - alert: BerthMountsKeepDying
        expr: increase(berth_mount_repairs_total[1h]) > 2
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps repairing dead mounts, which restarts their tasks"
      - alert: BerthVolumeNearlyFull
        expr: |
          max without (instance) (
            berth_volume_available_bytes / (berth_volume_used_bytes + berth_volume_available_bytes) < 0.1
            and berth_volume_attachments > 0
          )
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Volume {{ $labels.volume }} has {{ $value | humanizePercentage }} of its space left"
      - alert: BerthVolumeNearlyOutOfInodes
        expr: max without (instance) (berth_volume_inodes_used / berth_volume_inodes > 0.9 and berth_volume_attachments > 0)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Volume {{ $labels.volume }} uses {{ $value | humanizePercentage }} of its inodes"
      - alert: BerthWorkWaits
        expr: max without (instance) (berth_waits) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} of kind {{ $labels.kind }} are held up by {{ $labels.code }}"

  - name: berth-plugins
    rules:
      - alert: BerthPluginUnhealthy
        expr: max without (instance) (berth_plugin_expected - berth_plugin_healthy) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Plugin {{ $labels.plugin }} lacks {{ $value }} healthy {{ $labels.role }} instances"
          action: "berth plugin status {{ $labels.plugin }}"
      - alert: BerthCSICallsFail
        expr: |
          sum by (plugin, method) (rate(berth_csi_calls_total{code!~"OK|Unimplemented", method!="Probe"}[10m]))
            / sum by (plugin, method) (rate(berth_csi_calls_total[10m])) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Most {{ $labels.method }} calls to plugin {{ $labels.plugin }} fail"
      - alert: BerthCSICallsSlow
        expr: histogram_quantile(0.9, sum by (plugin, method, le) (rate(berth_csi_call_duration_seconds_bucket[10m]))) > 30
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.method }} calls to plugin {{ $labels.plugin }} take {{ $value | humanizeDuration }}"

  - name: berth-cluster
    rules:
      - alert: BerthAgentDown
        expr: up{job="berth"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The agent at {{ $labels.instance }} does not answer"
      - alert: BerthStoreUnhealthy
        expr: berth_store_healthy == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Server {{ $labels.instance }} can take no write"
          action: "curl http://{{ $labels.instance }}/v1/agent/health"
      - alert: BerthNodeDown
        expr: max without (instance) (berth_node_up) == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The servers do not hear from node {{ $labels.node }}"
      - alert: BerthNodeUnlinked
        expr: berth_node_linked == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The node at {{ $labels.instance }} runs, but cannot reach the leader"
      - alert: BerthStoreNearQuota
        expr: etcd_mvcc_db_total_size_in_bytes / etcd_server_quota_backend_bytes > 0.8
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "etcd on {{ $labels.instance }} has used {{ $value | humanizePercentage }} of its quota"
      - alert: BerthStoreDiskSlow
        expr: histogram_quantile(0.99, rate(etcd_disk_wal_fsync_duration_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "etcd on {{ $labels.instance }} takes {{ $value | humanizeDuration }} to sync its log"

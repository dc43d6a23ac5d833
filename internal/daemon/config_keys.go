package daemon

import (
	"math"
	"time"
)

// agentKeys is the grammar of a configuration file.
func (r *configReader) agentKeys() configRule {
	c := &r.config
	return r.block(configRules{
		"name":       r.text(&c.Name),
		"datacenter": r.text(&c.Datacenter),
		"data_dir":   r.text(&c.DataDir),
		"bind_addr":  configValue(r, &c.BindAddr, parseBindAddr),
		"log_level":  configValue(r, &c.LogLevel, parseLogLevel),
		"http_names": r.list(&c.HTTPNames, parseHostName),
		"addresses": r.block(configRules{
			"http": configValue(r, &r.httpAddr, parseBindAddr),
			"rpc":  configValue(r, &c.RPCAddr, parseBindAddr),
		}, "serf"),
		"advertise": r.block(configRules{"rpc": configValue(r, &c.Advertise, parseAdvertised)}, "http serf"),
		"ports": r.block(configRules{
			"http": r.number(&c.HTTPPort, 1, math.MaxUint16),
			"rpc":  r.number(&c.RPCPort, 1, math.MaxUint16),
		}, "serf"),
		"server": r.serverKeys(),
		"client": r.clientKeys(),
		"consul": r.consulKeys,
		"acl":    r.aclKeys(),
		"tls":    r.tlsKeys(),
		"plugin": r.each(r.driverKeys),
	}, `audit autopilot disable_anonymous_signature disable_update_check enable_debug
		enable_syslog eventlog http_api_response_headers keyring leave_on_interrupt leave_on_terminate limits
		log_file log_include_location log_json log_rotate_bytes log_rotate_duration log_rotate_max_files
		plugin_dir region reporting rpc sentinel syslog_facility telemetry ui vault`)
}

func (r *configReader) serverKeys() configRule {
	c := &r.config.Server
	return r.block(configRules{
		"enabled": r.flag(&c.Enabled),
		"bootstrap_expect": func(s setting) {
			var servers int
			if r.number(&servers, 0, math.MaxInt32)(s); servers > 1 {
				r.expectsPeers = &s
			}
		},
		"join_token_file": r.text(&c.Join.TokenFile),
		"server_join":     r.joinKeys(&c.Join),
		"retry_join":      r.list(&c.Join.Servers, parseServerAddr),
		"start_join":      r.list(&c.Join.Servers, parseServerAddr),
		"heartbeat_grace": r.duration(&c.DownAfter, leastDownAfter),
		"certificate_ttl": r.duration(&c.CertificateTTL, leastCertificateTTL),
		"etcd":            r.etcdKeys(),

		"eval_gc_threshold":       r.duration(&c.Keep.Eval, time.Second),
		"batch_eval_gc_threshold": r.duration(&c.Keep.BatchEval, time.Second),
		"job_gc_threshold":        r.duration(&c.Keep.Job, time.Second),
		"node_gc_threshold":       r.duration(&c.Keep.Node, time.Second),
		"job_tracked_versions":    r.number(&c.Keep.Versions, 1, math.MaxInt32),
	}, `acl_token_gc_threshold authoritative_region client_introduction
		csi_plugin_gc_threshold csi_volume_claim_gc_interval csi_volume_claim_gc_threshold data_dir
		default_scheduler_config deploy_query_rate_limit deployment_gc_threshold enable_event_broker
		enabled_schedulers encrypt event_buffer_size failover_heartbeat_ttl
		job_default_priority job_gc_interval job_max_count job_max_priority job_max_source_size
		license_path max_heartbeats_per_second min_heartbeat_ttl
		non_voting_server num_schedulers oidc_issuer plan_rejection_tracker raft_boltdb raft_multiplier
		raft_protocol raft_snapshot_interval raft_snapshot_threshold raft_trailing_logs redundancy_zone
		rejoin_after_leave retry_interval retry_max root_key_gc_interval root_key_gc_threshold
		root_key_rotation_threshold search start_timeout upgrade_version`)
}

func (r *configReader) clientKeys() configRule {
	c := &r.config
	return r.block(configRules{
		"enabled":               r.flag(&c.Client.Enabled),
		"node_class":            r.text(&c.Client.Class),
		"meta":                  r.pairs(&c.Client.Meta),
		"cpu_total_compute":     r.number(&c.Client.CPUMHz, 0, math.MaxInt32),
		"memory_total_mb":       r.number(&c.Client.MemoryMiB, 0, math.MaxInt32),
		"chroot_env":            r.pairs(&c.Exec.ChrootEnv),
		"servers":               r.list(&c.Client.Join.Servers, parseServerAddr),
		"server_join":           r.joinKeys(&c.Client.Join),
		"join_token_file":       r.text(&c.Client.Join.TokenFile),
		"node_pool":             configValue(r, &c.Client.Pool, parsePool),
		"artifact":              r.artifactKeys,
		"host_volume":           r.each(r.hostVolume),
		"host_network":          r.each(r.hostNetwork),
		"cni_path":              configValue(r, &c.Client.CNIPath, parseSearchPath),
		"bridge_network_name":   configValue(r, &c.Client.BridgeName, parseInterfaceName),
		"bridge_network_subnet": configValue(r, &c.Client.BridgeSubnet, parseSubnet),
		"network_interface":     configValue(r, &c.Client.Interface, parseInterfaceName),
		"options": r.each(func(s setting) {
			if s.key == "driver.raw_exec.enable" {
				r.flag(&c.RawExec.Enabled)(s)
			} else {
				r.warn("this Nomad option has no effect in Berth")(s)
			}
		}),
	}, `alloc_dir alloc_mounts_dir bind_wildcard_default_host_network bridge_network_hairpin_mode
		bridge_network_subnet_ipv6 cgroup_parent client_max_port client_min_port cni_config_dir
		cpu_disable_dmidecode disable_remote_exec disk_free_mb disk_total_mb drain_on_shutdown
		gc_disk_usage_threshold gc_inode_usage_threshold gc_interval gc_max_allocs gc_parallel_destroys
		gc_volumes_on_node_gc host_volume_plugin_dir host_volumes_dir max_dynamic_port
		max_kill_timeout min_dynamic_port network_speed no_host_uuid node_max_allocs
		nomad_service_discovery preferred_address_family reservable_cores reserved state_dir template users`)
}

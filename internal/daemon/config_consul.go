package daemon

import (
	"errors"
	"net"
	"strings"

	"github.com/berth-project/berth/internal/model"
)

const defaultConsulAddress = "127.0.0.1:8500"

// consulKeys reads a consul block, without which no Consul is contacted.
func (r *configReader) consulKeys(s setting) {
	if r.config.Consul == nil {
		r.config.Consul = &model.Consul{Address: defaultConsulAddress}
	}
	c := r.config.Consul
	verify, auth := !c.SkipVerify, ""
	r.block(configRules{
		"address":    configValue(r, &c.Address, parseConsulAddress),
		"token":      r.text(&c.Token),
		"auth":       r.text(&auth),
		"namespace":  r.text(&c.Namespace),
		"ssl":        r.flag(&c.TLS),
		"verify_ssl": r.flag(&verify),
		"ca_file":    r.text(&c.CAFile),
		"cert_file":  r.text(&c.CertFile),
		"key_file":   r.text(&c.KeyFile),
		"name":       configValue(r, new(string), parseConsulName),
	}, `allow_unauthenticated auto_advertise checks_use_advertise client_auto_join client_failures_before_critical
		client_failures_before_warning client_http_check_name client_service_name grpc_address grpc_ca_file
		server_auto_join server_failures_before_critical server_failures_before_warning server_http_check_name
		server_rpc_check_name server_serf_check_name server_service_name service_auth_method service_identity
		share_ssl tags task_auth_method task_identity timeout`)(s)
	c.SkipVerify = !verify
	if auth != "" {
		c.User, c.Password, _ = strings.Cut(auth, ":")
	}
	if address, secure := strings.CutPrefix(c.Address, "https://"); secure {
		c.Address, c.TLS = address, true
	}
}

// parseConsulAddress does not repeat the text, which may hold a password.
func parseConsulAddress(text string) (string, error) {
	if strings.HasPrefix(text, "unix:///") {
		return text, nil
	}
	text = strings.TrimSuffix(strings.TrimPrefix(text, "http://"), "/")
	host, port, err := net.SplitHostPort(strings.TrimPrefix(text, "https://"))
	if err != nil || host == "" || port == "" || strings.ContainsAny(host+port, "/@{ ") {
		return "", errors.New(`expected a host and a port such as "127.0.0.1:8500", or "unix:///PATH"`)
	}
	return text, nil
}

func parseConsulName(text string) (string, error) {
	if text != "default" {
		return "", errors.New(`a node has one Consul, whose name is "default"`)
	}
	return text, nil
}

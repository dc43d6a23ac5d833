package services

import (
	"net/http"

	consul "github.com/hashicorp/consul/api"

	"github.com/berth-project/berth/internal/model"
)

// ConsulClient contacts nothing yet. It goes through no proxy.
func ConsulClient(c model.Consul) (*consul.Client, error) {
	config := &consul.Config{
		Address: c.Address, Scheme: "http", Token: c.Token, Namespace: c.Namespace, Transport: &http.Transport{},
		TLSConfig: consul.TLSConfig{CAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile, InsecureSkipVerify: c.SkipVerify},
	}
	if c.TLS {
		config.Scheme = "https"
	}
	if c.User != "" {
		config.HttpAuth = &consul.HttpBasicAuth{Username: c.User, Password: c.Password}
	}
	return consul.NewClient(config)
}

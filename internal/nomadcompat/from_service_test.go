package nomadcompat_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"

	"github.com/berth-project/berth/internal/nomadcompat"
)

func TestMistakesInAServiceAreNamed(t *testing.T) {
	type check = api.ServiceCheck
	for want, spoil := range map[string]func(*api.Service, *check){
		`digits and inner "-", not "my_web"`:   func(s *api.Service, _ *check) { s.Name = "my_web" },
		`did you mean "http"`:                  func(s *api.Service, _ *check) { s.PortLabel = "htp" },
		`port must be from 1 to 65535`:         func(s *api.Service, _ *check) { s.PortLabel = "70000" },
		`the check needs a port`:               func(s *api.Service, _ *check) { s.PortLabel = "" },
		`needs a network with mode = "bridge"`: func(s *api.Service, _ *check) { s.AddressMode = "alloc" },
		`"driver" is for a task's service`:     func(_ *api.Service, c *check) { c.AddressMode = "driver" },
		`must not be set beside address`:       func(s *api.Service, _ *check) { s.Address, s.AddressMode = "a", "host" },
		`interval is required`:                 func(_ *api.Service, c *check) { c.Interval = 0 },
		`needs a path`:                         func(_ *api.Service, c *check) { c.Path = "http://other/" },
		`needs a command`:                      func(_ *api.Service, c *check) { c.Type, c.Path = "script", "" },
		`unknown task "nobody"`:                func(_ *api.Service, c *check) { c.TaskName = "nobody" },
		`path has no effect in this check`:     func(_ *api.Service, c *check) { c.Type = "tcp" },
	} {
		job := acceptedJob()
		service := &api.Service{Name: "web", PortLabel: "http", Checks: []check{{Type: "http", Path: "/", Interval: time.Second, Timeout: time.Second}}}
		job.TaskGroups[0].Networks = []*api.NetworkResource{{DynamicPorts: []api.Port{{Label: "http"}}}}
		job.TaskGroups[0].Services = []*api.Service{service}
		spoil(service, &service.Checks[0])
		_, findings := nomadcompat.ToJob(job)
		assert.Len(t, findings, 1, want)
		assert.Contains(t, fmt.Sprint(findings), want)
	}
}

package e2e

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	consul "github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/test/rig"
)

const consulToken = "8b6f2a52-0d0c-4c55-9d1e-3f4f0c1a7e11"

// startConsulWithACLs starts a Consul that remembers nothing, and serves only those with consulToken.
func startConsulWithACLs(t *testing.T) (_ *consul.Client, kill func()) {
	cmd := exec.Command("consul", "agent", "-dev", "-bind", "127.0.0.1", "-node", "consul", "-hcl", `
		disable_update_check = true
		connect { enabled = false }
		acl {
		  enabled = true
		  default_policy = "deny"
		  tokens { master = "`+consulToken+`" }
		}`)
	cmd.Env = append(os.Environ(), "CHECKPOINT_DISABLE=1")
	require.NoError(t, cmd.Start())
	kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	t.Cleanup(kill)
	client, err := consul.NewClient(&consul.Config{Address: "127.0.0.1:8500", Token: consulToken})
	require.NoError(t, err)
	rig.Eventually(t, "Consul answers", func() bool {
		_, _, err := client.ACL().TokenReadSelf(nil)
		return err == nil
	})
	return client, kill
}

func untilInConsul(t *testing.T, client *consul.Client, health string) (service *consul.AgentService) {
	t.Helper()
	const name = "web"
	rig.Eventually(t, name+" is "+health+" in Consul", func() bool {
		status, found, err := client.Agent().AgentHealthServiceByName(name)
		if err != nil || len(found) != 1 {
			return false
		}
		service = found[0].Service
		return status == health
	})
	return service
}

func TestConsulIsKeptInStep(t *testing.T) {
	if !enter(t, "consul", "busybox") {
		return
	}
	a := rig.New(t, "-config", rig.File(t, "agent.hcl", rig.Permissive+`consul { token = "`+consulToken+`" }`)).Start()
	alloc := a.Run(rig.Job{ID: "web", Script: serve, InGroup: dynamicHTTP + serviceBlock("built-in"),
		InTask: "service {\nname = \"web\"\nport = \"http\"\ntags = [\"a\"]\nmeta {\nindex = \"${NOMAD_ALLOC_INDEX}\"\n}\n" +
			checkBlock("ready", "http", `path = "/ready"`) + "\n}"})
	a.UntilLatest("web", func(alloc rig.Alloc) bool {
		return strings.Contains(noticesOf(alloc), `Cannot tell Consul of service "web"`)
	})

	client, kill := startConsulWithACLs(t)
	web := untilInConsul(t, client, consul.HealthCritical)
	require.Equal(t, []string{"a"}, web.Tags)
	require.Equal(t, "0", web.Meta["index"])
	require.Equal(t, hostPort(a, alloc), web.Port)
	require.NoError(t, os.WriteFile(servedFile(t, a, alloc, "ready"), nil, 0o644))
	untilInConsul(t, client, consul.HealthPassing)
	untilChecks(a, alloc, map[string]model.CheckHealth{"ready": model.CheckPassing})
	untilInstances(a, "built-in", 1)
	require.Empty(t, rig.Get[[]nomadcompat.RegistrationView](a, "/v1/service/web"))

	kill()
	client, _ = startConsulWithACLs(t)
	untilInConsul(t, client, consul.HealthPassing)

	a.Kill()
	require.NoError(t, client.Agent().ServiceDeregister(web.ID))
	for id, meta := range map[string]map[string]string{
		"_berth-leftover": web.Meta, "_berth-neighbour": {"berth-node": "another"}, "_nomad-task": nil, "copy": web.Meta,
	} {
		require.NoError(t, client.Agent().ServiceRegister(&consul.AgentServiceRegistration{ID: id, Name: "other", Meta: meta}))
	}
	registered := func() (ids []string) {
		services, err := client.Agent().Services()
		require.NoError(t, err)
		for id := range services {
			ids = append(ids, id)
		}
		return ids
	}
	a.Start()
	untilInConsul(t, client, consul.HealthPassing)
	others := []string{"_berth-neighbour", "_nomad-task", "copy"}
	require.ElementsMatch(t, append(others, web.ID), registered())
	require.Zero(t, a.Running("web").TaskStates["main"].Restarts)

	a.Berth("job", "stop", "web")
	rig.Eventually(t, "web has left Consul", func() bool { return !slices.Contains(registered(), web.ID) })
	require.ElementsMatch(t, others, registered())
	require.NotContains(t, a.Log(), consulToken)
}

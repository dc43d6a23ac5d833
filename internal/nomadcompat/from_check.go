package nomadcompat

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

const leastCheckTime = time.Second

// httpTokenPattern is a method, or the name of a header (RFC 9110, 5.6.2).
var httpTokenPattern = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")

func (s serviceIn) toCheck(at field, service *model.ServiceSpec, written *api.ServiceCheck) model.Check {
	at.unsupported(map[string]bool{"expose": written.Expose})
	check := model.Check{
		Name: cmp.Or(written.Name, fmt.Sprintf(`service: "%s" check`, service.Name)), Notes: written.Notes,
		Type:     oneOf(at.child("type"), model.CheckType(strings.ToLower(written.Type)), model.HTTPCheck, model.TCPCheck, model.GRPCCheck, model.ScriptCheck),
		Task:     s.task(at.child("task"), written.TaskName),
		Interval: checkTime(at.child("interval"), written.Interval), Timeout: checkTime(at.child("timeout"), written.Timeout),
		Initial:   model.CheckPending,
		PassAfter: written.SuccessBeforePassing, FailAfter: written.FailuresBeforeCritical,
		WarnAfter: cmp.Or(written.FailuresBeforeWarning, written.FailuresBeforeCritical),
		OnUpdate:  toOnUpdate(at.child("on_update"), written.OnUpdate),
	}
	if written.InitialStatus != "" {
		check.Initial = oneOf(at.child("initial_status"), model.CheckHealth(written.InitialStatus), model.CheckPassing, model.CheckWarning, model.CheckCritical)
	}
	if check.WarnAfter > max(check.FailAfter, 1) {
		at.child("failures_before_warning").warn("failures_before_warning has no effect above failures_before_critical")
	}
	if restart := written.CheckRestart; restart != nil {
		at := at.child("check_restart")
		check.Restart = model.CheckRestart{
			Limit: at.child("limit").between(restart.Limit, 0, maxAmount), Grace: at.child("grace").duration(*restart.Grace),
			IgnoreWarnings: restart.IgnoreWarnings,
		}
	}
	if check.Type == model.ScriptCheck {
		s.addScript(at, &check, written)
	} else {
		s.addEndpoint(at, &check, written)
	}
	switch check.Type {
	case model.HTTPCheck:
		addRequest(at, &check, written)
	case model.GRPCCheck:
		check.TLS, check.GRPCService = written.GRPCUseTLS, written.GRPCService
	default:
	}
	if check.TLS {
		check.TLSServerName, check.TLSSkipVerify = written.TLSServerName, written.TLSSkipVerify
	}
	noticeIdleCheckFields(at, &check, written)
	content, _ := json.Marshal(check) // It holds nothing that could fail.
	check.ID = model.Digest(service.ID, strconv.Itoa(len(service.Checks)), string(content))
	return check
}

func checkTime(at field, value time.Duration) time.Duration {
	if value < leastCheckTime {
		at.refuse("a check's %s is required, and must be %s or more", at.name, leastCheckTime)
	}
	return value
}

func (s serviceIn) addScript(at field, check *model.Check, written *api.ServiceCheck) {
	if written.Command == "" {
		at.child("command").refuse("a script check needs a command")
	}
	check.Command = []string{at.child("command").argument(written.Command)}
	for _, arg := range written.Args {
		check.Command = append(check.Command, at.child("args").argument(arg))
	}
	switch {
	case check.Task != "":
	case len(s.group.Tasks) == 1:
		check.Task = s.group.Tasks[0].Name
	default:
		at.child("task").refuse("a script check of a group's service needs the task to run in; set task")
	}
}

// addEndpoint looks on the node's address unless the check or the service's address says otherwise.
func (s serviceIn) addEndpoint(at field, check *model.Check, written *api.ServiceCheck) {
	check.Mode, check.Address = model.HostAddress, s.service.Address
	if written.AddressMode != "" {
		check.Mode, check.Address = s.mode(at.child("address_mode"), written.AddressMode), ""
	}
	if check.Port = cmp.Or(s.port(at.child("port"), written.PortLabel), s.service.PortLabel); check.Port == "" {
		at.child("port").refuse("the check needs a port; set port here or in its service")
	}
}

func addRequest(at field, check *model.Check, written *api.ServiceCheck) {
	check.TLS = oneOf(at.child("protocol"), strings.ToLower(cmp.Or(written.Protocol, "http")), "http", "https") == "https"
	check.Method, check.Path, check.Header, check.Body = written.Method, written.Path, written.Header, written.Body
	if parsed, err := url.Parse(check.Path); check.Path == "" || err != nil || parsed.IsAbs() {
		at.child("path").refuse(`an http check needs a path such as "/health"`)
	}
	isToken := func(text string) bool { return httpTokenPattern.MatchString(anyReference.ReplaceAllString(text, "x")) }
	if check.Method != "" && !isToken(check.Method) {
		at.child("method").refuse("%q is not an HTTP method", check.Method)
	}
	for _, name := range sortedKeys(check.Header) {
		if !isToken(name) {
			at.child("header").refuse("%q cannot be the name of a header", name)
		}
	}
}

func noticeIdleCheckFields(at field, check *model.Check, w *api.ServiceCheck) {
	http, grpc, script := check.Type == model.HTTPCheck, check.Type == model.GRPCCheck, check.Type == model.ScriptCheck
	at.child("advertise").unheeded(w.Advertise != "", "the check goes to the address that its address_mode gives")
	at.idle("in this check", map[string]bool{
		"address_mode":    script && w.AddressMode != "",
		"args":            !script && w.Args != nil,
		"body":            !http && w.Body != "",
		"command":         !script && w.Command != "",
		"grpc_service":    !grpc && w.GRPCService != "",
		"grpc_use_tls":    !grpc && w.GRPCUseTLS,
		"header":          !http && w.Header != nil,
		"method":          !http && w.Method != "",
		"path":            !http && w.Path != "",
		"port":            script && w.PortLabel != "",
		"protocol":        !http && w.Protocol != "",
		"tls_server_name": !check.TLS && w.TLSServerName != "",
		"tls_skip_verify": !check.TLS && w.TLSSkipVerify,
	})
}

package templates

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/consul-template/dependency"

	"github.com/berth-project/berth/internal/nomadcompat/templating"
	"github.com/berth-project/berth/internal/wire"
)

// registered lists the built-in catalogue's instances of the query's name and tag.
func (l *library) registered(q notation) []wire.Service {
	return slices.DeleteFunc(slices.Clone(l.read(need{wire.Services, q["name"]}).Services), func(s wire.Service) bool {
		return q["tag"] != "" && !slices.Contains(s.Tags, q["tag"])
	})
}

// nomadService takes a query, or a count, a key and a query. It lists instances whatever their health.
func (l *library) nomadService(arguments ...any) (list []*dependency.NomadService, _ error) {
	if len(arguments) != 1 && len(arguments) != 3 {
		return nil, badNotation
	}
	text, _ := arguments[len(arguments)-1].(string)
	q, ok := parseNotation(dependency.NomadServiceQueryRe, text)
	if !ok {
		return nil, badNotation
	}
	if cmp.Or(q["region"], templating.Region) != templating.Region {
		return nil, otherNamespace
	}
	found := l.registered(q)
	if len(arguments) == 3 {
		count, isCount := arguments[0].(int)
		key, isKey := arguments[1].(string)
		if !isCount || !isKey || count < 0 {
			return nil, badNotation
		}
		// This is rendezvous hashing: a key keeps its choice while other instances come and go.
		slices.SortFunc(found, func(a, b wire.Service) int { return strings.Compare(digest(key, a.ID), digest(key, b.ID)) })
		found = found[:min(count, len(found))]
	}
	for _, s := range found {
		list = append(list, &dependency.NomadService{
			ID: s.ID, Name: s.Name, Node: string(s.Node), Address: s.Address, Port: s.Port, Datacenter: s.Datacenter,
			Tags: sorted(s.Tags), JobID: s.Job, AllocID: string(s.Alloc),
		})
	}
	return list, nil
}

func (l *library) nomadServices(region ...string) (list []*dependency.NomadServicesSnippet, _ error) {
	if named := strings.Join(region, ""); named != "" && named != "@"+templating.Region {
		return nil, otherNamespace
	}
	for _, s := range l.registeredNames("") {
		list = append(list, &dependency.NomadServicesSnippet{Name: s.Name, Tags: s.Tags})
	}
	return list, nil
}

func (l *library) registeredNames(datacenter string) []*dependency.CatalogSnippet {
	tags := map[string][]string{}
	for _, s := range l.registered(notation{}) {
		if datacenter == "" || datacenter == s.Datacenter {
			tags[s.Name] = append(tags[s.Name], s.Tags...)
		}
	}
	return snippets(tags)
}

// service goes to Consul if the node has one, and otherwise to the built-in catalogue.
func (l *library) service(arguments ...string) ([]*dependency.HealthService, error) {
	list, text := []*dependency.HealthService{}, strings.Join(arguments, "|")
	if len(arguments) == 0 || arguments[0] == "" {
		return list, nil
	}
	if _, err := dependency.NewHealthServiceQuery(text); err != nil {
		return nil, badNotation
	}
	if l.HasConsul {
		return append(list, l.read(need{consulService, text}).Instances...), nil
	}
	q, _ := parseNotation(dependency.HealthServiceQueryRe, text)
	for _, s := range l.registered(q) {
		if q.admits(string(s.Health)) && cmp.Or(q["dc"], s.Datacenter) == s.Datacenter {
			list = append(list, &dependency.HealthService{
				Node: s.NodeName, NodeID: string(s.Node), NodeAddress: s.NodeAddress, ServiceMeta: s.Meta,
				ID: s.ID, Name: s.Name, Address: s.Address, Port: s.Port, Tags: sorted(s.Tags), Status: string(s.Health),
			})
		}
	}
	slices.SortStableFunc(list, byNodeThenID)
	return list, nil
}

func (l *library) services(arguments ...string) ([]*dependency.CatalogSnippet, error) {
	text := strings.Join(arguments, "")
	q, ok := parseNotation(dependency.CatalogServicesQueryRe, text)
	switch {
	case !ok:
		return nil, badNotation
	case l.HasConsul:
		return l.read(need{consulServices, text}).Names, nil
	default:
		return l.registeredNames(q["dc"]), nil
	}
}

func snippets(tags map[string][]string) (list []*dependency.CatalogSnippet) {
	for _, name := range slices.Sorted(maps.Keys(tags)) {
		list = append(list, &dependency.CatalogSnippet{Name: name, Tags: slices.Compact(sorted(tags[name]))})
	}
	return list
}

// sorted is never nil, so that no tags encode as an empty list.
func sorted(tags []string) []string {
	return append([]string{}, slices.Sorted(slices.Values(tags))...)
}

func byNodeThenID(a, b *dependency.HealthService) int {
	return cmp.Or(strings.Compare(a.Node, b.Node), strings.Compare(a.ID, b.ID))
}

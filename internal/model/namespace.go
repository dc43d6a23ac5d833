package model

import (
	"cmp"
	"iter"
	"maps"
	"regexp"
	"slices"

	"github.com/berth-project/berth/internal/problem"
)

var plainName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,128}$`)

// CheckName says why a namespace or a node pool cannot have the name, or returns nil.
func CheckName(kind, name string) *problem.Problem {
	if !plainName.MatchString(name) {
		return problem.New(problem.Invalid, "%q cannot name a %s: use 1 to 128 letters, digits, dashes and underscores", name, kind)
	}
	return nil
}

// Namespace keeps its jobs, volumes and variables apart from those of the others.
type Namespace struct {
	Revision
	Name        string
	Description string            `json:",omitempty"`
	Meta        map[string]string `json:",omitempty"`
}

// Path implements [Record].
func (n *Namespace) Path() string { return "namespace/" + join(n.Name) }

// Namespace returns a namespace. The default one exists without a record.
func (s State) Namespace(name string) *Namespace {
	n := get[*Namespace](s, (&Namespace{Name: name}).Path())
	if n == nil && name == DefaultNamespace {
		return &Namespace{Name: name, Description: "Default shared namespace"}
	}
	return n
}

// Namespaces lists the namespaces, the default one first.
func (s State) Namespaces() []*Namespace {
	all := []*Namespace{s.Namespace(DefaultNamespace)}
	for n := range list[*Namespace](s, "namespace") {
		if n.Name != DefaultNamespace {
			all = append(all, n)
		}
	}
	return all
}

// LacksNamespace says that the namespace does not exist, or returns nil.
func (s State) LacksNamespace(name string) *problem.Problem {
	if s.Namespace(name) != nil {
		return nil
	}
	return cmp.Or(CheckName("namespace", name),
		problem.New(problem.Invalid, "namespace %q does not exist", name).Fix("Make it with `berth namespace apply %s`.", name))
}

// Enter is called by whatever puts something into a namespace. It writes the namespace
// unchanged, which defeats a deletion that has found it empty.
func (d *Draft) Enter(namespace string) *problem.Problem {
	why := d.LacksNamespace(namespace)
	if why == nil && namespace != DefaultNamespace {
		d.Put(new(*d.Namespace(namespace)))
	}
	return why
}

// NodePool describes a pool. One that a node names exists without a record.
type NodePool struct {
	Revision
	Name        string
	Description string            `json:",omitempty"`
	Meta        map[string]string `json:",omitempty"`
}

// Path implements [Record].
func (p *NodePool) Path() string { return "pool/" + join(p.Name) }

func (s State) poolsByName() map[string]*NodePool {
	pools := map[string]*NodePool{}
	for n := range s.Nodes() {
		pools[n.Pool] = &NodePool{Name: n.Pool}
	}
	delete(pools, "")
	for p := range list[*NodePool](s, "pool") {
		pools[p.Name] = p
	}
	pools[DefaultPool] = &NodePool{Name: DefaultPool, Description: "Default node pool."}
	pools[AllPools] = &NodePool{Name: AllPools, Description: "Node pool with all nodes in the cluster."}
	return pools
}

// NodePool returns a pool.
func (s State) NodePool(name string) *NodePool { return s.poolsByName()[name] }

// NodePools lists the pools by name.
func (s State) NodePools() iter.Seq[*NodePool] {
	return slices.Values(slices.SortedFunc(maps.Values(s.poolsByName()), func(a, b *NodePool) int { return cmp.Compare(a.Name, b.Name) }))
}

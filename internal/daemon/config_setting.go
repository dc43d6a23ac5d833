package daemon

import (
	"github.com/berth-project/berth/internal/problem/userfile"
	"github.com/berth-project/berth/internal/syntax"
)

// setting is one key of a configuration file, whichever syntax it came in. A
// labelled block is a block that holds one block per label.
type setting struct {
	// path is the key with those of the blocks around it, such as "client.enabled".
	path string
	key  string
	// at is the place of the key.
	at   userfile.Place
	kind syntax.Kind
	// text is a scalar's value, and items are a list's elements or a block's keys.
	text  string
	items []setting
}

func (s setting) child(key string, at userfile.Place) setting {
	if s.path == "" {
		return setting{path: key, key: key, at: at}
	}
	return setting{path: s.path + "." + key, key: key, at: at}
}

// settingOf gives each of the node's values the path of its key. An element of a list has the list's.
func settingOf(s setting, n syntax.Node) setting {
	s.kind, s.text = n.Kind, n.Text
	for _, child := range n.Children {
		item := setting{path: s.path, key: s.key, at: s.at}
		if n.Kind == syntax.Object {
			item = s.child(child.Key, child.Place)
		}
		s.items = append(s.items, settingOf(item, child))
	}
	return s
}

// Package hookconfig edits the JSON file in which Claude Code or Codex keeps its hooks.
// Whatever it does not add or remove stays as it was, byte for byte.
package hookconfig

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/tailscale/hujson"
)

// Hook is a command that is run for an event.
type Hook struct {
	Event   string `json:"-"`
	Type    string `json:"type"`
	Command string `json:"command"`
	// Timeout is in seconds.
	Timeout       int    `json:"timeout"`
	OnFailure     string `json:"onFailure,omitempty"`
	StatusMessage string `json:"statusMessage,omitempty"`
}

// How deep the parts of {"hooks": {EVENT: [{"hooks": [HOOK]}]}} lie.
const (
	eventsDepth = iota + 1
	eventDepth
	groupDepth
	listDepth
	hookDepth
)

// Install returns settings with some hooks. Each takes the place of those of its event
// whose command is ours, or else goes last: Codex trusts a hook by its place.
func Install(settings []byte, hooks []Hook, ours func(command string) bool) ([]byte, error) {
	doc, err := parse(settings)
	if err != nil {
		return nil, err
	}
	events, err := member[hujson.Object](doc.root, "hooks")
	if err != nil {
		return nil, err
	}
	if events == nil {
		events = &hujson.Object{}
		doc.addMember(doc.root, "hooks", events, eventsDepth)
	}
	for _, hook := range hooks {
		if err := doc.install(events, hook, ours); err != nil {
			return nil, err
		}
	}
	return doc.text(), nil
}

func (doc *document) install(events *hujson.Object, hook Hook, ours func(string) bool) error {
	groups, err := member[hujson.Array](events, hook.Event)
	if err != nil {
		return err
	}
	if groups == nil {
		groups = &hujson.Array{}
		doc.addMember(events, hook.Event, groups, eventDepth)
	}
	found := false
	for _, group := range groups.Elements {
		list := hooksOf(group)
		for i, installed := range list.Elements {
			if !ours(commandOf(installed)) {
				continue
			}
			found = true
			if value := doc.encode(hook, hookDepth); !sameJSON(installed.Value, value) {
				list.Elements[i].Value = value
			}
		}
	}
	if !found {
		doc.addElement(groups, doc.encode(map[string][]Hook{"hooks": {hook}}, groupDepth), groupDepth)
	}
	return nil
}

// Uninstall returns settings without the hooks whose command is ours, and without what
// only held those.
func Uninstall(settings []byte, ours func(command string) bool) ([]byte, error) {
	doc, err := parse(settings)
	if err != nil {
		return nil, err
	}
	events, err := member[hujson.Object](doc.root, "hooks")
	if err != nil || events == nil {
		return settings, err
	}
	isOurs := func(hook hujson.Value) bool { return ours(commandOf(hook)) }
	var emptied []hujson.ValueTrimmed
	isEmptied := func(v hujson.Value) bool {
		_, literal := v.Value.(hujson.Literal) // Those cannot be compared.
		return !literal && slices.Contains(emptied, v.Value)
	}
	for _, event := range events.Members {
		groups, ok := event.Value.Value.(*hujson.Array)
		if !ok {
			continue
		}
		for _, group := range groups.Elements {
			if left := removeElements(hooksOf(group), isOurs); left == 0 {
				emptied = append(emptied, group.Value)
			}
		}
		if left := removeElements(groups, isEmptied); left == 0 {
			emptied = append(emptied, groups)
		}
	}
	if left := removeMembers(events, isEmptied); left == 0 {
		emptied = append(emptied, events)
	}
	removeMembers(doc.root, isEmptied)
	return doc.text(), nil
}

// hooksOf returns an empty list for a group that has another form.
func hooksOf(group hujson.Value) *hujson.Array {
	if list := group.Find("/hooks"); list != nil {
		if array, ok := list.Value.(*hujson.Array); ok {
			return array
		}
	}
	return &hujson.Array{}
}

func commandOf(hook hujson.Value) string {
	if command := hook.Find("/command"); command != nil && command.Value.Kind() == '"' {
		return command.Value.(hujson.Literal).String()
	}
	return ""
}

func sameJSON(a, b hujson.ValueTrimmed) bool {
	var x, y bytes.Buffer
	err := errors.Join(json.Compact(&x, hujson.Value{Value: a}.Pack()), json.Compact(&y, hujson.Value{Value: b}.Pack()))
	return err == nil && x.String() == y.String()
}

// member returns nil if there is none of that name.
func member[T hujson.Object | hujson.Array](object *hujson.Object, name string) (found *T, err error) {
	for _, m := range object.Members {
		if m.Name.Value.(hujson.Literal).String() != name {
			continue
		}
		value, ok := any(m.Value.Value).(*T)
		switch _, isList := any(value).(*hujson.Array); {
		case found != nil:
			return nil, fmt.Errorf("it has %q twice; keep one", name)
		case !ok && isList:
			return nil, fmt.Errorf("its %q is not a list", name)
		case !ok:
			return nil, fmt.Errorf("its %q is not an object", name)
		}
		found = value
	}
	return found, nil
}

package acp

import (
	"slices"
	"strings"
)

// maxLabelFields bounds the fields that are watched for a direction.
const maxLabelFields = 256

// directions learns a recorder's words for the two directions, by field. No list
// of words would do, since "in" is the editor to one recorder and the agent to the
// next. A field is a direction while it has had one word for each sender.
type directions map[string]*vocabulary

type vocabulary struct {
	words [2]string // by sender
	// mixed is set once the field has shown itself to be something else.
	mixed bool
}

// learn takes the labels of a message whose sender is certain.
func (d directions) learn(from side, labels []label) {
	for _, l := range labels {
		if d[l.field] == nil && len(d) < maxLabelFields {
			d[strings.Clone(l.field)] = &vocabulary{}
		}
		switch v := d[l.field]; {
		case v == nil || v.words[from] == l.word:
		case v.words[from] == "" && v.words[from.Other()] != l.word:
			v.words[from] = strings.Clone(l.word)
		default:
			v.mixed = true
		}
	}
}

// senders returns the sides that some labels name: one, unless they contradict
// each other or none is a direction.
func (d directions) senders(labels []label) (named []side) {
	for _, l := range labels {
		v := d[l.field]
		if v == nil || v.mixed || slices.Contains(v.words[:], "") {
			continue
		}
		for _, from := range []side{editorSide, agentSide} {
			if v.words[from] == l.word && !slices.Contains(named, from) {
				named = append(named, from)
			}
		}
	}
	return named
}

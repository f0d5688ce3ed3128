package projections

import (
	"cmp"
	"encoding/json"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/plainjson"
)

// Actors is a list of actors, each as "kind:id". It is the text of a JSON array, or empty,
// so that a struct which holds one can be compared with ==.
type Actors string

// List returns the actors.
func (a Actors) List() []string {
	if a == "" {
		return nil
	}
	var list []string
	_ = json.Unmarshal([]byte(a), &list) // What is no array lists nobody.
	return list
}

// MarshalJSON writes an array.
func (a Actors) MarshalJSON() ([]byte, error) { return []byte(cmp.Or(a, "[]")), nil }

// UnmarshalJSON reads an array.
func (a *Actors) UnmarshalJSON(data []byte) error {
	var list []string
	err := json.Unmarshal(data, &list)
	*a = actorsOf(list)
	return err
}

func (a Actors) with(actor fsm.Actor) Actors { return actorsOf(append(a.List(), actor.String())) }

func actorsOf(list []string) Actors {
	if len(list) == 0 {
		return ""
	}
	text, _ := plainjson.Marshal(list) // Strings always encode.
	return Actors(text)
}

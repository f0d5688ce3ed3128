package projections

import (
	"encoding/binary"
	"iter"
	"maps"
	"slices"
	"time"
	"unique"

	"github.com/turnstile/turnstile/fsm"
)

// sessionRow is an [fsm.Summary] in a third of the memory.
type sessionRow struct {
	id      string
	version uint64
	updated time.Time
	labels  labelSet
	traits  unique.Handle[traits]
	// cwd is no trait, since each session may have its own.
	cwd unique.Handle[string]
	// frozen says that a checkpoint may be reading the row, so a change needs a copy.
	frozen bool
}

// traits is the part of a summary that many sessions have in common.
type traits struct {
	phase                       fsm.Phase
	level                       fsm.Level
	agent, mode, model          string
	thought                     fsm.Thought
	openRequests, contextTokens int
	inTurn, inferred            bool
}

// newSessionRow returns the row of a session that has no events yet.
func newSessionRow(id string) *sessionRow { return &sessionRow{id: id, traits: noTraits, cwd: noCwd} }

var (
	noTraits = unique.Make(traits{})
	noCwd    = unique.Make("")
)

// set takes all of a summary but its id and labels.
func (r *sessionRow) set(s *fsm.Summary) {
	r.version, r.updated = s.Version, s.Updated
	t := traits{
		phase: s.Phase, level: s.Level, agent: s.Agent, mode: s.Mode, model: s.Model, thought: s.Thought,
		openRequests: s.OpenRequests, contextTokens: s.ContextTokens, inTurn: s.InTurn, inferred: s.Inferred,
	}
	if t != r.traits.Value() {
		r.traits = unique.Make(t)
	}
	if s.Cwd != r.cwd.Value() {
		r.cwd = unique.Make(s.Cwd)
	}
}

// evolve applies an event. Few change the labels, and those replace them all.
func (r *sessionRow) evolve(event *fsm.Event) {
	summary := r.withLabels(nil).Evolve(*event)
	r.set(&summary)
	if _, relabels := event.Data.(fsm.LabelsChanged); relabels || summary.Labels != nil {
		r.labels = packLabels(summary.Labels)
	}
}

func (r *sessionRow) summary() fsm.Summary { return r.withLabels(r.labels.unpack()) }

func (r *sessionRow) withLabels(labels map[string]string) fsm.Summary {
	t := r.traits.Value()
	return fsm.Summary{
		ID: r.id, Version: r.version, Updated: r.updated, Cwd: r.cwd.Value(), Labels: labels,
		Phase: t.phase, Level: t.level, Agent: t.agent, Mode: t.mode, Model: t.model, Thought: t.thought,
		OpenRequests: t.openRequests, ContextTokens: t.contextTokens, InTurn: t.inTurn, Inferred: t.inferred,
	}
}

func (r *sessionRow) phase() fsm.Phase { return r.traits.Value().phase }

// label is a key and its value, each after its length in four bytes.
type label string

func newLabel(key, value string) label {
	packed := binary.BigEndian.AppendUint32(nil, uint32(len(key)))
	packed = append(packed, key...)
	packed = binary.BigEndian.AppendUint32(packed, uint32(len(value)))
	return label(append(packed, value...))
}

// labelSet is labels one after another, by key. A map of one would take 300 bytes.
type labelSet string

func packLabels(labels map[string]string) (set labelSet) {
	if len(labels) == 0 {
		return ""
	}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		set += labelSet(newLabel(key, labels[key]))
	}
	return set
}

// all yields labels that share the set's memory.
func (set labelSet) all() iter.Seq[label] {
	return func(yield func(label) bool) {
		for rest := string(set); rest != ""; {
			_, after := cutText(rest)
			_, after = cutText(after)
			if !yield(label(rest[:len(rest)-len(after)])) {
				return
			}
			rest = after
		}
	}
}

func (set labelSet) unpack() map[string]string {
	if set == "" {
		return nil
	}
	labels := map[string]string{}
	set.unpackInto(labels)
	return labels
}

func (set labelSet) unpackInto(labels map[string]string) {
	for l := range set.all() {
		key, rest := cutText(string(l))
		labels[key], _ = cutText(rest)
	}
}

func cutText(packed string) (text, rest string) {
	end := 4 + binary.BigEndian.Uint32([]byte(packed[:4]))
	return packed[4:end], packed[end:]
}

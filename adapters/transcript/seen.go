package transcript

import (
	"context"
	"encoding/hex"
	"errors"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
)

// sourceBytes is how much of a file's hash names it as a source.
const sourceBytes = 8

// target is a session that the file touches.
type target struct {
	id string
	// marks are those that the session held when the import began.
	marks []fsm.Mark
	// source is the session's name for this file, and seen is how many of the
	// file's messages it had already seen.
	source string
	seen   int

	// sent is the newest message that this import has sent to the session, and
	// marked is the count of the newest one that appended.
	sent   step
	marked int
	opened bool
}

// findSeen is the first pass. It finds how much of the file each session has seen,
// under whatever name and layout, and stops at a bad line as the second will.
func (im *importer) findSeen(ctx context.Context) error {
	end, err := im.match(ctx)
	if err != nil {
		return err
	}
	if again, err := im.recallEarlierMarks(ctx, end.count); err != nil {
		return err
	} else if again {
		if _, err := im.match(ctx); err != nil {
			return err
		}
	}
	for _, t := range im.order {
		if t.source == "" {
			t.source = hex.EncodeToString(end.hash[:sourceBytes])
		}
	}
	return nil
}

// match gives each session the longest of its marks that the file starts with,
// and returns the file's last good message.
func (im *importer) match(ctx context.Context) (last step, _ error) {
	type candidate struct {
		*target
		fsm.Mark
	}
	byCount, met := map[int][]candidate{}, map[*target]bool{}
	for s, err := range im.steps() {
		if _, bad := errors.AsType[*LineError](err); bad {
			break
		} else if err = errors.Join(err, context.Cause(ctx)); err != nil {
			return last, err
		}
		// No mark of this file can lie before the session's first message in it.
		for _, call := range s.calls {
			t, err := im.targetOf(ctx, call.Session)
			if err != nil {
				return last, err
			}
			if !met[t] {
				met[t] = true
				for _, mark := range t.marks {
					byCount[mark.Count] = append(byCount[mark.Count], candidate{t, mark})
				}
			}
		}
		for _, c := range byCount[s.count] {
			if s.mark(c.Source) == c.Mark {
				c.source, c.seen = c.Source, c.Count
			}
		}
		last = s
	}
	return last, nil
}

func (im *importer) targetOf(ctx context.Context, session string) (*target, error) {
	if t, ok := im.targets[session]; ok {
		return t, nil
	}
	t := &target{id: session}
	// An id that cannot be stored is left to the second pass, which names its line.
	if eventlog.CheckSession(session) == nil {
		state, err := im.host.Session(session).State(ctx)
		if err != nil && !errors.Is(err, fsm.ErrNoSession) {
			return nil, err
		}
		t.marks = state.Marks()
	}
	im.targets[session], im.order = t, append(im.order, t)
	return t, nil
}

// recallEarlierMarks serves a file that is a shortened or damaged copy of one that
// was imported. A state keeps only a source's newest mark, which then lies past
// the file's end, but each commit has its own. These marks get no source, so that
// what follows them is imported and not taken as seen.
func (im *importer) recallEarlierMarks(ctx context.Context, count int) (found bool, _ error) {
	for _, t := range im.order {
		earlier := map[string]fsm.Mark{}
		for _, mark := range t.marks {
			if mark.Count > count && t.seen < count {
				earlier[mark.Source] = fsm.Mark{}
			}
		}
		if len(earlier) == 0 {
			continue
		}
		for event, err := range im.host.Session(t.id).Events(ctx, 0) {
			if err != nil {
				return false, err
			}
			mark := event.Note.Mark
			if _, longer := earlier[mark.Source]; longer && mark.Count <= count {
				earlier[mark.Source] = fsm.Mark{Count: mark.Count, Hash: mark.Hash}
			}
		}
		for _, mark := range earlier {
			if mark.Count > t.seen {
				t.marks, found = append(t.marks, mark), true
			}
		}
	}
	return found, nil
}

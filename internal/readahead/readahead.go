// Package readahead tells a log how little of a session a reader may want.
//
// A log that fetches commits in large pages wastes most of one on a reader that stops
// early. The hint travels in the context, so that it passes through whatever wraps the
// log, and a log may ignore it.
package readahead

import "context"

type key struct{}

// Expect returns a context under which a read fetches this many commits at first, and
// more only when they have been taken.
func Expect(ctx context.Context, commits int) context.Context {
	return context.WithValue(ctx, key{}, commits)
}

// Probe returns a context for a read that may want only one commit, from a position that
// may lie past the session's end. Such a read yields nothing, or else reports damage.
func Probe(ctx context.Context) context.Context { return Expect(ctx, 1) }

// Expected returns the commits that a reader expects, which is 1 for a probe and 0 if
// it has not said.
func Expected(ctx context.Context) int {
	commits, _ := ctx.Value(key{}).(int)
	return commits
}

// Package parallel runs a bounded number of calls side by side, and waits for all.
package parallel

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// Each calls do for each name, at most limit at a time. The first error ends the
// context of the other calls, and is returned.
func Each(ctx context.Context, limit int, names []string, do func(context.Context, string) error) error {
	if len(names) == 1 {
		return do(ctx, names[0])
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for _, name := range names {
		group.Go(func() error { return do(ctx, name) })
	}
	return group.Wait()
}

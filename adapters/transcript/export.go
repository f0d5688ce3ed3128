package transcript

import (
	"context"

	"github.com/turnstile/turnstile"
)

// restore hands an export to the host, which keeps its versions, times and actors.
func (im *importer) restore(ctx context.Context) error {
	note := func(p turnstile.Progress) {
		im.stats.Messages, im.stats.Bytes = p.Commits, im.input.read
		im.stats.Sessions, im.stats.Events, im.stats.Erased = p.Sessions, p.Added, p.Erased
	}
	done, err := im.host.Restore(ctx, asUTF8(im.input.fromStart()), turnstile.OnProgress(func(p turnstile.Progress) {
		note(p)
		if im.config.Progress != nil {
			im.config.Progress(im.stats)
		}
	}))
	note(done)
	return err
}

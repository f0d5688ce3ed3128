package backup

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/jsonsplit"
)

// maxObjectBytes leaves room for a commit that has been escaped and indented.
const maxObjectBytes = 8 * eventlog.MaxCommitBytes

// nextObject returns an export's next object, which is valid until the next call, and
// its line. With [io.EOF] or the reader's own error the line is 0.
func nextObject(export *jsonsplit.Splitter) ([]byte, int, error) {
	object, line, err := export.Next()
	switch {
	case err == nil || line == 0:
		return object, line, err
	case errors.Is(err, fsm.ErrTooLarge):
		return nil, line, fmt.Errorf("%w: the line is over the limit of %d bytes", ErrBadExport, maxObjectBytes)
	case json.Valid(object):
		// It is only not UTF-8. A commit is copied as it was stored, whatever its bytes.
		return object, line, nil
	case errors.Is(err, jsonsplit.ErrUnclosed):
		// An export's last frame says whether it is whole, not a bracket after it.
		return nil, 0, io.EOF
	}
	return nil, line, fmt.Errorf("%w: the line is cut short or is not JSON; %s", ErrBadExport, remedyCut)
}

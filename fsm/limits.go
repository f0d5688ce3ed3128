package fsm

import "time"

// Limits that refuse. What exceeds one fails with [ErrTooLarge].
const (
	// MaxNameBytes limits ids, keys, actors, traces and the values of settings.
	MaxNameBytes = 1 << 10
	// MaxPathBytes limits a session's working directory.
	MaxPathBytes = 4 << 10
	// MaxLabels limits the labels of a session.
	MaxLabels = 32
	// MaxLabelBytes limits a label's key, and its value.
	MaxLabelBytes = 256
	// MaxPending limits the requests that are open at once in a session.
	MaxPending = 1000
	// MaxPendingIDBytes limits the keys, kinds, tool call ids, traces and reject
	// options of those requests together, so that one commit can end them all.
	MaxPendingIDBytes = 192 << 10
	// MaxOptions limits the options of a request.
	MaxOptions = 64
	// MaxOptionBytes limits the text of those options together.
	MaxOptionBytes = 256 << 10
	// MaxGrants limits the remembered answers of a session.
	MaxGrants = 256
	// MaxFreezes limits the freezes that are in force at once.
	MaxFreezes = 256
	// MaxScopeFreezes limits those that were made within one [Scope]. All scopes together
	// may make half of MaxFreezes.
	MaxScopeFreezes = 16
	// MaxApprovals limits the approvals that a request can need.
	MaxApprovals = 16
)

// Limits that shorten, because an agent's facts cannot be refused.
const (
	// MaxTextBytes limits a request's input, content, command and paths, and an
	// activity's content and thought. More is stored as a marked preview, or as
	// [Env.Shorten] has it: a host keeps the changed lines of diffs.
	MaxTextBytes = 64 << 10
	// MaxTitleBytes limits a request's title and description in the same way.
	MaxTitleBytes = 16 << 10
	// MaxCatalogBytes limits the catalogs of one report. A catalog that does
	// not fit loses its descriptions, and then its choices.
	MaxCatalogBytes = 256 << 10
	// MaxSettings limits the settings of a session. Further options are not tracked.
	MaxSettings = 64
	// MaxRemembered is how many resolutions, idempotency keys and imported
	// sources a State keeps.
	MaxRemembered = 256
)

// DefaultTimeout is the deadline of a request that has no link to end it and
// names no timeout, so that a caller that dies leaves no orphan.
const DefaultTimeout = time.Hour

// MaxHookWait is the latest deadline of a hook's request. An agent runs the call if it
// gives up on its hook first, so it must be told to wait longer than this.
const MaxHookWait = 24 * time.Hour

// checkNames takes pairs of a description and a value.
func checkNames(pairs ...string) error {
	for i := 0; i < len(pairs); i += 2 {
		if err := checkText(pairs[i], pairs[i+1], MaxNameBytes); err != nil {
			return err
		}
	}
	return nil
}

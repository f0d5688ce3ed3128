package embedded

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"time"

	"github.com/turnstile/turnstile/eventlog"
)

// isolateTimeout bounds how long the server is held up for its clients to be
// dropped, since it logs with locks held.
const isolateTimeout = time.Second

var errDamageNoted = errors.New("the server found a damaged block")

// What the server logs when it cannot write, and when it is about to cut a
// block short at a record that it cannot parse.
var (
	writeFailed  = regexp.MustCompile(`(?i)critical write error|will be disabled|disabling jetstream`)
	recordBroken = regexp.MustCompile(`^Filestore \[(TURNSTILE_[\w+-]+)\].* corrupt record state`)
)

// What the server logs of a staged batch, whose store is named by a hash: that it
// cannot write one, and anything at all, such as that a crash has lost the rest of one.
var (
	stagingFailed = regexp.MustCompile(`^Filestore \[[0-9A-Za-z]{8}\] Critical write error`)
	aboutStaging  = regexp.MustCompile(`^Filestore \[[0-9A-Za-z]{8}\] |Failed restoring partial batch write`)
)

// serverLog passes on what the server logs. That is also the only way to learn
// that a write has failed, after which the server stores nothing more until it
// is started again, or that it has met damage, which it would hide.
type serverLog struct{ *holder }

func (s serverLog) Noticef(string, ...any) {}
func (s serverLog) Debugf(string, ...any)  {}
func (s serverLog) Tracef(string, ...any)  {}

func (s serverLog) Warnf(format string, args ...any) { s.pass(fmt.Sprintf(format, args...)) }

func (s serverLog) Errorf(format string, args ...any) { s.pass(fmt.Sprintf(format, args...)) }

func (s serverLog) Fatalf(format string, args ...any) { s.fail(fmt.Errorf(format, args...)) }

func (s serverLog) pass(text string) {
	if stagingFailed.MatchString(text) {
		s.staging.abandon()
	}
	if aboutStaging.MatchString(text) {
		// No commit depends on it. If the disk is at fault, the stream's own write will say so.
		s.logger.Debug("the store's server has given up a batch", "text", text)
		return
	}
	s.logger.Warn("the store's server reports a problem", "text", text)
	if writeFailed.MatchString(text) {
		s.fail(fmt.Errorf("the store could not be written; check the disk's free space and permissions: %s", text))
	}
	if match := recordBroken.FindStringSubmatch(text); match != nil && !s.failed() {
		// Once it is cut short the block looks sound, so the next inspection needs a note.
		if err := replaceFile(filepath.Join(s.dir, streamsDir, match[1], damageNote), []byte(text)); err != nil {
			s.fail(fmt.Errorf("%w: %s: %w", eventlog.ErrCorrupt, text, err))
		} else {
			s.fail(errDamageNoted)
		}
		select {
		case <-s.isolated:
		case <-time.After(isolateTimeout):
		}
	}
}

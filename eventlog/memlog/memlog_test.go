package memlog_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"go.uber.org/goleak"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/logtest"
	"github.com/turnstile/turnstile/eventlog/memlog"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformance(t *testing.T) {
	logtest.Run(t, func(*testing.T) eventlog.Log { return memlog.New() })
}

func Example() {
	ctx, log := context.Background(), memlog.New()
	defer log.Close()

	position, err := log.Append(ctx, logtest.Commit("sess_1", 1, 1), 0)
	fmt.Println(position, err)

	// A second writer that has not seen the first commit loses.
	_, err = log.Append(ctx, logtest.Commit("sess_1", 1, 1), 0)
	fmt.Println(errors.Is(err, eventlog.ErrConflict))
	// Output:
	// 1 <nil>
	// true
}

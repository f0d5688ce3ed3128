package natslog_test

import (
	"bytes"
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/logtest"
	"github.com/turnstile/turnstile/eventlog/natslog"
	"github.com/turnstile/turnstile/internal/natstest"
)

// When a partition heals, the old leader and the new one both get a publish. The
// old one answers first, because refusing needs no quorum.
func TestADeposedLeadersRefusalProvesNothing(t *testing.T) {
	t.Parallel()
	nc := natstest.Connect(t, natstest.Cluster(t).URL())
	log := open(t, nc, natslog.WithReplicas(3))

	after := add(t, log, "behind", 0)
	var refused atomic.Bool
	_, err := nc.Subscribe("turnstile.default.log.behind", func(msg *nats.Msg) {
		if !refused.Swap(true) {
			_ = msg.Respond([]byte(`{"error":{"code":400,"err_code":10071,"description":"wrong last sequence: 0"}}`))
		}
	})
	ok(t, err)
	add(t, log, "behind", after)

	_, err = nc.Subscribe("turnstile.default.log.busy", func(msg *nats.Msg) {
		_ = msg.Respond([]byte(`{"error":{"code":400,"err_code":10164,"description":"wrong last sequence"}}`))
	})
	ok(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if _, err := log.Append(ctx, logtest.Commit("busy", 1, 1), 0); err != nil {
		fails(t, err, eventlog.ErrUnknownOutcome)
	}
}

// A host may know of commits that the leader it has reconnected to has never seen.
func TestALeaderThatIsCutOffIsNotTakenForDamage(t *testing.T) {
	t.Parallel()
	nc := natstest.Connect(t, natstest.Cluster(t).URL(), nats.SetCustomDialer(&wire{incoming: func(data []byte) []byte {
		return bytes.ReplaceAll(data, []byte(`"active":`), []byte(`"silent":`))
	}}))
	add(t, open(t, nc, natslog.WithReplicas(3)), "s", 0)
	_, err := positions(t, open(t, nc, natslog.WithTimeout(4*time.Second)), "s", 2)
	fails(t, err, eventlog.ErrUnavailable)
}

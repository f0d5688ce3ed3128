package natslog

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// ErrUnsuitable means that the server is too old, or that an existing stream
// has settings under which commits could be lost or misread.
var ErrUnsuitable = errors.New("unsuitable for a log")

// metadataID is the key of the log's ID in its stream's metadata.
const metadataID = "turnstile.id"

// duplicateWindow is the least that the server allows. The log uses no message
// ids, and a starting server reads every message in the window to look for them.
const duplicateWindow = 100 * time.Millisecond

// awaitStream returns once the log's stream exists, or absent gives up.
func (l *Log) awaitStream(ctx context.Context, absent func(context.Context) error) error {
	for {
		_, err := l.client.begin(ctx).info(l.names.logStream, infoRequest{})
		if !hasCode(err, codeNoStream) {
			return err
		}
		if err := absent(ctx); err != nil {
			return err
		}
	}
}

// prepare finds or creates both streams, and reports whether batches can pay.
func (l *Log) prepare(c *call) (groups bool, err error) {
	var version string
	err = c.retry(func() error {
		version = c.nc.ConnectedServerVersion()
		if version == "" {
			return errDisconnected
		}
		return nil
	})
	if err != nil {
		return false, err
	}
	if !versionAtLeast(version, 2, 11) {
		return false, fmt.Errorf("the server is %w: it is version %s; upgrade to 2.11 or later", ErrUnsuitable, version)
	}
	want := l.logConfig()
	want.AllowAtomicPublish = versionAtLeast(version, 2, 12)
	stream, err := c.find(want)
	if hasCode(err, codeNoStream) {
		stream, err = l.create(c, want)
	}
	if err != nil {
		return false, err
	}
	l.id, l.replicas = stream.Metadata[metadataID], stream.Replicas
	// Before 2.15 a single server syncs each message of a batch, which then only costs.
	groups = stream.AllowAtomicPublish && (l.replicas > 1 || versionAtLeast(version, 2, 15))
	return groups, l.ensureBuckets(c)
}

// create makes both streams or neither, since one alone would use up the quota that
// a second try needs. The buckets come first, because only they are safe to delete.
func (l *Log) create(c *call, want jetstream.StreamConfig) (*jetstream.StreamConfig, error) {
	if _, err := c.ensure(l.bucketConfig()); err != nil {
		return nil, err
	}
	stream, err := c.ensure(want)
	if _, answered := errors.AsType[*apiError](err); answered && isRefusal(err) {
		_, _ = invoke(c, "STREAM.DELETE."+l.names.bucketStream, struct{}{}, nil) // the refusal is what matters
	}
	return stream, err
}

// ensureBuckets creates the buckets' stream if need be. They can be deleted at
// any time, so where a quota is required and none was given, they get the log's.
func (l *Log) ensureBuckets(c *call) error {
	want := l.bucketConfig()
	_, err := c.ensure(want)
	if !hasCode(err, codeMaxBytesRequired) {
		return err
	}
	log, err := c.info(l.names.logStream, infoRequest{})
	if err != nil {
		return err
	}
	want.MaxBytes = log.Config.MaxBytes
	_, err = c.ensure(want)
	return err
}

func versionAtLeast(version string, wantMajor, wantMinor int) bool {
	var major, minor int
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor) // what is unreadable counts as too old
	return major > wantMajor || major == wantMajor && minor >= wantMinor
}

func (l *Log) logConfig() jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name:        l.names.logStream,
		Description: "Turnstile: the commits of all sessions",
		Subjects:    []string{l.names.log + "*"},
		Replicas:    l.replicas,
		MaxBytes:    l.maxBytes,
		Discard:     jetstream.DiscardNew,
		Duplicates:  duplicateWindow,
		DenyDelete:  true,
		AllowDirect: true,
		RePublish:   &jetstream.RePublish{Source: l.names.log + "*", Destination: l.names.live + "{{wildcard(1)}}"},
		Metadata:    map[string]string{metadataID: rand.Text()},
	}
}

func (l *Log) bucketConfig() jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name:              l.names.bucketStream,
		Description:       "Turnstile: snapshots, checkpoints and leases",
		Subjects:          []string{l.names.buckets + "*.*"},
		Replicas:          l.replicas,
		MaxBytes:          l.maxBytes,
		Discard:           jetstream.DiscardNew,
		Duplicates:        duplicateWindow,
		MaxMsgsPerSubject: 1,
	}
}

// ensure returns the settings of a stream, which it creates if need be.
func (c *call) ensure(want jetstream.StreamConfig) (*jetstream.StreamConfig, error) {
	var found response
	err := c.retry(func() (err error) {
		found, err = c.info(want.Name, infoRequest{})
		if !hasCode(err, codeNoStream) {
			return err
		}
		found, err = invoke(c, "STREAM.CREATE."+want.Name, want, nil)
		switch {
		case hasCode(err, codeStreamExists), err == nil && found.Config == nil:
			return errBehind // another host was first
		case hasCode(err, codeSubjectsTaken):
			return fmt.Errorf("the account is %w: another stream takes the subjects %s; choose another namespace", ErrUnsuitable, want.Subjects[0])
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return suitable(found, want)
}

// find returns the settings of a stream that exists.
func (c *call) find(want jetstream.StreamConfig) (*jetstream.StreamConfig, error) {
	found, err := c.info(want.Name, infoRequest{})
	if err != nil {
		return nil, err
	}
	return suitable(found, want)
}

func suitable(found response, want jetstream.StreamConfig) (*jetstream.StreamConfig, error) {
	if faults := faultsOf(*found.Config, want); len(faults) > 0 {
		return nil, fmt.Errorf("the stream %s is %w: %s; change its settings, or choose another namespace",
			want.Name, ErrUnsuitable, strings.Join(faults, "; "))
	}
	return found.Config, nil
}

// faultsOf lists what makes an existing stream unsafe to use in place of want.
func faultsOf(have, want jetstream.StreamConfig) []string {
	var faults []string
	fault := func(found bool, format string, args ...any) {
		if found {
			faults = append(faults, fmt.Sprintf(format, args...))
		}
	}
	fault(!slices.Equal(have.Subjects, want.Subjects), "its subjects are %q, not %q", have.Subjects, want.Subjects)
	fault(have.SubjectTransform != nil, "it transforms subjects")
	fault(have.Mirror != nil || len(have.Sources) > 0, "it copies from other streams")
	fault(have.Retention != jetstream.LimitsPolicy, "its retention is %v, not Limits", have.Retention)
	fault(have.NoAck, "it sends no acknowledgements")
	fault(have.Sealed, "it is sealed")
	fault(have.DenyPurge, "it denies purges")
	fault(have.Replicas < want.Replicas, "it has %d replicas, not %d", have.Replicas, want.Replicas)
	fault(have.Storage != jetstream.FileStorage, "it is stored in memory")
	fault(have.PersistMode == jetstream.AsyncPersistMode, "its persist mode is async")
	fault(have.MaxAge > 0, "max_age discards messages after %v", have.MaxAge)
	fault(max(have.MaxMsgsPerSubject, 0) != want.MaxMsgsPerSubject, "max_msgs_per_subject is %d", have.MaxMsgsPerSubject)
	fault((have.MaxMsgs > 0 || have.MaxBytes > 0) && have.Discard != jetstream.DiscardNew, "max_msgs or max_bytes discards old messages")
	fault(have.AllowRollup, "it allows roll-ups")
	fault(have.AllowMsgTTL, "it lets messages expire")
	fault(have.AllowMsgCounter, "it holds counters")
	fault(want.AllowDirect && !have.AllowDirect, "it does not allow direct gets")
	if want.RePublish != nil {
		fault(have.RePublish == nil || *have.RePublish != *want.RePublish, "it does not republish to %s", want.RePublish.Destination)
	}
	if want.Metadata != nil {
		id := have.Metadata[metadataID]
		fault(id == "" || !isPlain(id), "its metadata has no valid %s", metadataID)
	}
	return faults
}

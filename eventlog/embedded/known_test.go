package embedded

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

func TestTheInspectionKnowsTheServerThatThisModuleRequires(t *testing.T) {
	if !knownServers.MatchString(server.VERSION) {
		t.Fatalf("nats-server %s would go uninspected", server.VERSION)
	}
}

func TestTheFilesOfAnUnknownServerAreLeftAlone(t *testing.T) {
	const stream = logPrefix + "default"
	for _, version := range []string{"2.16.0", "2.15.4-RC.1", "3.0.0"} {
		dir := t.TempDir()
		// The known format would have this for a torn write, and the stream for an empty one.
		block := filepath.Join(dir, streamsDir, stream, "msgs", "1.blk")
		if err := errors.Join(os.MkdirAll(filepath.Dir(block), 0o700), os.WriteFile(block, []byte("new"), 0o600),
			os.WriteFile(filepath.Join(dir, salvageFile), nil, 0o600)); err != nil {
			t.Fatal(err)
		}
		a, err := inspect(dir, false, version, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		if _, err := a.confirm(nil); err == nil {
			t.Errorf("%s: a log that the server did not load was accepted", version)
		}
		if data, err := os.ReadFile(block); string(data) != "new" {
			t.Errorf("%s: the block holds %q (%v)", version, data, err)
		}
	}
}

package embedded_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"golang.org/x/sys/unix"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/embedded"
	"github.com/turnstile/turnstile/eventlog/natslog"
	"github.com/turnstile/turnstile/internal/natstest"
)

const memory = "/dev/shm"

func init() {
	roles["write until killed"] = writeUntilKilled
	roles["write batches"] = func(log eventlog.Log, session string) error { return writeBatches(log, os.Args[1], session, os.Stdout) }
	roles["fill the memory"] = fillTheMemory
	if options := os.Getenv(mountVariable); options != "" {
		mountMemory(options)
	}
}

// link is where the server stages the batches of the default namespace.
func link(dir string) string { return filepath.Join(dir, logDir, "batches") }

// stagingFolder waits until a store stages its batches in memory, and returns where.
func stagingFolder(t *testing.T, dir string) string {
	t.Helper()
	var system unix.Statfs_t
	writable := unix.Access(memory, unix.W_OK) == nil && unix.Statfs(memory, &system) == nil
	if !writable || system.Type != unix.TMPFS_MAGIC || system.Bavail*uint64(system.Bsize) < 32<<20 {
		t.Skip("there is no room in", memory)
	}
	var target string
	eventually(t, "batches are staged in memory", func() bool {
		target, _ = os.Readlink(link(dir))
		return exists(target)
	})
	return filepath.Dir(target)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	poll, deadline := time.Tick(10*time.Millisecond), time.After(3*time.Minute)
	for !holds() {
		select {
		case <-poll:
		case <-deadline:
			t.Fatal("it is still not so that", what)
		}
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// writeBatches writes until the store has taken some commits as a batch.
func writeBatches(log eventlog.Log, dir, name string, out io.Writer) error {
	count := func() (batches int) {
		blocks, _ := filepath.Glob(filepath.Join(dir, logDir, "msgs", "*.blk"))
		for _, path := range blocks {
			data, _ := os.ReadFile(path)
			batches += bytes.Count(data, []byte("Nats-Batch-Commit"))
		}
		return batches
	}
	before := count()
	for round := range 60 {
		if err := crowd(log, fmt.Sprint(name, round), 64, 4, out); err != nil || count() > before {
			return err
		}
	}
	return errors.New("no batch was stored")
}

func writeUntilKilled(log eventlog.Log, name string) error {
	return crowd(log, name, 256, 1000, os.Stdout)
}

func TestBatchesAreStagedInAPrivateFolderThatGoesWithTheHolder(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	log := open(t, dir)
	folder := stagingFolder(t, dir)
	if info, err := os.Stat(folder); err != nil || info.Mode().Perm() != 0o700 || filepath.Dir(folder) != memory {
		t.Fatalf("%s: got %v and %v, want a private folder in %s", folder, info, err, memory)
	}
	acknowledged := start(t, "write batches", dir, "s").finish(t)

	open(t, t.TempDir())
	if stagingFolder(t, dir) != folder {
		t.Fatal("the holder of another store has removed a folder that was in use")
	}
	expectOnce(t, log, acknowledged)
	ok(t, log.Close())
	if exists(folder) || exists(link(dir)) {
		t.Fatal("the folder or the link to it is still there")
	}
}

func TestAGuestsNamespaceIsStagedInMemoryToo(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	open(t, dir, embedded.WithNamespace("other"))
	start(t, "write batches", dir, "s").finish(t)
	stagingFolder(t, dir)
}

func TestAStagingFolderThatIsRemovedIsReplaced(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	log := open(t, dir)
	folder := stagingFolder(t, dir)
	ok(t, os.RemoveAll(folder))
	// Whoever takes the name gets nothing.
	ok(t, os.Mkdir(folder, 0o700))
	defer os.RemoveAll(folder)
	acknowledged := start(t, "write", dir, "a").finish(t)
	if found, _ := os.ReadDir(folder); len(found) > 0 {
		t.Fatalf("the server has written %v to a folder that is not its own", found)
	}

	stagingFolder(t, dir)
	expectOnce(t, log, append(acknowledged, start(t, "write batches", dir, "b").finish(t)...))
}

func TestAHolderThatIsKilledInMidBatchLosesNothing(t *testing.T) {
	t.Parallel()
	for name, after := range map[string]func(t *testing.T, dir, folder string) string{
		"with its folder": func(_ *testing.T, dir, _ string) string { return dir },
		"without its folder": func(t *testing.T, dir, folder string) string {
			ok(t, os.RemoveAll(folder))
			return dir
		},
		"copied": func(t *testing.T, dir, _ string) string {
			copied := t.TempDir()
			ok(t, os.CopyFS(copied, os.DirFS(dir)))
			return copied
		},
		"then opened by the first release": func(t *testing.T, dir, folder string) string {
			ok(t, os.RemoveAll(folder))
			writeAsTheFirstRelease(t, dir)
			return dir
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			holder := start(t, "write until killed", dir, "s")
			acknowledged := holder.read(1)
			folder := stagingFolder(t, dir)
			acknowledged = append(acknowledged, killInMidBatch(t, holder, dir)...)

			var warnings bytes.Buffer
			log := open(t, after(t, dir, folder), embedded.WithLogger(slog.New(slog.NewTextHandler(&warnings, nil))))
			expectOnce(t, log, acknowledged)
			fill(t, log, "later", 2)
			ok(t, log.Close())
			if warnings.Len() > 0 {
				t.Errorf("the next holder was not quiet: %s", &warnings)
			}
			// A holder in another test may have come first, and still be at it.
			eventually(t, "the dead holder's folder is gone", func() bool { return !exists(folder) })
		})
	}
}

// writeAsTheFirstRelease stores batches through a server that meets the link as it was left.
func writeAsTheFirstRelease(t *testing.T, dir string) {
	t.Helper()
	s, err := server.NewServer(&server.Options{DontListen: true, JetStream: true, StoreDir: dir, SyncAlways: true, NoLog: true, NoSigs: true})
	ok(t, err)
	s.Start()
	defer s.WaitForShutdown()
	defer s.Shutdown()
	nc := natstest.Connect(t, "", nats.InProcessServer(s))
	defer nc.Close()
	log, err := natslog.Open(t.Context(), nc, natslog.WithTimeout(3*time.Minute))
	ok(t, err)
	ok(t, errors.Join(writeBatches(log, dir, "earlier", io.Discard), log.Close()))
}

// killInMidBatch stops a holder again and again as its log grows, until that ends in
// part of a batch. It returns the holder's unread lines.
func killInMidBatch(t *testing.T, holder *process, dir string) []string {
	t.Helper()
	lines := make(chan []string, 1)
	go func() { lines <- holder.read(-1) }()
	for seen := int64(0); len(lines) == 0; {
		if _, size := lastBlock(dir); size == seen {
			continue
		}
		ok(t, holder.Process.Signal(syscall.SIGSTOP))
		_, err := syscall.Wait4(holder.Process.Pid, nil, syscall.WUNTRACED, nil)
		ok(t, err)
		path, size := lastBlock(dir)
		seen = size
		if endsInMidBatch(t, path) {
			ok(t, holder.Process.Kill())
			return append(<-lines, holder.kill()...)
		}
		ok(t, holder.Process.Signal(syscall.SIGCONT))
	}
	t.Fatal("the holder was never seen in mid-batch")
	return nil
}

func lastBlock(dir string) (path string, size int64) {
	for index := 1; ; index++ {
		next := filepath.Join(dir, logDir, "msgs", fmt.Sprint(index, ".blk"))
		info, err := os.Stat(next)
		if err != nil {
			return path, size
		}
		path, size = next, info.Size()
	}
}

func endsInMidBatch(t *testing.T, path string) bool {
	t.Helper()
	data, err := os.ReadFile(path)
	ok(t, err)
	last := data[max(bytes.LastIndex(data, []byte("NATS/1.0")), 0):]
	return bytes.Contains(last, []byte("Nats-Batch-Id")) && !bytes.Contains(last, []byte("Nats-Batch-Commit"))
}

// mountVariable has the options of a memory file system for a process to mount for itself.
const mountVariable = "EMBEDDED_TEST_MOUNT"

func mountMemory(options string) {
	if err := syscall.Mount("tmpfs", memory, "tmpfs", 0, options); err != nil {
		fmt.Println("cannot mount:", err)
		os.Exit(0)
	}
}

// fillTheMemory leaves room to begin a batch, but not to write it.
func fillTheMemory(log eventlog.Log, name string) error {
	dir := os.Args[1]
	address, err := os.ReadFile(filepath.Join(dir, "address.json"))
	if err != nil {
		return err
	}
	if _, err := os.Readlink(link(dir)); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(memory, "ballast"), make([]byte, 20<<20-12<<10), 0o600); err != nil {
		return err
	}
	if err := writeBatches(log, dir, name, os.Stdout); err != nil {
		return err
	}
	if now, _ := os.ReadFile(filepath.Join(dir, "address.json")); !bytes.Equal(now, address) {
		return errors.New("the server was started again")
	}
	return nil
}

func TestBatchesAreStagedOnDiskWhereMemoryWillNotDo(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ role, mount string }{
		"small":        {"write batches", "size=4k"},
		"read-only":    {"write batches", "ro"},
		"out of files": {"write batches", "nr_inodes=4"},
		"filled later": {"fill the memory", "size=20m"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			cmd := exec.Command(os.Args[0], dir, "s")
			cmd.Env = append(roleEnv(c.role), mountVariable+"="+c.mount)
			// The mount is seen by that process alone.
			cmd.SysProcAttr = &syscall.SysProcAttr{
				Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
				UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
				GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
			}
			out, err := cmd.CombinedOutput()
			if cmd.Process == nil || bytes.HasPrefix(out, []byte("cannot mount")) {
				t.Skipf("a process cannot have mounts of its own: %v %s", err, out)
			}
			if err != nil {
				t.Fatalf("%v: %s", err, out[max(len(out)-500, 0):])
			}
			expectOnce(t, open(t, dir), strings.Split(strings.TrimSpace(string(out)), "\n"))
		})
	}
}

//go:build unix

package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestAHangupHasTheTokensReadAgain(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	file := sh.file("tokens", "old read secret-old\n")
	cmd := sh.process("serve", "--listen", "127.0.0.1:0", "--tokens", file)
	cmd.Stderr = nil
	stdout, stderr := sure(cmd.StdoutPipe()), bufio.NewScanner(sure(cmd.StderrPipe()))
	sure(0, cmd.Start())
	address := strings.Fields(sure(bufio.NewReader(stdout).ReadString('\n')))[2]
	site := &served{t: t, printed: map[string]string{"Listening": address}, client: &http.Client{Transport: &http.Transport{}}}
	defer site.client.CloseIdleConnections()
	reload := func(lines, logged string) {
		t.Helper()
		sure(0, os.WriteFile(file, []byte(lines), 0o600))
		sure(0, cmd.Process.Signal(syscall.SIGHUP))
		for !strings.Contains(stderr.Text(), logged) {
			if !stderr.Scan() || strings.Contains(stderr.Text(), "secret") {
				t.Fatalf("it logged %q, and not %q", stderr.Text(), logged)
			}
		}
	}

	reload("new read secret-new\nbroken secret-line\n", "line 2")
	site.call("secret-new", "GET /v1/me", "", 401)
	stream := site.send("secret-old", "GET /v1/events", "")
	defer stream.Body.Close()
	reload("new read secret-new team=red\n", `route="GET /v1/events"`)
	if rest := string(sure(io.ReadAll(stream.Body))); !strings.Contains(rest, "unauthenticated") {
		t.Errorf("the stream ended with %q", rest)
	}
	site.call("secret-old", "GET /v1/me", "", 401)
	site.call("secret-new", "GET /v1/me", "", 200, `"team":"red"`)
	reload("# nobody\n", "no token is left")
	site.call("secret-new", "GET /v1/me", "", 401)

	sure(0, cmd.Process.Signal(syscall.SIGTERM))
	if err := cmd.Wait(); err != nil {
		t.Error(err)
	}
}

func TestTokensFromAPipeAreNotWithdrawnByAHangup(t *testing.T) {
	reader, writer, err := os.Pipe()
	sure(0, err)
	defer reader.Close()
	sure(writer.WriteString("a read secret\n"))
	sure(0, writer.Close())
	keys := keyring{file: fmt.Sprintf("/dev/fd/%d", reader.Fd())}
	sure(keys.load())
	if _, err := keys.load(); err == nil || !strings.Contains(err.Error(), "not a plain file") {
		t.Errorf("a second reading gives %v", err)
	}
	sure(keys.authenticate(&http.Request{Header: http.Header{"Authorization": {"Bearer secret"}}}))
}

package acp_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/acp"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
)

const roleVariable = "ACP_TEST_ROLE"

func agentCommand(role string) *exec.Cmd {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), roleVariable+"="+role)
	return cmd
}

// actAsAgentIfAsked turns the test binary into an agent, or an agent's child.
func actAsAgentIfAsked() {
	role, address, _ := strings.Cut(os.Getenv(roleVariable), " ")
	switch role {
	case "":
		return
	case "launcher":
		child := agentCommand("stubborn " + address)
		child.Stdout = os.Stdout
		if child.Start() == nil {
			_, _ = bufio.NewReader(os.Stdin).ReadString('\n')
			fmt.Println(permission("0"))
			os.Exit(7)
		}
	case "stubborn":
		// The test sees this process end when the connection does.
		if conn, err := net.Dial("tcp", address); err == nil {
			_, _ = io.Copy(io.Discard, conn)
		}
	}
	os.Exit(1)
}

func realHost(t *testing.T) *turnstile.Host {
	host, err := turnstile.New(memlog.New())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = host.Close() })
	return host
}

func TestTheAgentsWholeTreeEnds(t *testing.T) {
	for _, role := range []string{"launcher", "stubborn"} {
		t.Run(role, func(t *testing.T) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			defer listener.Close()
			fromEditor, editor := io.Pipe()
			gone := make(chan struct{})
			go func() {
				defer close(gone)
				if conn, err := listener.Accept(); err == nil {
					defer conn.Close()
					if role == "launcher" {
						_, _ = io.WriteString(editor, "exit\n")
					} else {
						_ = editor.Close()
					}
					_, _ = io.Copy(io.Discard, conn)
				}
			}()
			var shown bytes.Buffer
			proxy := acp.Proxy{Host: realHost(t)}
			status, err := proxy.Exec(t.Context(), acp.Peer{Reader: fromEditor, Writer: &shown}, agentCommand(role+" "+listener.Addr().String()))
			if <-gone; err != nil || status == 0 {
				t.Fatalf("got status %d and %v", status, err)
			}
			if role == "launcher" {
				equal(t, status, 7)
				equal(t, strings.Count(shown.String(), "\n"), 2) // the dialog and its withdrawal
				audit, _ := proxy.Host.Session("s1").Audit(t.Context())
				equal(t, audit[0].Outcome, fsm.Abandoned)
			}
		})
	}
}

func TestAnAgentThatCannotStartIsAnError(t *testing.T) {
	proxy := acp.Proxy{Host: realHost(t)}
	if status, err := proxy.Exec(t.Context(), acp.Peer{}, exec.Command("no-such-agent")); status != -1 || err == nil {
		t.Fatalf("got status %d and %v", status, err)
	}
}

// letters is an endless reader.
type letters struct{}

func (letters) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte("x"), len(p))), nil }

func TestALineAtTheLimitPassesAndALongerOneIsRefused(t *testing.T) {
	long := func(start string, size int) io.Reader {
		return io.MultiReader(strings.NewReader(start), io.LimitReader(letters{}, int64(size-len(start))), strings.NewReader("\n"))
	}
	agent := io.MultiReader(long("", acp.MaxLineBytes), long(`{"id":5,"method":"session/request_permission","params":"`, acp.MaxLineBytes+1),
		strings.NewReader("last"))
	silent, _ := io.Pipe()
	var toEditor, toAgent bytes.Buffer
	toEditor.Grow(acp.MaxLineBytes + 100)
	proxy := acp.Proxy{Host: realHost(t)}
	if err := proxy.Run(t.Context(), acp.Peer{Reader: silent, Writer: &toEditor}, acp.Peer{Reader: agent, Writer: &toAgent}); err != nil {
		t.Fatal(err)
	}
	equal(t, string(toEditor.Bytes()[acp.MaxLineBytes-1:]), "x\nlast")
	equal(t, gist(gjson.Parse(toAgent.String())), "reply 5 cancelled")
}

package acp_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/acp"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
)

func ExampleProxy_Exec() {
	host, err := turnstile.New(memlog.New())
	if err != nil {
		log.Fatal(err)
	}
	defer host.Close()

	proxy := acp.Proxy{Host: host, Policy: fsm.SetPolicy{Ceiling: new(fsm.LevelAutoEdit)}}
	editor := acp.Peer{Reader: os.Stdin, Writer: os.Stdout}
	status, err := proxy.Exec(context.Background(), editor, exec.Command("gemini", "--acp"))
	log.Println(status, err)
}

func ExampleTracker() {
	tracker := acp.NewTracker()
	for _, message := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"session/new","params":{"cwd":"/project"}}`,
		`{"jsonrpc":"2.0","id":1,"result":{"sessionId":"s1"}}`,
		`{"jsonrpc":"2.0","id":2,"method":"session/prompt","params":{"sessionId":"s1"}}`,
	} {
		calls, err := tracker.Track([]byte(message))
		if err != nil {
			log.Fatal(err)
		}
		for _, call := range calls {
			fmt.Println(call.Session, call.Command.CommandName(), "by", call.Actor)
		}
	}
	// Output:
	// s1 open by agent:agent
	// s1 start turn by user:editor
}

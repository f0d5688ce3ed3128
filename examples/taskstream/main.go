// Command taskstream joins an agent that speaks the task stream to one host, and
// answers it from another.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/taskstream"
	"github.com/turnstile/turnstile/eventlog/embedded"
	"github.com/turnstile/turnstile/fsm"
)

// What the agent says, in this order.
const (
	planning = `{"type":"mode_update","taskId":"t1","currentModeId":"plan",
		"availableModes":[{"id":"plan","name":"Plan"},{"id":"auto_edit","name":"Edit"}]}`
	firstTry = `{"type":"permission_request","taskId":"t1","traceId":"tr1","requestId":"r1",
		"kind":"bash","title":"make deploy","options":["allow","deny","allowOnce"]}`
	editing   = `{"type":"mode_update","taskId":"t1","currentModeId":"auto_edit"}`
	secondTry = `{"type":"permission_request","taskId":"t1","traceId":"tr2","requestId":"r2",
		"kind":"bash","title":"make test","options":["allow","deny","allowOnce"]}`
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "turnstile-taskstream-*")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	store, err := embedded.Open(ctx, dir)
	if err != nil {
		return err
	}
	defer store.Close()
	desktop, err := turnstile.New(store)
	if err != nil {
		return err
	}
	defer desktop.Close()
	phone, err := turnstile.New(store, turnstile.WithActor(fsm.Actor{Kind: fsm.ActorUser, ID: "operator"}))
	if err != nil {
		return err
	}
	defer phone.Close()

	// A real host passes the agent's stdin, and feeds each line of its stdout.
	stdin, toAgent := io.Pipe()
	bridge := taskstream.NewBridge(desktop, toAgent, taskstream.BridgeConfig{Policy: fsm.SetPolicy{Auto: new(true)}})
	defer bridge.Close()
	defer stdin.Close()
	return story(ctx, agent{bridge, bufio.NewScanner(stdin)}, phone.Session("t1"))
}

func story(ctx context.Context, a agent, onPhone *turnstile.Session) error {
	fmt.Println("In plan mode, policy denies a command:")
	if err := a.says(ctx, planning, firstTry); err != nil {
		return err
	}
	a.hears(2)

	fmt.Println("The operator asks for another mode:")
	if err := onPhone.SetMode(ctx, "auto_edit"); err != nil {
		return err
	}
	a.hears(1)

	fmt.Println("Now a command is asked, and the operator allows it:")
	if err := a.says(ctx, editing, secondTry); err != nil {
		return err
	}
	state, err := onPhone.State(ctx)
	if err != nil {
		return err
	}
	if len(state.Pending) == 0 {
		return errors.New("no request is pending")
	}
	if err := onPhone.Allow(ctx, state.Pending[0].ID); err != nil {
		return err
	}
	a.hears(1)
	return nil
}

// agent plays the other end of the stream.
type agent struct {
	bridge *taskstream.Bridge
	stdin  *bufio.Scanner
}

func (a agent) says(ctx context.Context, lines ...string) error {
	for _, line := range lines {
		if err := a.bridge.Feed(ctx, []byte(line)); err != nil {
			return err
		}
	}
	return nil
}

func (a agent) hears(lines int) {
	for ; lines > 0 && a.stdin.Scan(); lines-- {
		fmt.Println(a.stdin.Text())
	}
}

package taskstream_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/taskstream"
	"github.com/turnstile/turnstile/eventlog/memlog"
)

// A request that nobody has answered when its agent goes is denied.
func ExampleBridge() {
	host, err := turnstile.New(memlog.New())
	if err != nil {
		log.Fatal(err)
	}
	defer host.Close()
	bridge := taskstream.NewBridge(host, os.Stdout, taskstream.BridgeConfig{})
	defer bridge.Close()

	request := `{"type":"permission_request","taskId":"t1","traceId":"tr","requestId":"r1","kind":"bash","options":["allow","deny"]}`
	if err := bridge.Feed(context.Background(), []byte(request)); err != nil {
		fmt.Println(err)
	}
	// Output:
	// {"type":"permission_response","taskId":"t1","traceId":"tr","requestId":"r1","optionId":"deny","response":{"decision":"deny"}}
}

func ExampleParseActivity() {
	activity, ok := taskstream.ParseActivity("Task", `{"content":[{"text":"Found three callers."}]}`)
	fmt.Println(activity.Content, ok)
	// Output: Found three callers. true
}

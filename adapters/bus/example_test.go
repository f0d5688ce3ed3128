package bus_test

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/bus"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
)

// A request goes out as a CloudEvent, and its answer comes back as a command.
func Example() {
	ctx, log := context.Background(), memlog.New()
	defer log.Close()
	host := must(turnstile.New(log))
	defer host.Close()
	broker := gochannel.NewGoChannel(gochannel.Config{Persistent: true}, nil) // Or any other pub/sub.
	defer broker.Close()

	relay := must(bus.StartRelay(host, broker, bus.RelayConfig{Name: "approvals", Types: []string{"permission_requested"}}))
	defer relay.Close()
	handler := must(bus.NewHandler(host, broker, bus.HandlerConfig{}))
	go func() { _ = handler.Serve(ctx, broker) }() // It ends with the broker.

	check(host.Session("sess_1").Init(ctx, fsm.Init{Mode: "ask"}))
	must(host.Session("sess_1").Do(ctx, fsm.Ask{Title: "go test ./...", Kind: fsm.KindExecute}))

	event := must(bus.ParseCloudEvent((<-must(broker.Subscribe(ctx, bus.TopicEvents))).Payload))
	request := event.Data.(fsm.PermissionRequested)
	fmt.Println(event.Session, "asks to run", request.Title)

	command := must(json.Marshal(bus.Command{Action: bus.Allow, Session: event.Session, Permission: request.ID}))
	check(broker.Publish(bus.TopicCommands, message.NewMessage("answer-1", command)))

	var result bus.Result
	check(json.Unmarshal((<-must(broker.Subscribe(ctx, bus.TopicResults))).Payload, &result))
	fmt.Println(result.ID, result.Status, result.Resolution.Outcome, "by", result.Resolution.Actor)
	// Output:
	// sess_1 asks to run go test ./...
	// answer-1 ok allowed by service:bus
}

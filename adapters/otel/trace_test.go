package otel_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/turnstile/turnstile/adapters/acp"
	"github.com/turnstile/turnstile/adapters/bus"
	"github.com/turnstile/turnstile/adapters/httpapi"
	"github.com/turnstile/turnstile/adapters/otel"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

func TestTracesGoFromACPAndHTTPToTheRelay(t *testing.T) {
	const ofPrompt, ofAnswer = incoming, "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	for name, config := range map[string]otel.Config{"no tracer": {}, "a tracer": {TracerProvider: sdktrace.NewTracerProvider()}} {
		t.Run(name, func(t *testing.T) {
			host, _ := newHost(t, memlog.New(), config)
			broker := gochannel.NewGoChannel(gochannel.Config{}, nil)
			defer broker.Close()
			events := testkit.Must(broker.Subscribe(t.Context(), bus.TopicEvents))
			types := []string{"permission_requested", "permission_resolved"}
			defer testkit.Must(bus.StartRelay(host, broker, bus.RelayConfig{Name: "traced", Types: types})).Close()
			relayed := func(sent string) {
				t.Helper()
				msg := <-events
				msg.Ack()
				// A tracer keeps the trace, and puts the command's own span in it.
				got := msg.Metadata.Get(bus.MetadataTraceParent)
				if !strings.HasPrefix(got, sent[:36]) || (got == sent) != (config.TracerProvider == nil) ||
					testkit.Must(bus.ParseCloudEvent(msg.Payload)).Trace != got {
					t.Errorf("%s came out as %v %s", sent, msg.Metadata, msg.Payload)
				}
			}

			editor, editorSide := net.Pipe()
			agent, agentSide := net.Pipe()
			var running sync.WaitGroup
			running.Go(func() {
				proxy := &acp.Proxy{Host: host}
				check(proxy.Run(t.Context(), acp.Peer{Reader: editorSide, Writer: editorSide}, acp.Peer{Reader: agentSide, Writer: agentSide}))
			})
			defer func() { editor.Close(); agent.Close(); running.Wait() }()
			toEditor, toAgent := bufio.NewReader(editor), bufio.NewReader(agent)
			pass := func(from net.Conn, to *bufio.Reader, fields string) {
				testkit.Must(fmt.Fprintf(from, "{\"jsonrpc\":\"2.0\",%s}\n", fields))
				testkit.Must(to.ReadString('\n'))
			}
			pass(editor, toAgent, `"id":1,"method":"session/new","params":{"cwd":"/project","mcpServers":[]}`)
			pass(agent, toEditor, `"id":1,"result":{"sessionId":"s"}`)
			pass(editor, toAgent, `"id":2,"method":"session/prompt","params":{"sessionId":"s","_meta":{"traceparent":"`+ofPrompt+`"}}`)
			pass(agent, toEditor, `"id":7,"method":"session/request_permission","params":{"sessionId":"s",`+
				`"toolCall":{"toolCallId":"c"},"options":[{"optionId":"yes","name":"Yes","kind":"allow_once"}]}`)
			relayed(ofPrompt)

			operator := httpapi.Identity{Actor: fsm.Actor{Kind: fsm.ActorUser, ID: "operator"}, Access: httpapi.AccessFull}
			api := testkit.Must(httpapi.New(host, httpapi.Config{Authenticate: func(*http.Request) (httpapi.Identity, error) { return operator, nil }}))
			response, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "http://localhost/v1/sessions/s/permissions/p1/allow", nil)
			request.Header.Set("Traceparent", ofAnswer)
			if api.ServeHTTP(response, request); response.Code != http.StatusOK {
				t.Fatal(response.Body)
			}
			relayed(ofAnswer)
			testkit.Must(toAgent.ReadString('\n'))
			testkit.Must(toEditor.ReadString('\n'))
		})
	}
}

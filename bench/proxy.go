package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
)

const (
	// chunkBytes is the length of a streamed line, with its newline.
	chunkBytes  = 200
	bufferBytes = 256 << 10
)

// proxyRow is the editor of two agents, one behind each kind of go-between.
func proxyRow(ctx context.Context, t *trial) (samples, error) {
	binary, err := t.turnstileBinary(ctx)
	if err != nil {
		return samples{}, err
	}
	self, err := os.Executable()
	if err != nil {
		return samples{}, err
	}
	dir, err := t.tempDir()
	if err != nil {
		return samples{}, err
	}
	proxied, err := t.prompts(ctx, binary, "proxy", "--dir", dir, "--", self, "agent")
	if err != nil {
		return samples{}, err
	}
	relayed, err := t.prompts(ctx, self, "relay", self, "agent")
	if err != nil {
		return samples{}, err
	}
	return t.compare(ctx, t.rounds, proxied, relayed)
}

// prompts opens a session through a go-between. Each turn is one prompt.
func (t *trial) prompts(ctx context.Context, program string, args ...string) (side, error) {
	peer, err := t.spawn(ctx, program, args...)
	if err != nil {
		return nil, err
	}
	e := &editor{child: peer}
	if _, err := e.call("initialize", `{"protocolVersion":1}`); err != nil {
		return nil, err
	}
	if _, err := e.call("session/new", `{"cwd":"/home/operator/project","mcpServers":[]}`); err != nil {
		return nil, err
	}
	return func(context.Context) (float64, error) {
		took, err := timed(func() error {
			got, err := e.call("session/prompt", fmt.Sprintf(`{"sessionId":"sess_1","prompt":[],"_meta":{"chunks":%d}}`, t.chunks))
			if err == nil && got != t.chunks {
				err = fmt.Errorf("%d of %d chunks arrived", got, t.chunks)
			}
			return err
		})
		return float64(t.chunks) / took.Seconds(), err
	}, nil
}

type editor struct {
	*child
	calls int
}

// call sends a request, and counts the chunks that arrive intact before its result.
func (e *editor) call(method, params string) (chunks int, err error) {
	e.calls++
	if _, err := fmt.Fprintf(e.in, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", e.calls, method, params); err != nil {
		return 0, err
	}
	for want := chunk(); ; chunks++ {
		switch line, err := e.out.ReadSlice('\n'); {
		case err != nil:
			return chunks, err
		case bytes.Equal(line, want):
		case bytes.Contains(line, []byte(`"result"`)):
			return chunks, nil
		default:
			return chunks, fmt.Errorf("%s was answered with %q", method, line)
		}
	}
}

func chunk() []byte {
	const before, after = `{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"sess_1","update":` +
		`{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"`, `"}}}}` + "\n"
	return []byte(before + strings.Repeat("x", chunkBytes-len(before)-len(after)) + after)
}

// playAgent answers a prompt with as many chunks as it names. Like a real agent,
// it writes each by itself.
func playAgent(in io.Reader, out io.Writer) error {
	results := map[string]string{
		"initialize":     `{"protocolVersion":1}`,
		"session/new":    `{"sessionId":"sess_1"}`,
		"session/load":   `{}`,
		"session/prompt": `{"stopReason":"end_turn"}`,
	}
	for requests, line := json.NewDecoder(in), chunk(); requests.More(); {
		var request struct {
			ID     json.RawMessage
			Method string
			Params struct {
				Meta struct{ Chunks int } `json:"_meta"`
			}
		}
		err := requests.Decode(&request)
		for i := 0; i < request.Params.Meta.Chunks && err == nil; i++ {
			_, err = out.Write(line)
		}
		if err == nil && request.ID != nil {
			_, err = fmt.Fprintf(out, `{"jsonrpc":"2.0","id":%s,"result":%s}`+"\n", request.ID, results[request.Method])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// playRelay copies lines to and from an agent, and looks at none.
func playRelay(ctx context.Context, command []string) error {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	agent, err := start(cmd)
	if err != nil {
		return err
	}
	sent := make(chan error, 1)
	go func() {
		sent <- errors.Join(copyLines(agent.in, bufio.NewReaderSize(os.Stdin, bufferBytes)), agent.in.Close())
	}()
	return errors.Join(copyLines(os.Stdout, agent.out), <-sent, cmd.Wait())
}

// copyLines sends the lines that have piled up in one write, and holds none back.
func copyLines(to io.Writer, from *bufio.Reader) error {
	out := bufio.NewWriterSize(to, bufferBytes)
	for {
		line, err := from.ReadSlice('\n')
		if errors.Is(err, io.EOF) {
			return out.Flush()
		}
		if err == nil {
			_, err = out.Write(line)
		}
		if err == nil && from.Buffered() == 0 {
			err = out.Flush()
		}
		if err != nil {
			return err
		}
	}
}

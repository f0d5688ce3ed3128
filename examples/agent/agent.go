package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"sync"

	"github.com/coder/acp-go-sdk"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
)

// asEditor names the author of what the editor asks for.
var asEditor = turnstile.As(fsm.Actor{Kind: fsm.ActorUser, ID: "editor"})

// agent turns the editor's calls into commands.
type agent struct {
	unsupported
	host    *turnstile.Host
	life    context.Context
	mirrors sync.WaitGroup

	mu       sync.Mutex
	editor   *acp.AgentSideConnection
	sessions map[acp.SessionId]*session
}

// session is one that the editor has open. It holds no state but a lock.
type session struct {
	*turnstile.Session
	editor *acp.AgentSideConnection
	// turn makes a prompt wait until the one that it replaces has ended.
	turn sync.Mutex
}

// serve is the agent of one editor, until that or ctx ends.
func serve(ctx context.Context, host *turnstile.Host, in io.Reader, out io.Writer) {
	life, stop := context.WithCancel(ctx)
	a := &agent{host: host, life: life, sessions: map[acp.SessionId]*session{}}
	a.mu.Lock() // The connection starts to call the agent at once.
	a.editor = acp.NewAgentSideConnection(a, out, in)
	a.mu.Unlock()
	select {
	case <-a.editor.Done():
	case <-life.Done():
	}
	stop()
	a.mu.Lock() // For good: no session or turn starts after this.
	for _, s := range a.sessions {
		s.turn.Lock()
	}
	a.mirrors.Wait()
}

func (a *agent) Initialize(context.Context, acp.InitializeRequest) (acp.InitializeResponse, error) {
	return acp.InitializeResponse{
		ProtocolVersion:   acp.ProtocolVersionNumber,
		AgentInfo:         &acp.Implementation{Name: name, Version: "1"},
		AgentCapabilities: acp.AgentCapabilities{LoadSession: true},
	}, nil
}

func (a *agent) NewSession(ctx context.Context, p acp.NewSessionRequest) (acp.NewSessionResponse, error) {
	id := acp.SessionId(rand.Text())
	state, err := a.open(ctx, id, newSession(p.Cwd))
	return acp.NewSessionResponse{SessionId: id, Modes: modes(state), ConfigOptions: pickers(state)}, err
}

// LoadSession has nothing to restore, since the settings never left the log. It
// replays no chat, which Turnstile does not store.
func (a *agent) LoadSession(ctx context.Context, p acp.LoadSessionRequest) (acp.LoadSessionResponse, error) {
	// Open would create a session that is missing.
	if _, err := a.host.Session(string(p.SessionId)).State(ctx); err != nil {
		return acp.LoadSessionResponse{}, reply(err)
	}
	// It ends the turn, and abandons the requests, that a killed agent has left.
	state, err := a.open(ctx, p.SessionId, fsm.Open{Cwd: p.Cwd, How: fsm.OpenedAgain})
	return acp.LoadSessionResponse{Modes: modes(state), ConfigOptions: pickers(state)}, err
}

// open runs the command that opens a session, and mirrors it from then on.
func (a *agent) open(ctx context.Context, id acp.SessionId, command fsm.Command) (fsm.State, error) {
	handle := a.host.Session(string(id))
	opened, err := handle.Do(ctx, command)
	if err != nil {
		return fsm.State{}, reply(err)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.sessions[id] == nil {
		s := &session{Session: handle, editor: a.editor}
		a.sessions[id] = s
		a.mirrors.Go(func() {
			if err := s.mirror(a.life, opened.State); a.life.Err() == nil {
				log.Printf("the editor no longer follows session %q: %v", id, err)
			}
		})
	}
	return opened.State, nil
}

func (a *agent) SetSessionMode(ctx context.Context, p acp.SetSessionModeRequest) (acp.SetSessionModeResponse, error) {
	err := a.host.Session(string(p.SessionId)).SetMode(ctx, string(p.ModeId), asEditor)
	return acp.SetSessionModeResponse{}, reply(err)
}

func (a *agent) SetSessionConfigOption(ctx context.Context, p acp.SetSessionConfigOptionRequest) (acp.SetSessionConfigOptionResponse, error) {
	if p.ValueId == nil {
		return acp.SetSessionConfigOptionResponse{}, reply(fmt.Errorf("%w: no option is a boolean", fsm.ErrInvalid))
	}
	set := fsm.Set{Setting: string(p.ValueId.ConfigId), Value: string(p.ValueId.Value)}
	result, err := a.host.Session(string(p.ValueId.SessionId)).Do(ctx, set, asEditor)
	return acp.SetSessionConfigOptionResponse{ConfigOptions: pickers(result.State)}, reply(err)
}

func (a *agent) Prompt(ctx context.Context, p acp.PromptRequest) (acp.PromptResponse, error) {
	a.mu.Lock()
	s := a.sessions[p.SessionId]
	a.mu.Unlock()
	if s == nil {
		return acp.PromptResponse{}, reply(fmt.Errorf("%w: load %q first", fsm.ErrNoSession, p.SessionId))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(a.life, cancel)()
	reason, err := s.takeTurn(ctx, p.Prompt)
	return acp.PromptResponse{StopReason: reason}, reply(err)
}

// Cancel has nothing to add: the SDK ends the prompt's context, and Ask then
// cancels its request.
func (a *agent) Cancel(context.Context, acp.CancelNotification) error { return nil }

// reply puts a refusal where an editor shows it, in the error's message.
func reply(err error) error {
	if errors.Is(err, fsm.ErrRefused) || errors.Is(err, fsm.ErrNotFound) || errors.Is(err, fsm.ErrInvalid) {
		const invalidParams = -32602
		return acp.NewRequestError(invalidParams, err.Error(), nil)
	}
	return err
}

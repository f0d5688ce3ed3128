package turnstile

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/turnstile/turnstile/fsm"
)

// Session is a handle on one session. It holds nothing, and needs no closing.
type Session struct {
	host *Host
	id   string
}

// ID returns the session's id.
func (s *Session) ID() string { return s.id }

// Init creates the session. The error matches [fsm.ErrExists] if it exists.
func (s *Session) Init(ctx context.Context, init fsm.Init, options ...CallOption) error {
	return s.send(ctx, init, options)
}

// SetMode requests a mode. With a live agent it is only wanted until the agent
// confirms it, which [Wait] waits for. The same holds for the other settings.
func (s *Session) SetMode(ctx context.Context, mode string, options ...CallOption) error {
	return s.Set(ctx, fsm.SettingMode, mode, options...)
}

// SetModel requests a model.
func (s *Session) SetModel(ctx context.Context, model string, options ...CallOption) error {
	return s.Set(ctx, fsm.SettingModel, model, options...)
}

// SetThought requests a thought level: a name, a budget in tokens, "on" or "off".
func (s *Session) SetThought(ctx context.Context, level string, options ...CallOption) error {
	return s.Set(ctx, fsm.SettingThought, level, options...)
}

// Set requests a value for any setting.
func (s *Session) Set(ctx context.Context, setting, value string, options ...CallOption) error {
	return s.send(ctx, fsm.Set{Setting: setting, Value: value}, options)
}

// Allow allows a request once. If it is already settled, the error is a
// [*fsm.SettledError] with the resolution that won. To name an option or to
// remember the answer, pass an [fsm.Answer] to [Session.Do].
func (s *Session) Allow(ctx context.Context, permission string, options ...CallOption) error {
	return s.send(ctx, fsm.Answer{Permission: permission, Effect: fsm.Allow}, options)
}

// Deny denies a request, and loses as [Session.Allow] does.
func (s *Session) Deny(ctx context.Context, permission string, options ...CallOption) error {
	return s.send(ctx, fsm.Answer{Permission: permission, Effect: fsm.Deny}, options)
}

func (s *Session) send(ctx context.Context, command fsm.Command, options []CallOption) error {
	_, err := s.Do(ctx, command, options...)
	return err
}

// awaitConfirmation follows the session until the wish that a set left is settled.
func (s *Session) awaitConfirmation(ctx context.Context, result *Result, name string, limit time.Duration) error {
	setting := result.State.Setting(name)
	value := setting.Wish.Value
	if value == "" {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit, ErrUnconfirmed)
	defer cancel()
	for step, err := range s.steps(ctx, nil, result.folded()) {
		if errors.Is(err, ErrUnconfirmed) {
			return fmt.Errorf("%s %q is %w within %s; it stays wanted", setting.Name, value, err, limit)
		} else if err != nil {
			return err
		}
		result.State, result.Position, result.minWriter = step.at.State, step.at.Position, step.at.MinWriter
		switch now := step.at.State.Setting(setting.Name); {
		case now.Wish.Value == value:
		case now.Failure != "":
			return fmt.Errorf("%w: %s %q: %s", ErrChangeFailed, setting.Name, value, now.Failure)
		case now.Value == value:
			return nil
		default:
			return fmt.Errorf("%w: a later change has replaced %s %q", ErrChangeFailed, setting.Name, value)
		}
	}
	return nil
}
